// Showing what changed between two revisions.

import { h } from "./dom.js";
import { TYPES, fullTime, shorten } from "./format.js";
import { LABELS } from "./wording.js";

const TAGS = { removed: "del", added: "ins" };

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

export function changedFields(fields) {
  const line = ({ name, before, after }) => {
    const [old, fresh] = [before, after].map((value) => shorten(valueText(name, value), 300));
    return h("span", {}, `${LABELS[name] ?? name}: `, h("s", {}, old), " → ", h("bdi", {}, fresh));
  };
  return fields.length > 0 && h("span", { class: "changed-fields" }, fields.map(line));
}
