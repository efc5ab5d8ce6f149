// What has been typed outlives redraws and changes of view. It is kept in this tab only, for each namespace apart.

import { shared } from "./api.js";

const values = new Map();
const drafts = new Set();
const keyOf = (name) => JSON.stringify([shared.namespace, name]);

/** Give a control the value that the last one of this name had. */
export function remember(control, name) {
  const key = keyOf(name);
  const property = control.type === "checkbox" ? "checked" : "value";
  if (values.has(key)) control[property] = values.get(key);
  control.dataset.focus = key;
  control.addEventListener("input", () => values.set(key, control[property]));
  return control;
}

/** The list or set that is kept under this name. */
export function kept(name, empty) {
  if (!values.has(keyOf(name))) values.set(keyOf(name), empty);
  return values.get(keyOf(name));
}

/** As `remember`, for text that is meant to be saved: closing the tab asks first. */
export function draft(control, name) {
  drafts.add(keyOf(name));
  return remember(control, name);
}

/** Empty a control, and whichever has taken its place. */
export function forget(control) {
  const key = control.dataset.focus;
  values.delete(key);
  for (const each of [control, ...document.querySelectorAll(`[data-focus="${CSS.escape(key)}"]`)]) {
    if (each.type === "checkbox") each.checked = false;
    else each.value = "";
  }
}

export const hasDrafts = () => [...drafts].some((key) => values.get(key)?.trim());

/** Whether a form inside `root` says, through its `isDirty`, that it has edits. */
export const hasEdits = (root) => [...root.querySelectorAll("form")].some((form) => form.isDirty?.());
