// Showing what changed between two revisions.

import { h } from "./dom.js";
import { TYPES, fullTime, shorten } from "./format.js";
import { LABELS } from "./wording.js";

const TAGS = { removed: "del", added: "ins" };
// What it means that the number of a memory's verdicts has fallen, and that it has risen.
const VERDICTS = {
  also_true: ["No longer judged true beside another memory", "Judged true beside another memory"],
  will_supersede: ["No longer set to replace another memory", "Set to replace another memory when it starts"],
};

/** A field's value, as a person reads it. */
export function valueText(name, value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (value == null || value === "" || (typeof value === "object" && !Object.keys(value).length)) return "none";
  if (name.endsWith("_at")) return fullTime(value);
  if (name === "memory_type") return TYPES[value];
  if (Array.isArray(value)) return value.join(", ");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** The pieces of a text, without those of the kind `except`. */
export const pieces = (text, except) =>
  text.filter(([kind]) => kind !== except).map(([kind, part]) => (TAGS[kind] ? h(TAGS[kind], {}, part) : part));

/** Whether so little is left of the earlier text that marking the changes would only hinder reading. */
export function isRewritten(text) {
  const length = (kind) => text.reduce((sum, piece) => sum + (piece[0] === kind ? piece[1].trim().length : 0), 0);
  return 2 * length("same") < Math.min(length("removed"), length("added"));
}

/** The fields that differ, and the facts that an entity has lost or gained. */
export function changedFields({ fields, facts }) {
  const line = ({ name, before, after }) => {
    if (VERDICTS[name]) return h("span", {}, VERDICTS[name][Number(after > before)]);
    const [old, fresh] = [before, after].map((value) => shorten(valueText(name, value), 300));
    return h("span", {}, `${LABELS[name] ?? name}: `, h("s", {}, old), " → ", h("bdi", {}, fresh));
  };
  const fact = ({ change, content }) => h("span", { dir: "auto" }, pieces([[change, shorten(content, 400)]]));
  return fields.length + facts.length > 0 && h("span", { class: "changed-fields" }, fields.map(line), facts.map(fact));
}
