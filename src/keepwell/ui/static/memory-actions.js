// What can be done to a memory in one step, wherever it is shown.

import { call, change, shared } from "./api.js";
import { field, h } from "./dom.js";
import { ask, askFor, report } from "./feedback.js";
import { asDate, count, fullTime, quoted } from "./format.js";
import { marks } from "./marks.js";
import * as panel from "./panel.js";

const excerpt = ({ content }) => h("blockquote", { class: "text clamped", dir: "auto" }, content);
const asSeen = ({ id, shown }) => ({ id, shown });

export async function deleteMemory(memory) {
  const { namespace, content } = memory;
  const result = await change("delete_as_shown", { seen: [asSeen(memory)], namespace });
  if (result.deleted) return report(`Deleted ${quoted(content)}.`, result);
  if (result.gone) return report(`${quoted(content)} was deleted or replaced already.`);
  const [now] = result.changed;
  const tags = now.tags?.map((tag) => h("span", { class: "tag" }, tag));
  const versions = [
    now.content !== content && [h("h3", {}, "You saw"), excerpt(memory)],
    h("h3", {}, now.content === content ? "Its details were changed" : "It now says"),
    excerpt(now),
    h("div", { class: "meta" }, marks(now), now.topic, tags),
  ];
  if (await ask("It was changed elsewhere just now", versions, "Delete it")) await deleteMemory({ ...now, namespace });
}

export async function deleteMemories(memories, onWritten) {
  const result = await change("delete_as_shown", { seen: memories.map(asSeen) }, onWritten);
  const { deleted, gone, changed } = result;
  const sentences = [
    `Deleted ${count(deleted)}.`,
    gone && `${count(gone)} had been deleted or replaced already.`,
    changed.length && "Not deleted, because of a change made elsewhere just now:",
  ];
  report(sentences.filter(Boolean).join(" "), result, changed);
}

export function moveMemories(memories, onWritten) {
  const { namespace, content } = memories[0];
  const what = memories.length > 1 ? count(memories.length) : quoted(content);
  const others = shared.summary?.namespaces.filter((name) => name !== (namespace || shared.summary.namespace)) ?? [];
  const target = h("input", { list: "namespace-choices", placeholder: "Choose one, or name a new one" });
  const options = others.map((value) => h("option", { value }));
  const fields = [field("To the namespace", target), h("datalist", { id: "namespace-choices" }, options)];
  askFor(`Move ${what}`, fields, "Move", async () => {
    const to = target.value.trim();
    const result = await change("move_memories", { ids: memories.map(({ id }) => id), to, namespace }, onWritten);
    report(`Moved ${what} to ${to}.`, result);
  });
}

export async function endMemory(memory) {
  const { id, namespace, content, starts_at } = memory;
  const ends_at = new Date(Date.now() - 1000).toISOString();
  if (starts_at && asDate(starts_at) > asDate(ends_at)) {
    // Kept as history, a plan that was called off would read as if it had taken place.
    const advice = `It starts on ${fullTime(starts_at)}. If it is called off, delete it. You can undo that.`;
    if (await ask("It has not started yet", [excerpt(memory), h("p", {}, advice)], "Delete it"))
      await deleteMemory(memory);
    return;
  }
  const result = await change("update_memory", { id, namespace, ends_at });
  report(`Ended ${quoted(content)}. It stays searchable, as history.`, result);
}

export const isGlobal = ({ namespace }) =>
  Boolean(shared.summary?.global_namespaces.includes(namespace || shared.summary.namespace));
export const isForHooks = ({ tags = [], topic }) => [...tags, topic].some((name) => name?.toLowerCase() === "coding");

export async function toggleForHooks(memory) {
  const { id, namespace, content } = memory;
  const marked = !isForHooks(memory);
  const result = await change("mark_for_hooks", { id, namespace, marked });
  report(`Hooks ${marked ? "may now" : "no longer"} tell ${quoted(content)}.`, result);
}

export async function togglePin({ id, namespace, content, pinned }) {
  const result = await change("update_memory", { id, namespace, pinned: !pinned });
  report(`${pinned ? "Unpinned" : "Pinned"} ${quoted(content)}.`, result);
}

/** `memory.revision` is the newest that the person has seen. */
export async function bringBack(memory, revision) {
  const { id, namespace } = memory;
  const operation = memory.deleted ? "bring_back" : "bring_back_text";
  const result = await change(operation, { id, namespace, revision, if_revision: memory.revision });
  report(`Brought back ${quoted(result.memory.content)}.`, result);
}

/** The rest of an erase's notice names ids and commands, for which the page has shown texts. */
const unwiped = (notice = "") =>
  notice.match(/(Another process is reading|The text is not wiped|Other copies could not)[^.]*\./g)?.join(" ");

export async function eraseMemory({ id, namespace }, hasChanged = false) {
  const plan = await call("erase_as_shown", { id, namespace });
  const copy = ({ where, memories, command }) => [
    h("p", {}, `It may stay in ${where}.`, !memories.length && [" To take it out there, run ", h("code", {}, command)]),
    memories.map(excerpt),
  ];
  const warning = [
    hasChanged && h("p", { class: "banner" }, "It was changed elsewhere just now, so nothing was erased yet."),
    plan.preview.map(excerpt),
    h("p", {}, "Its text and its whole history are destroyed. No undo or checkpoint brings it back."),
    plan.goes_too.length && h("p", {}, "What it replaced, and any digest that quotes it, is destroyed too:"),
    plan.goes_too.map(excerpt),
    plan.derived.length && h("p", {}, `${count(plan.derived.length)} made from it will stay, and may repeat it.`),
    plan.made_from_it.slice(0, 3).map(excerpt),
    plan.copies.map(copy),
    plan.alike.length && h("p", {}, "These share a rare word with it, and will stay:"),
    plan.alike.slice(0, 5).map(excerpt),
  ];
  if (!(await ask("Erase this memory for good?", warning, "Erase"))) return;
  try {
    const result = await change("erase_as_shown", { id, namespace, shown: plan.shown });
    await panel.close();
    const { derived, made_from_it } = result;
    const left = derived.length ? ` ${count(derived.length)} made from it may repeat it:` : "";
    const places = [...new Set(result.copies.map(({ where }) => where))];
    const elsewhere = places.length ? ` Copies may stay in ${places.join(", ")}.` : "";
    report(`Erased for good.${elsewhere}${left}`, { ...result, notice: unwiped(result.notice) }, made_from_it);
  } catch (error) {
    if (error.kind !== "Conflict") throw error;
    await eraseMemory({ id, namespace }, true);
  }
}
