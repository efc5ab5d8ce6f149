// Writing a new memory, or editing one.

import { valueText } from "./difference.js";
import { button, fill, form, h } from "./dom.js";
import { dismiss } from "./feedback.js";
import { differing } from "./format.js";
import { marks, origin } from "./marks.js";
import { editableFields, fieldControl } from "./memory-fields.js";
import * as panel from "./panel.js";
import { save } from "./saving.js";
import { LABELS } from "./wording.js";

function bothVersions({ theirs, mine, names, label }) {
  function side(title, values, others) {
    const line = (name) => {
      const [text, other] = [values, others].map((each) => valueText(name, each[name]));
      return h(
        "p",
        { class: "text", dir: "auto" },
        name !== "content" && `${LABELS[name]}: `,
        differing(text, other, "mark"),
      );
    };
    return h("div", { class: "version" }, h("h3", {}, title), names.map(line));
  }
  return [
    side(theirs.written_by ? `${label}, by ${theirs.written_by}` : label, theirs, mine),
    side("Yours", mine, theirs),
  ];
}

/** A form for the fields in `names`. `onSaved` is given the id of the memory that holds the edits. */
export function editor(memory, names, { onSaved, onCancel }) {
  const controls = names.map((name) => fieldControl(name, memory));
  const actions = h("div", { class: "actions" }, h("button", { class: "solid" }, "Save"), button("Cancel", onCancel));
  const conflict = h("div", { class: "conflict", role: "alert", tabindex: -1 });
  let isSaved = false;
  let choice = null;

  // Only what was touched is sent, so that the rest keeps its exact value, and any change made elsewhere meanwhile.
  function edits() {
    const wanted = controls.filter(({ name, isTouched }) => isTouched() || (name === "content" && !memory.id));
    return Object.fromEntries(wanted.map(({ name, value }) => [name, value()]));
  }

  async function submit() {
    const step = choice ?? (() => save(memory, edits()));
    choice = null;
    const outcome = await step().finally(withdraw);
    if (outcome.question) return putQuestion(outcome);
    isSaved = true;
    await onSaved(outcome.id);
  }

  function putQuestion({ question, versions, choices }) {
    const buttons = Object.entries(choices).map(([label, step], place) =>
      h("button", { class: !place && "solid", onclick: () => (choice = step) }, label),
    );
    const answers = h("div", { class: "actions" }, buttons, button("Go on editing", withdraw, { class: "quiet" }));
    fill(conflict, h("strong", {}, question), versions && bothVersions(versions), answers).focus();
    actions.hidden = true;
    // In a long text, the difference may be far down.
    for (const mark of conflict.querySelectorAll("mark")) mark.scrollIntoView({ block: "nearest" });
    conflict.scrollIntoView({ block: "nearest" });
  }

  // The choices hold the text as it was when they were put.
  function withdraw() {
    choice = null;
    fill(conflict);
    actions.hidden = false;
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
  }

  const fields = controls.map((control) => control.element);
  const element = form({ class: "editor", onkeydown, oninput: withdraw }, submit, fields, actions, conflict);
  // Beside the buttons, which stay in sight however long the form is.
  actions.prepend(element.querySelector(".problem"));
  element.isDirty = () => !isSaved && controls.some((control) => control.isTouched());
  return element;
}

/** Edit in the panel. A new `memory` has no id. `show` opens a memory by its id, afterwards. */
export function openForm(memory, show) {
  const onCancel = () => (memory.id ? show(memory.id) : panel.close());
  const standing = h(
    "div",
    { class: "meta" },
    marks({ ...memory, pinned: false }),
    origin({ written_by: memory.written_by }),
  );
  const body = [
    standing.hasChildNodes() && standing,
    editor(memory, editableFields(memory), { onSaved: show, onCancel }),
  ];
  const title = memory.id ? "Edit memory" : "New memory";
  // On a phone, a message would cover the Save button.
  dismiss();
  return panel.open({ id: memory.id, isForm: true, load: async () => ({ title, body }) });
}
