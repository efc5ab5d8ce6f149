// The fields of a memory that a person can edit: their controls, and reading and checking what was typed.

import { field, h, listInput, select } from "./dom.js";
import { TYPES, asDate, localInput } from "./format.js";
import { LABELS } from "./wording.js";

const { entity, ...STORED_TYPES } = TYPES;
const REPEATS = { "": "Never", weekly: "Weekly", monthly: "Monthly", yearly: "Yearly" };

const line = (placeholder) => ({ control: () => h("input", { placeholder, dir: "auto" }) });

// In the order of the form. Each has a `control`, or else `make` builds it whole.
const FIELDS = {
  content: {
    control: () => h("textarea", { rows: 5, dir: "auto", spellcheck: "false", "data-first": true }),
    read: String,
  },
  topic: line("What it is about, such as home city"),
  cues: { make: listControl, placeholder: "When it matters. Enter adds another" },
  pinned: { control: () => h("input", { type: "checkbox" }), hint: "Every conversation is told" },
  starts_at: { make: momentControl },
  ends_at: { make: momentControl },
  repeats: { control: () => select(REPEATS) },
  memory_type: { control: () => select(STORED_TYPES) },
  tags: { make: listControl, placeholder: "Enter adds another" },
  category: line(),
  author: line(),
  importance: {
    control: () => h("input", { type: "number", min: 0, max: 1, step: "any", placeholder: "0 to 1" }),
    read: Number,
  },
  occurred_at: { make: momentControl },
  expires_at: { make: momentControl },
};
const NEVER_EMPTY = ["importance", "occurred_at"];

/** An entity's text is made from its facts. */
export const editableFields = ({ memory_type }) =>
  Object.keys(FIELDS).filter((name) => memory_type !== "entity" || !["content", "memory_type"].includes(name));

export const isEmpty = (value) => value == null || value === false || value.length === 0;

/** One field's `element`, its `value`, which is null if empty and throws if it cannot be saved, and `isTouched`. */
export function fieldControl(name, memory) {
  const control = (FIELDS[name].make ?? plainControl)(name, memory);
  control.element.dataset.name = name;
  return { name, ...control };
}

function refuse(input, problem) {
  input.focus();
  throw new Error(problem);
}

function checkFilled(name, memory, input) {
  if (memory.id && NEVER_EMPTY.includes(name) && !input.value) refuse(input, `“${LABELS[name]}” cannot be left empty.`);
}

function plainControl(name, memory) {
  const { control, hint, read = (text) => text.trim() } = FIELDS[name];
  const input = control();
  const property = input.type === "checkbox" ? "checked" : "value";
  if (!isEmpty(memory[name])) input[property] = memory[name];
  const start = input[property];

  function value() {
    if (name === "content" && !input.value.trim()) refuse(input, "The text is blank. Write what should be remembered.");
    if (!input.validity.valid) refuse(input, `“${LABELS[name]}” is a number from 0 to 1.`);
    checkFilled(name, memory, input);
    if (property === "checked") return input.checked;
    return input.value.trim() ? read(input.value) : null;
  }

  const element = field(LABELS[name], [input, hint && h("small", {}, hint)]);
  return { element, value, isTouched: () => input[property] !== start || input.validity.badInput };
}

function listControl(name, memory) {
  const start = memory[name] ?? [];
  const { element, value } = listInput(LABELS[name], [...start], { placeholder: FIELDS[name].placeholder });
  return { element, value, isTouched: () => JSON.stringify(value()) !== JSON.stringify(start) };
}

function momentControl(name, memory) {
  const label = LABELS[name];
  const day = h("input", { type: "date", max: "9998-12-31", "aria-label": label });
  const clock = h("input", { type: "time", "aria-label": `${label}: time, if it matters` });
  const [startDay, startClock = ""] = localInput(memory[name]).split("T");
  [day.value, clock.value] = [startDay, startClock];

  function value() {
    if (!day.validity.valid || (clock.value && !day.value)) refuse(day, `“${label}” needs a whole date.`);
    if (!clock.validity.valid) refuse(clock, `“${label}” needs a whole time, or none.`);
    checkFilled(name, memory, day);
    if (!day.value) return null;
    // An expiry is always a moment, so a day means its start here.
    if (!clock.value) return name === "expires_at" ? asDate(day.value).toISOString() : day.value;
    const moment = new Date(`${day.value}T${clock.value}`).toISOString();
    // Midnight in UTC would be read back as a day with no time.
    return name === "occurred_at" ? moment.replace("T00:00:00.000Z", "T00:00:00.001Z") : moment;
  }

  const isTouched = () =>
    day.value !== startDay || clock.value !== startClock || day.validity.badInput || clock.validity.badInput;
  const element = h("div", { class: "field" }, h("span", {}, label), h("div", { class: "moment" }, day, clock));
  return { element, value, isTouched };
}
