// What a new conversation is told, or a coding session by the hooks, where each line can be put right.

import { call, newestOnly, shared } from "./api.js";
import { button, empty, fill, h, heading, icon, iconButton, keepingFocus } from "./dom.js";
import { mayLeave } from "./feedback.js";
import { count, time } from "./format.js";
import { marks, origin } from "./marks.js";
import { deleteMemory, endMemory, isForHooks, isGlobal, toggleForHooks, togglePin } from "./memory-actions.js";
import { editor } from "./memory-form.js";
import { newMemory, openMemory } from "./memory-panel.js";
import { rowButton } from "./memory-row.js";
import * as panel from "./panel.js";
import { fetchMemory } from "./saving.js";
import { inPageWords } from "./wording.js";

const CORRECTED = ["content", "topic", "cues", "starts_at", "ends_at", "repeats"];

export function briefingView() {
  const note = h("p", { class: "note" });
  const body = h("div", { class: "scroller briefing", tabindex: -1 });
  const conversation = h("option", { value: "" }, "A new conversation");
  const audience = h("select", { class: "picker", "aria-label": "Told to", onchange: () => refresh() }, conversation);
  // The open editors, by id. They outlive redraws, and even their memories.
  const editors = new Map();
  const unfolded = new Set();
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

    const form = editor(memory, CORRECTED, { onSaved: finish, onCancel: cancel });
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
      iconButton("end", "End", () => endMemory(hit), { title: "End: it is no longer so" }),
      iconButton("trash", "Delete", () => deleteMemory(hit)),
    ];
    const topic = hit.topic && h("bdi", { class: "topic", title: "Topic" }, hit.topic);
    const meta = [marks(hit), topic, time(hit.occurred_at), origin(hit)];
    const forHooks = { class: "link for-hooks", "data-focus": `hooks ${hit.id}` };
    return h(
      "li",
      { class: "belief" },
      rowButton({ ...hit, replaces: null }, hit.content, meta, correct),
      h("div", { class: "tools" }, tools),
      told.project &&
        isGlobal(hit) &&
        button(isForHooks(hit) ? "Unmark for hooks" : "Mark for hooks", () => toggleForHooks(hit), forHooks),
    );
  }

  const line = (hit) => editors.get(hit.id) ?? row(hit);
  const lines = (memories) => h("ul", {}, memories.map(line));
  const group = ({ title, memories }) => h("section", { class: "group" }, h("h2", {}, title), lines(memories));
  const toldMemories = () => told?.groups.flatMap(({ memories }) => memories) ?? [];

  /** Its content is drawn only while it is open. */
  function fold(name, title, content) {
    function ontoggle({ target }) {
      if (target.open === unfolded.has(name)) return;
      unfolded[target.open ? "add" : "delete"](name);
      draw();
    }
    const open = unfolded.has(name);
    return h(
      "details",
      { class: name, open, ontoggle },
      h("summary", { "data-focus": name }, title),
      open && content(),
    );
  }

  function draw() {
    const { groups, not_told, context, notice, project } = told;
    const listed = [...toldMemories(), ...(unfolded.has("not-told") ? not_told : [])];
    const orphans = [...editors.keys()].filter((id) => !listed.some((memory) => memory.id === id));
    const advice = project
      ? "Hooks tell a project's own facts, its last session, and the global memories that are marked for them."
      : "Ask your assistant to remember something, add a memory here, or run `keepwell import`.";
    const rest = project ? "Global facts that are not marked for hooks" : "What did not fit";
    keepingFocus(body, () =>
      fill(
        body,
        orphans.length && lines(orphans.map((id) => ({ id }))),
        notice && h("p", { class: "banner" }, inPageWords(notice)),
        groups.length ? groups.map(group) : empty("Nothing to tell yet", advice),
        not_told.length && fold("not-told", `${rest} (${not_told.length})`, () => lines(not_told)),
        context && fold("exact", "The exact words", () => h("pre", { class: "text" }, context)),
      ),
    );
    describe();
    panel.sync();
  }

  function describe() {
    const { total = 0, projects = [], namespace } = shared.summary ?? {};
    const known = new Set([...audience.options].map((option) => option.value));
    // Hooks that are not set to work by project use the namespace that is open.
    for (const value of new Set([...projects, namespace]))
      if (value && !known.has(value)) audience.append(h("option", { value }, `Hooks in ${value}`));
    const shown = toldMemories().length;
    const who = told?.project ? "A coding session there starts with" : "A new conversation is told";
    const searched = !told?.project && total > shown ? " The rest is found by searching." : "";
    fill(note, shown ? `${who} ${count(shown)}, in this order.${searched}` : "What is told unasked.");
  }

  const refresh = newestOnly(
    async () => {
      const project = audience.value;
      const answer = await (project ? call("hooks_briefing", { project }) : call("briefing"));
      return () => {
        told = { ...answer, project };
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
    elements: [
      h("div", { class: "controls" }, heading("Briefing", h("div", { class: "actions" }, audience, add)), note),
      body,
    ],
    refresh,
    onSummary: describe,
  };
}
