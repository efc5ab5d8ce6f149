// Building elements. Strings only ever become text nodes or attribute values, never markup.

import { remember } from "./typed.js";

function assemble(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replace an element's children. Empty values are left out, so that `condition && child` works. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const h = (tag, attributes = {}, ...children) => assemble(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  assemble(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const ICONS = {
  briefing: "M4 5h16v11H11l-4 4v-4H4zM8 9h8M8 12h5",
  review: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M8.5 12.5l2.5 2.5 4.5-5.5",
  pin: "M9 4h6l-.5 6 3.5 4H6l3.5-4zM12 14v7",
  memories: "M5 4h14v16H5zM9 9h6M9 13h6M9 17h3",
  timeline: "M4 20h16M7 16v-5M12 16V5M17 16V9",
  entities:
    "M8.5 6a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M21 9a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M12.5 18.5a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M8.5 6.6 16 8.4M6.8 8.5l2.4 7.5M11.7 16.6l5.1-5.7",
  changes: "M4 12a8 8 0 1 0 2.5-5.8L4 8.5M4 4v4.5h4.5M12 8v4l3 2",
  sessions: "M4 5h16v14H4zM8 10l2.5 2L8 14M13 14h3",
  end: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M9.5 9.5h5v5h-5z",
  checkpoints: "M6 21V4M6 5h12l-3 4 3 4H6",
  search: "M17 11a6 6 0 1 1-12 0 6 6 0 0 1 12 0M20 20l-4.5-4.5",
  filter: "M4 7h16M7 12h10M10 17h4",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  close: "M6 6l12 12M18 6 6 18",
  edit: "M4 20l1-4L16.5 4.5l3 3L8 19zM14 7l3 3",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

/** It ignores clicks until `action` has finished. */
export function button(label, action, attributes = {}) {
  async function onclick() {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } finally {
      element.ariaBusy = null;
    }
  }
  const element = h("button", { type: "button", onclick, ...attributes }, label);
  return element;
}

export const iconButton = (name, label, action, attributes = {}) =>
  button(icon(name), action, { class: "quiet square", "aria-label": label, title: label, ...attributes });

/** Redraw `root`, and give the focus back to the control that had it, or to the new one with its `data-focus`. */
export function keepingFocus(root, redraw) {
  const old = document.activeElement;
  const hadFocus = root.contains(old);
  const { selectionStart, selectionEnd } = old;
  redraw();
  if (!hadFocus) return;
  const heir = old.isConnected ? old : root.querySelector(`[data-focus="${CSS.escape(old.dataset.focus)}"]`);
  (heir ?? root).focus({ preventScroll: true });
  if (heir && selectionStart != null) heir.setSelectionRange(selectionStart, selectionEnd);
}

export const field = (label, control, attributes = {}) =>
  h("label", { class: "field", ...attributes }, h("span", {}, label), control);

/** Several texts, each taken as it is typed. Enter adds one to `items`, and `value` also counts the one being typed. */
export function listInput(label, items, attributes = {}) {
  const chips = h("span", { class: "items" });
  const input = h("input", { "aria-label": label, dir: "auto", onkeydown, ...attributes });
  const value = () => [...new Set([...items, input.value.trim()].filter(Boolean))];

  function draw() {
    const chip = (item) =>
      h(
        "span",
        {},
        h("bdi", {}, item),
        iconButton("close", `Remove “${item}”`, () => remove(item)),
      );
    fill(chips, items.map(chip));
  }

  function changed() {
    draw();
    input.focus();
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function remove(item) {
    items.splice(items.indexOf(item), 1);
    changed();
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing || !input.value.trim()) return;
    event.preventDefault();
    items.splice(0, items.length, ...value());
    input.value = "";
    changed();
  }

  draw();
  return { element: h("div", { class: "field" }, h("span", {}, label), input, chips), input, value, draw };
}

export const select = (options, attributes = {}) =>
  h(
    "select",
    attributes,
    Object.entries(options).map(([value, label]) => h("option", { value }, label)),
  );

export const empty = (title, advice) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));

export const heading = (title, ...actions) => h("header", { class: "heading" }, h("h1", {}, title), actions);

export const section = (title, ...children) => h("section", {}, h("h3", {}, title), children);

export function searchBox(label, oninput) {
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
    oninput,
  });
  remember(input, label);
  return { input, box: h("div", { class: "search" }, icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/")) };
}

/** A form that calls `submit` once at a time, and shows beside its fields why that failed. */
export function form(attributes, submit, ...children) {
  const problem = h("p", { class: "problem", role: "alert" });
  let isBusy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      fill(problem);
      await submit();
    } catch (error) {
      // A redraw may have taken the form away.
      if (!problem.isConnected) throw error;
      fill(problem, error.message).scrollIntoView({ block: "nearest" });
    } finally {
      isBusy = false;
    }
  }
  return h("form", { ...attributes, onsubmit, autocomplete: "off", novalidate: true }, children, problem);
}
