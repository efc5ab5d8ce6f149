// The controls that narrow a list of memories.

import { call, shared } from "./api.js";
import { button, field, fill, h, icon, listInput, select } from "./dom.js";
import { TYPES } from "./format.js";
import { forget, kept, remember } from "./typed.js";
import { LABELS } from "./wording.js";

/** One choice among the memory types, each with its count. */
export function typeChips(onchange) {
  let chosen = "";
  const chips = Object.entries({ "": "All", ...TYPES }).map(([type, label]) => {
    const number = h("small");
    const choose = () => {
      chosen = type;
      update();
      onchange();
    };
    return { type, number, element: button([label, number], choose, { class: "chip" }) };
  });

  function update() {
    for (const { type, number, element } of chips) {
      element.setAttribute("aria-pressed", type === chosen);
      fill(number, (type ? shared.summary?.by_type[type] : shared.summary?.total)?.toLocaleString());
    }
  }

  update();
  const element = h(
    "div",
    { class: "chips", role: "group", "aria-label": "Type" },
    chips.map((chip) => chip.element),
  );
  return { element, update, value: () => chosen };
}

export function moreFilters(onchange) {
  const texts = ["topic", "cues", "tags", "category", "author", "written_by", "session"].map((name) => {
    const attributes = { list: `${name}-choices`, placeholder: "Any" };
    const choices = h("datalist", { id: attributes.list });
    if (["cues", "tags"].includes(name)) {
      const items = kept(`chosen ${name}`, []);
      const control = listInput(LABELS[name], items, attributes);
      remember(control.input, name);
      return { ...control, name, choices, items };
    }
    const input = remember(h("input", attributes), name);
    return { name, choices, element: field(LABELS[name], input), value: () => input.value.trim() };
  });
  const [since, until] = ["since", "until"].map((name) =>
    remember(h("input", { type: "date", max: "9999-12-31" }), name),
  );
  const marked = remember(select({ "": "Any", pinned: "Pinned", outdated: "Replaced", passed: "Ended" }), "marked");
  const order = remember(select({ "": "Best or newest", newest: "Newest", oldest: "Oldest" }), "order");
  const expired = remember(h("input", { type: "checkbox" }), "expired");
  const badge = h("small");

  function value() {
    const given = Object.fromEntries(texts.map((each) => [each.name, each.value()]));
    // The days are the viewer's own, not UTC's.
    const edge = (input, clock) =>
      (input.validity.valid ? input.value : "") && new Date(`${input.value}T${clock}`).toISOString();
    const all = {
      ...given,
      since: edge(since, "00:00"),
      until: edge(until, "23:59:59.999"),
      marked: marked.value,
      order: order.value,
      include_expired: expired.checked,
    };
    return Object.fromEntries(Object.entries(all).filter(([, each]) => each === true || each.length));
  }

  function check() {
    if (since.value && until.value && since.value > until.value) throw new Error("“From” is after “To”; swap them.");
  }

  function countUsed() {
    const used = Object.keys(value()).length;
    fill(badge, used && String(used));
    return used;
  }

  function changed() {
    countUsed();
    onchange();
  }

  function clear() {
    element.querySelectorAll("input, select").forEach(forget);
    for (const { items, draw } of texts.filter((each) => each.items)) {
      items.length = 0;
      draw();
    }
    changed();
  }

  function toggleOpen() {
    element.hidden = !element.hidden;
    toggle.setAttribute("aria-expanded", !element.hidden);
    if (!element.hidden) suggest();
  }

  async function suggest() {
    const known = await call("filter_choices");
    for (const { name, choices } of texts)
      fill(
        choices,
        known[name]?.map((value) => h("option", { value })),
      );
  }

  const element = h(
    "form",
    {
      class: "filters",
      hidden: true,
      oninput: changed,
      onsubmit: (event) => event.preventDefault(),
      autocomplete: "off",
    },
    texts.map((each) => [each.element, each.choices]),
    field("Marked", marked),
    field("From", since),
    field("To", until),
    field("Order", order),
    h("div", { class: "extras" }, h("label", {}, expired, "Expired too"), button("Clear", clear, { class: "link" })),
  );
  const toggle = button([icon("filter"), h("span", {}, "Filters"), badge], toggleOpen, {
    class: "chip last",
    "aria-expanded": "false",
  });
  // Filters that were kept from an earlier visit must not narrow the list unseen.
  if (countUsed()) toggleOpen();
  return { element, toggle, value, check };
}
