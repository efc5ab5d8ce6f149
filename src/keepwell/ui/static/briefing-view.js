// What a new conversation is told, by topic, where it can be put right.

import { call, newestOnly, shared } from "./api.js";
import { button, empty, fill, h, heading, icon, iconButton, keepingFocus } from "./dom.js";
import { mayLeave } from "./feedback.js";
import { capitalised, count, time } from "./format.js";
import { cues, marks, origin } from "./marks.js";
import { deleteMemory, togglePin } from "./memory-actions.js";
import { editor } from "./memory-form.js";
import { newMemory, openMemory } from "./memory-panel.js";
import { rowButton } from "./memory-row.js";
import * as panel from "./panel.js";
import { fetchMemory } from "./saving.js";
import { inPageWords } from "./wording.js";

/** Topics come in the order in which they are told, and what has none follows under the heading that it is told under. */
function byTopic(memories) {
  const groups = new Map();
  for (const memory of [...memories.filter((each) => each.topic), ...memories.filter((each) => !each.topic)]) {
    const title = memory.topic ?? memory.section;
    const key = title.toLowerCase().replace(/[\s_-]+/g, " ");
    if (!groups.has(key)) groups.set(key, { title: capitalised(title), members: [] });
    groups.get(key).members.push(memory);
  }
  return [...groups.values()];
}

export function briefingView() {
  const note = h("p", { class: "note" });
  const body = h("div", { class: "scroller briefing", tabindex: -1 });
  // The open editors, by id. They outlive redraws, and even their memories.
  const editors = new Map();
  let told = null;

  async function correct(hit) {
    if (hit.memory_type === "entity") return openMemory(hit.id, hit.namespace);
    const memory = await fetchMemory(hit.id, hit.namespace ?? shared.namespace);

    function finish() {
      editors.delete(hit.id);
      draw();
      body.querySelector(`[data-row="${CSS.escape(hit.id)}"]`)?.focus();
    }
    const cancel = async () => (await mayLeave(item)) && finish();
    function onkeydown(event) {
      if (event.key !== "Escape") return;
      event.preventDefault();
      cancel();
    }

    const form = editor(memory, ["content", "topic", "cues"], { onSaved: finish, onCancel: cancel });
    const item = h("li", { class: "correcting", onkeydown }, form);
    editors.set(hit.id, item);
    draw();
    item.querySelector("textarea").focus();
  }

  function row(hit) {
    const pin = { "aria-pressed": String(Boolean(hit.pinned)), "data-focus": `pin ${hit.id}` };
    const tools = [
      iconButton("pin", hit.pinned ? "Unpin" : "Pin", () => togglePin(hit), pin),
      iconButton("edit", "Correct", () => correct(hit)),
      iconButton("trash", "Delete", () => deleteMemory(hit)),
    ];
    const meta = [marks(hit), time(hit.occurred_at), origin(hit), cues(hit)];
    return h(
      "li",
      { class: "belief" },
      rowButton(hit, hit.content, meta, correct),
      h("div", { class: "tools" }, tools),
    );
  }

  function group({ title, members }) {
    const items = members.map((hit) => editors.get(hit.id) ?? row(hit));
    return h("section", { class: "group" }, h("h2", { dir: "auto" }, title), h("ul", {}, items));
  }

  function draw() {
    const { memories, context, notice } = told;
    const orphans = [...editors].filter(([id]) => !memories.some((memory) => memory.id === id));
    const wasOpen = body.querySelector("details")?.open;
    const advice = "Ask your assistant to remember something, add a memory here, or run `keepwell import`.";
    keepingFocus(body, () =>
      fill(
        body,
        orphans.length &&
          h(
            "ul",
            {},
            orphans.map(([, item]) => item),
          ),
        notice && h("p", { class: "banner" }, inPageWords(notice)),
        byTopic(memories).map(group),
        memories.length
          ? h("details", { open: wasOpen }, h("summary", {}, "The exact words"), h("pre", { class: "text" }, context))
          : empty("Nothing to tell yet", advice),
      ),
    );
    describe();
    panel.sync();
  }

  function describe() {
    const shown = told?.memories.length;
    const rest = (shared.summary?.total ?? 0) - shown;
    const searched =
      rest > 0 ? ` The other ${rest === 1 ? "is" : `${rest.toLocaleString()} are`} found by searching.` : "";
    fill(note, shown ? `A new conversation is told ${count(shown)}.${searched}` : "What a new conversation is told.");
  }

  const refresh = newestOnly(
    async () => {
      const answer = await call("briefing");
      return () => {
        told = answer;
        draw();
      };
    },
    (error) =>
      keepingFocus(body, () =>
        fill(
          body,
          h("ul", {}, [...editors.values()]),
          h("div", { role: "alert" }, empty("That did not work", error.message)),
        ),
      ),
  );

  describe();
  const add = button([icon("plus"), "New memory"], newMemory, { class: "solid" });
  return {
    elements: [h("div", { class: "controls" }, heading("Briefing", add), note), body],
    refresh,
    onSummary: describe,
  };
}
