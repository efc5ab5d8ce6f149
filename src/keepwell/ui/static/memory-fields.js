// The fields of a memory that a person can edit: their controls, and reading and checking what was typed.

import { field, h, select } from "./dom.js";
import { TYPES, commaList, localInput } from "./format.js";
import { LABELS } from "./wording.js";

const { entity, ...STORED_TYPES } = TYPES;
const asMoment = (text) => new Date(text).toISOString();

const line = (placeholder) => ({ control: () => h("input", { placeholder, dir: "auto" }) });
const list = (placeholder) => ({ ...line(placeholder), show: (items) => items.join(", "), read: commaList });
const moment = {
  control: () => h("input", { type: "datetime-local", max: "9999-12-31T23:59" }),
  show: localInput,
  read: asMoment,
};

const FIELDS = {
  content: {
    control: () => h("textarea", { rows: 5, dir: "auto", spellcheck: "false", "data-first": true }),
    read: String,
  },
  topic: line("What it is about, such as home city"),
  cues: list("When it matters, separated by commas"),
  pinned: { control: () => h("input", { type: "checkbox" }), hint: "Every conversation is told" },
  memory_type: { control: () => select(STORED_TYPES) },
  importance: {
    control: () => h("input", { type: "number", min: 0, max: 1, step: "any", placeholder: "0 to 1" }),
    read: Number,
  },
  tags: list("Separated by commas"),
  category: line(),
  author: line(),
  occurred_at: moment,
  expires_at: moment,
};
const NEVER_EMPTY = ["importance", "occurred_at"];

/** An entity's text is made from its facts. */
export const editableFields = ({ memory_type }) =>
  Object.keys(FIELDS).filter((name) => memory_type !== "entity" || !["content", "memory_type"].includes(name));

export const isEmpty = (value) => value == null || value === false || value.length === 0;

/** One control, which knows whether it has been touched. */
export function fieldControl(name, memory) {
  const { control, hint, show = String, read = (text) => text.trim() } = FIELDS[name];
  const input = control();
  const property = input.type === "checkbox" ? "checked" : "value";
  if (!isEmpty(memory[name])) input[property] = show(memory[name]);
  const start = input[property];

  function problem() {
    const label = `“${LABELS[name]}”`;
    if (name === "content" && !input.value.trim()) return "The text is blank. Write what should be remembered.";
    if (name === "importance" && !input.validity.valid) return `${label} is a number from 0 to 1.`;
    if (!input.validity.valid) return `${label} needs a whole date and time.`;
    return memory.id && NEVER_EMPTY.includes(name) && !input.value && `${label} cannot be left empty.`;
  }

  /** Null if it is empty. It throws if it cannot be saved. */
  function value() {
    if (problem()) {
      input.focus();
      throw new Error(problem());
    }
    if (property === "checked") return input.checked;
    return input.value.trim() ? read(input.value) : null;
  }

  const element = field(LABELS[name], [input, hint && h("small", {}, hint)], { "data-name": name });
  return { name, element, value, isTouched: () => input[property] !== start || input.validity.badInput };
}
