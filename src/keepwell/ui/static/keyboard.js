// The keys that work everywhere.

import { h } from "./dom.js";
import { ask, offersUndo, undo } from "./feedback.js";
import { newMemory } from "./memory-panel.js";
import * as panel from "./panel.js";

const SHORTCUTS = [
  [["/"], "Search"],
  [["↓", "↑", "j", "k"], "Move through the list or graph"],
  [["Enter"], "Open"],
  [["Esc"], "Close, or leave a field"],
  [["e"], "Edit"],
  [["Ctrl", "Enter"], "Save"],
  [["Delete"], "Delete"],
  [["p"], "Pin or unpin"],
  [["x"], "Select"],
  [["u"], "Undo what the message names"],
  [["n"], "New memory"],
  [["a", "b", "c", "d"], "Answer the review's question"],
  [["s"], "Skip it"],
  [["1", "8"], "Switch view, from first to last"],
];

const main = document.getElementById("main");

export function showShortcuts() {
  const rows = SHORTCUTS.map(([keys, what]) => [
    h(
      "dt",
      {},
      keys.map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, what),
  ]);
  return ask("Keyboard shortcuts", h("dl", { class: "shortcuts" }, rows));
}

function move(step) {
  const rows = [...main.querySelectorAll("[data-row]")];
  const focused = rows.indexOf(document.activeElement);
  const from = focused >= 0 ? focused : rows.findIndex((row) => row.hasAttribute("aria-current"));
  (from + step < 0 ? main.querySelector("[type=search]") : rows[from + step])?.focus();
}

function search() {
  const input = main.querySelector("[type=search]");
  if (!input) {
    main.addEventListener("navigated", search, { once: true });
    return document.querySelector("#views [data-name=memories]").click();
  }
  input.focus();
  input.select();
}

const KEYS = {
  "/": search,
  "?": showShortcuts,
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  j: () => move(1),
  k: () => move(-1),
  n: newMemory,
  u: undo,
  x: () => document.activeElement.closest(".choosable")?.querySelector("input")?.click(),
};

function actionFor({ key, target, repeat }) {
  const isInPanel = Boolean(target.closest("#panel"));
  const isTyping = target.matches("input:not([type=checkbox]), textarea, select");
  if (key === "Escape") return isTyping && !isInPanel ? () => main.focus() : panel.close;
  if (target.matches("[type=search]") && ["ArrowDown", "Enter"].includes(key))
    return () => main.querySelector("[data-row]")?.focus();
  // In the panel the arrows scroll.
  if (isTyping || (isInPanel && key.startsWith("Arrow"))) return null;
  // The message on screen names the latest write, so its undo goes before a view's own.
  if (key === "u" && offersUndo()) return undo;
  const control = document.querySelector(
    `:is(${isInPanel ? "#panel" : "#main"}, #views) [data-key="${CSS.escape(key)}"]`,
  );
  if (control) return () => repeat || control.click();
  return Object.hasOwn(KEYS, key) ? KEYS[key] : null;
}

export function onkeydown(event) {
  // Held down, it would press whichever button has the focus next.
  if (event.key === "Enter" && event.repeat && !event.target.matches("textarea")) return event.preventDefault();
  const isTaken = event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.defaultPrevented;
  const action = !isTaken && !document.querySelector("dialog") && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
}
