// Searching, filtering and choosing memories.

import { call } from "./api.js";
import { button, empty, fill, h, heading, icon, searchBox } from "./dom.js";
import { moreFilters, typeChips } from "./filters.js";
import { utcOffset } from "./format.js";
import { deleteMemories, moveMemories } from "./memory-actions.js";
import { newMemory } from "./memory-panel.js";
import { memoryRow } from "./memory-row.js";
import { pagedList } from "./paged-list.js";
import { LABELS, inPageWords } from "./wording.js";

const PAGE = 40;

function nothingMatches({ nearest = [], filtered_by = [] } = {}) {
  const names = filtered_by.map((name) => `“${LABELS[name] ?? name}”`).join(" or ");
  const rows = nearest.map((hit) => h("li", {}, memoryRow(hit)));
  return [
    empty(
      "Nothing matches",
      names ? `Something would without the filter ${names}.` : "Try other words, or fewer filters.",
    ),
    rows.length && h("section", { class: "closest" }, h("h3", {}, "Closest, but no match"), h("ul", {}, rows)),
  ];
}

export function memoriesView() {
  const { input, box } = searchBox("Search by words or meaning", () => searchAsTyped(false));
  const types = typeChips(restart);
  const filters = moreFilters(restart);
  const note = h("p", { class: "note", role: "status" });
  // What a search that found nothing says instead.
  let miss;
  const selection = h("div", { class: "selection" });
  // The ticked memories, by id. One stays ticked even if newer ones push it off the list.
  const selected = new Map();
  // Until Enter is pressed, the last word may be unfinished.
  let isFinished = Boolean(input.value);

  const list = pagedList({
    async fetchPage(cursor) {
      filters.check();
      const typed = input.value;
      const { marked, ...given } = filters.value();
      const mark = marked === "pinned" ? { pinned: true } : { marked };
      const search = { ...given, ...mark, memory_type: types.value(), limit: PAGE, cursor };
      const found = await call("browse", { query: typed, search, utc_offset: utcOffset(), complete: !isFinished });
      return { ...found, typed, items: found.results, next: found.next_cursor };
    },
    draw: (hit, _, page) => h("li", { class: "choosable" }, !hit.namespace && checkbox(hit), memoryRow(hit, page)),
    onShown({ query, typed, notice, nearest = [], filtered_by = [] }) {
      miss = { nearest, filtered_by };
      const asTyped = button(`Search for “${typed}” instead`, () => searchAsTyped(true), { class: "link" });
      fill(note, query !== typed && [`Showing results for “${query}”. `, asTyped, " "], inPageWords(notice));
      showSelection();
    },
    whenEmpty: () =>
      input.value.trim() || types.value() || Object.keys(filters.value()).length
        ? nothingMatches(miss)
        : empty("No memories yet", "Ask your assistant to remember something, add one here, or run `keepwell import`."),
  });

  function restart() {
    selected.clear();
    return list.restart();
  }

  function searchAsTyped(finished) {
    isFinished = finished;
    return restart();
  }

  async function searchOnEnter(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    await searchAsTyped(true);
    if (isFinished && document.activeElement === input) list.element.querySelector("[data-row]")?.focus();
  }

  function checkbox(hit) {
    const { id } = hit;
    if (selected.has(id)) selected.set(id, hit);
    function onchange(event) {
      if (event.target.checked) selected.set(id, hit);
      else selected.delete(id);
      showSelection();
    }
    return h("input", { type: "checkbox", "aria-label": "Select", tabindex: -1, checked: selected.has(id), onchange });
  }

  function selectAll(checked) {
    for (const each of list.element.querySelectorAll("input")) if (each.checked !== checked) each.click();
    if (!checked) unselect();
  }

  function unselect() {
    selected.clear();
    showSelection();
  }

  const deleteSelected = () => deleteMemories([...selected.values()], unselect);

  function showSelection() {
    fill(
      selection,
      selected.size && [
        h("strong", {}, `${selected.size.toLocaleString()} selected`),
        button("Select all shown", () => selectAll(true), { class: "link" }),
        button("Select none", () => selectAll(false), { class: "link" }),
        button("Move selected…", () => moveMemories([...selected.values()], unselect), { class: "last" }),
        button([icon("trash"), "Delete selected"], deleteSelected, { class: "danger" }),
      ],
    );
  }

  function deleteSelectedByKey(event) {
    if (event.key !== "Delete" || !selected.size) return;
    event.stopPropagation();
    if (!event.repeat) deleteSelected();
  }

  input.addEventListener("keydown", searchOnEnter);
  list.element.addEventListener("keydown", deleteSelectedByKey, { capture: true });
  const add = button([icon("plus"), "New memory"], newMemory, { class: "solid" });
  const controls = h(
    "div",
    { class: "controls" },
    heading("Memories", add),
    box,
    h("div", { class: "bar" }, types.element, filters.toggle),
    filters.element,
    note,
    selection,
  );
  return { elements: [controls, list.element], refresh: list.refresh, onSummary: types.update };
}
