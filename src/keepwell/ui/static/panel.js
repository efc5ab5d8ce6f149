// The side panel, which shows one thing at a time.

import { fill, h, iconButton, keepingFocus } from "./dom.js";
import { mayLeave } from "./feedback.js";

const element = document.getElementById("panel");
const main = document.getElementById("main");
// There the panel covers the view, which must then be out of the keyboard's reach too.
const narrow = matchMedia("(max-width: 1000px)");
const PATIENCE_MS = 250;
let shown = null;
let opener = null;
let draws = 0;
let painted = 0;

/**
 * `subject` has `load`, which resolves to a `title` and a `body`. It may have the `id` of the row that it belongs to,
 * and `isForm`, which keeps it from being redrawn.
 */
export async function open(subject) {
  if (!(await mayLeave(element))) return;
  if (!element.contains(document.activeElement)) opener = document.activeElement;
  shown = subject;
  const slow = setTimeout(() => shown === subject && paint("Loading…"), PATIENCE_MS);
  if (!(await draw(subject).finally(() => clearTimeout(slow)))) return;
  element.scrollTop = 0;
  (element.querySelector("[data-first]") ?? element).focus();
}

async function draw(subject) {
  const failed = (error) => ({ title: "Not available", body: h("p", { class: "problem" }, error.message) });
  const turn = ++draws;
  const { title, body } = await subject.load().catch(failed);
  // An answer that a later one has overtaken is out of date.
  if (shown === subject && turn > painted) {
    painted = turn;
    paint(title, body);
  }
  return shown === subject;
}

function paint(title, body) {
  const header = h("header", {}, h("h2", {}, title), iconButton("close", "Close", close));
  keepingFocus(element, () => fill(element, header, body));
  sync();
}

export const refresh = () => shown && !shown.isForm && draw(shown);

export async function close() {
  if (!shown || !(await mayLeave(element))) return !shown;
  const row = rowOf(shown?.id);
  shown = null;
  fill(element);
  sync();
  (row ?? openerNow() ?? main).focus();
  return true;
}

/** What opened the panel, or the control that has taken its place in a redraw. */
function openerNow() {
  if (opener?.isConnected) return opener;
  return opener?.dataset.focus && main.querySelector(`[data-focus="${CSS.escape(opener.dataset.focus)}"]`);
}

/** Changes can list one memory many times. */
function rowOf(id) {
  if (!id) return null;
  return openerNow()?.dataset?.row === id ? openerNow() : main.querySelector(`[data-row="${CSS.escape(id)}"]`);
}

/** Make the view agree with what the panel shows. */
export function sync() {
  element.hidden = !shown || !element.hasChildNodes();
  main.inert = !element.hidden && narrow.matches;
  for (const row of main.querySelectorAll("[data-row][aria-current]")) row.removeAttribute("aria-current");
  rowOf(shown?.id)?.setAttribute("aria-current", "true");
}

narrow.addEventListener("change", sync);
