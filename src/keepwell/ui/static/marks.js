// The small print beside a memory.

import { h, icon } from "./dom.js";

/** What sets a memory apart from one that is simply true. */
export const marks = (hit) => [
  hit.pinned && h("span", { class: "mark pinned" }, icon("pin"), "Pinned"),
  hit.outdated_by && h("span", { class: "mark doubt" }, "Outdated"),
  hit.passed && h("span", { class: "mark doubt" }, "Passed"),
  hit.expires_at && new Date(hit.expires_at) <= Date.now() && h("span", { class: "mark expired" }, "Expired"),
];

export const origin = (hit) => [
  (hit.author ?? hit.role) && h("bdi", {}, hit.author ?? hit.role),
  hit.written_by && h("bdi", {}, `written by ${hit.written_by}`),
  hit.namespace && h("span", {}, `in ${hit.namespace}`),
];

export const cues = (hit) => hit.cues?.length && h("bdi", { class: "cues" }, `Cues: ${hit.cues.join(", ")}`);
