// Making checkpoints, and choosing one to go back to.

import { call, change } from "./api.js";
import { button, empty, form, h, heading } from "./dom.js";
import { report } from "./feedback.js";
import { count, fullTime, quoted, time } from "./format.js";
import { pagedList } from "./paged-list.js";
import { openCheckpoint } from "./restore-panel.js";
import { draft, forget } from "./typed.js";

function row(checkpoint) {
  const { id, name, created_at, expires_at, files } = checkpoint;
  const meta = h(
    "span",
    { class: "meta" },
    time(created_at, fullTime),
    files && h("span", { class: "tag" }, count(files.length, "file", "files")),
    expires_at && h("span", {}, `Automatic, kept until ${fullTime(expires_at)}`),
  );
  const title = h("strong", { class: "text clamped", dir: "auto" }, name);
  return h(
    "li",
    {},
    button([title, meta], () => openCheckpoint(checkpoint), { class: "row", "data-row": id, "data-focus": id }),
  );
}

export function checkpointsView() {
  const name = draft(h("input", { placeholder: "Name (optional)", "aria-label": "Checkpoint name" }), "checkpoint");

  async function create() {
    const result = await change("create_checkpoint", { name: name.value.trim() }, () => forget(name));
    report(`Created the checkpoint ${quoted(result.name)}.`, result);
  }

  const list = pagedList({
    async fetchPage(cursor) {
      const { checkpoints, next_cursor } = await call("list_checkpoints", { cursor });
      return { items: checkpoints, next: next_cursor };
    },
    draw: row,
    whenEmpty: () => empty("No checkpoints yet", "Make one before a big change. It takes no time and almost no space."),
  });
  const controls = h(
    "div",
    { class: "controls" },
    heading("Checkpoints"),
    h("p", { class: "note" }, "Moments that memory can go back to. Choose one to see what a restore would change."),
    form({ class: "inline" }, create, name, h("button", { class: "solid" }, "Create checkpoint")),
  );
  return { elements: [controls, list.element], refresh: list.refresh };
}
