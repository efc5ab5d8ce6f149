// The small print beside a memory.

import { h, icon } from "./dom.js";
import { asDate, fullTime } from "./format.js";

/** When it takes place or holds, as its writer stated. */
function statedTime({ starts_at, ends_at, repeats }) {
  if (starts_at && starts_at === ends_at && !repeats) return `on ${fullTime(starts_at)}`;
  const parts = [repeats, starts_at && `from ${fullTime(starts_at)}`, ends_at && `until ${fullTime(ends_at)}`];
  return parts.filter(Boolean).join(" ");
}

/** What sets a memory apart from one that is simply true. */
export const marks = (hit) => [
  hit.pinned && h("span", { class: "mark pinned" }, icon("pin"), "Pinned"),
  hit.outdated_by && h("span", { class: "mark doubt" }, "Replaced"),
  hit.passed && h("span", { class: "mark doubt" }, "Ended"),
  hit.expires_at && new Date(hit.expires_at) <= Date.now() && h("span", { class: "mark expired" }, "Expired"),
  hit.replaced_at &&
    asDate(hit.replaced_at) > Date.now() &&
    h("span", { class: "mark doubt" }, `Changes on ${fullTime(hit.replaced_at)}`),
  statedTime(hit) && h("span", { class: "stated" }, statedTime(hit)),
];

/** Who made a change: the name of their token, if they have one, and the way in. */
export const writer = ({ written_by, via }) => [
  written_by && h("bdi", {}, `by ${written_by}`),
  via && h("bdi", { class: "via" }, `via ${via}`),
];

export const origin = (hit) => [
  (hit.author ?? hit.role) && h("bdi", {}, hit.author ?? hit.role),
  hit.written_by && h("bdi", {}, `written by ${hit.written_by}`),
  hit.namespace && h("span", {}, `in ${hit.namespace}`),
];

export const cues = (hit) => hit.cues?.length && h("bdi", { class: "cues" }, `Cues: ${hit.cues.join(", ")}`);
