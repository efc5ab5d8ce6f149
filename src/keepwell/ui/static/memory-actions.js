// What can be done to a memory in one step, wherever it is shown.

import { call, change } from "./api.js";
import { h } from "./dom.js";
import { ask, report } from "./feedback.js";
import { count, quoted } from "./format.js";
import * as panel from "./panel.js";

export async function deleteMemory({ id, namespace, content }) {
  const result = await change("delete_memory", { id, namespace });
  if (result.deleted) report(`Deleted ${quoted(content)}.`, result);
  else report(`${quoted(content)} was deleted already.`);
}

export async function togglePin({ id, namespace, content, pinned }) {
  const result = await change("update_memory", { id, namespace, pinned: !pinned });
  report(`${pinned ? "Unpinned" : "Pinned"} ${quoted(content)}.`, result);
}

/** `memory.revision` is the newest that the person has seen. */
export async function bringBack(memory, revision) {
  const { id, namespace } = memory;
  const result = await change("bring_back", { id, namespace, revision, if_revision: memory.revision });
  report(`Brought back ${quoted(result.memory.content)}.`, result);
}

export async function eraseMemory({ id, namespace }, hasChanged = false) {
  const plan = await call("erase_as_shown", { id, namespace });
  const excerpt = ({ content }) => h("blockquote", { class: "text clamped", dir: "auto" }, content);
  const warning = [
    hasChanged && h("p", { class: "banner" }, "It was changed elsewhere just now, so nothing was erased yet."),
    plan.preview.map(excerpt),
    h("p", {}, "Its text and its whole history are destroyed. No undo or checkpoint brings it back."),
    plan.also_erased.length && h("p", {}, `This includes ${count(plan.also_erased.length)} that it replaced.`),
    plan.derived.length && h("p", {}, `${count(plan.derived.length)} made from it will stay, and may repeat it.`),
    plan.made_from_it.slice(0, 3).map(excerpt),
  ];
  if (!(await ask("Erase this memory for good?", warning, "Erase"))) return;
  try {
    const result = await change("erase_as_shown", { id, namespace, shown: plan.shown });
    await panel.close();
    const { derived, made_from_it } = result;
    const left = derived.length ? ` ${count(derived.length)} made from it may repeat it:` : "";
    report(`Erased for good.${left}`, result, made_from_it);
  } catch (error) {
    if (error.kind !== "Conflict") throw error;
    await eraseMemory({ id, namespace }, true);
  }
}
