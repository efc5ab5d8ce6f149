// A memory in a list.

import { button, h } from "./dom.js";
import { marked, time, typeBadge } from "./format.js";
import { cues, marks, origin } from "./marks.js";
import { deleteMemory, togglePin } from "./memory-actions.js";
import { editMemory, openMemory } from "./memory-panel.js";

const TAGS_SHOWN = 4;

export function memoryRow(hit, { terms, showTime, when } = {}) {
  const { tags = [] } = hit;
  const meta = [
    when,
    marks(hit),
    typeBadge(hit.memory_type),
    hit.topic && h("bdi", { class: "topic", title: "Topic" }, hit.topic),
    !when && time(hit.occurred_at, showTime),
    origin(hit),
    cues(hit),
    tags.slice(0, TAGS_SHOWN).map((tag) => h("span", { class: "tag" }, tag)),
    tags.length > TAGS_SHOWN && `+${tags.length - TAGS_SHOWN}`,
  ];
  return rowButton(hit, marked(hit.content, terms), meta);
}

/** It opens the memory, and answers to the keys for editing, pinning and deleting it. */
export function rowButton(hit, text, meta, edit = editMemory) {
  function onkeydown(event) {
    const action = { e: edit, p: togglePin, Delete: deleteMemory }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    // A key that is held down must not delete row after row.
    if (!event.repeat) action(hit);
  }

  const parts = [
    h("span", { class: "text clamped", dir: "auto" }, text),
    hit.replaces && h("span", { class: "was clamped", dir: "auto" }, "Was: ", hit.replaces.content),
    h("span", { class: "meta" }, meta),
  ];
  const attributes = {
    class: hit.outdated_by || hit.passed ? "row stale" : "row",
    "data-row": hit.id,
    "data-focus": hit.event ? `ahead ${hit.id}` : hit.id,
  };
  return button(parts, () => openMemory(hit.id, hit.namespace), { ...attributes, onkeydown });
}
