// What was written lately, by anyone. It is also the way to a memory that was deleted.

import { call } from "./api.js";
import { changedFields, isRewritten, pieces } from "./difference.js";
import { button, empty, fill, h, heading } from "./dom.js";
import { TYPES, capitalised, clockTime, longDay, time } from "./format.js";
import { writer } from "./marks.js";
import { openMemory } from "./memory-panel.js";
import { dayHeading, pagedList } from "./paged-list.js";
import { openUndo } from "./restore-panel.js";
import { syncState } from "./sync-state.js";

const OTHER_KINDS = { checkpoint: "Checkpoint", file: "File", session: "Session", buffered: "Saved with a session" };
const STEP = 100;

function sample({ id, content, kind, change, difference }, isMixed, commit) {
  const isMarked = difference?.text.length && !isRewritten(difference.text);
  const verb = isMixed && h("span", { class: `did ${change}` }, `${capitalised(change)} `);
  const text = h(
    "span",
    { class: isMarked ? "text" : "text clamped", dir: "auto" },
    verb,
    isMarked ? pieces(difference.text) : content,
  );
  if (!(kind in TYPES)) return h("p", { class: "other" }, h("span", { class: "tag" }, OTHER_KINDS[kind] ?? kind), text);
  return button([text, difference && changedFields(difference)], () => openMemory(id), {
    class: "row",
    "data-row": id,
    "data-focus": `${commit} ${id}`,
  });
}

function entry(change, showMore) {
  const { commit, at, counts, readable, samples, undo } = change;
  const gone = Object.values(counts).reduce((sum, each) => sum + each) - readable;
  const rest = readable - samples.length;
  const verbs = Object.entries(counts).map(([verb, total]) =>
    h("strong", { class: `did ${verb}` }, capitalised(verb), total > 1 && ` ${total.toLocaleString()}`),
  );
  return h(
    "li",
    { class: "change" },
    h(
      "div",
      { class: "meta" },
      verbs,
      time(at, clockTime),
      writer(change),
      undo &&
        samples.length &&
        button("Undo…", () => openUndo(undo), { class: "link last", "data-focus": `undo ${commit}` }),
    ),
    samples.map((each) => sample(each, verbs.length > 1, commit)),
    rest &&
      h(
        "p",
        { class: "note" },
        button(`Show more (${rest.toLocaleString()} left)`, showMore, {
          class: "link",
          "data-focus": `more ${commit}`,
        }),
      ),
    gone &&
      h(
        "p",
        { class: "note" },
        readable ? `The text of ${gone.toLocaleString()} more is gone for good.` : "Its text is gone for good.",
      ),
  );
}

export function changesView() {
  // For each commit, how many more of its memories were asked for.
  const widened = new Map();
  const anyone = h("option", { value: "" }, "Every way in");
  const via = h("select", { class: "picker", "aria-label": "Made via", onchange: () => list.restart() }, anyone);
  const sync = h("div", { class: "sync" }, syncState());

  async function widen(change) {
    const { commit, samples } = change;
    if (!widened.has(commit)) return change;
    const more = await call("more_of_change", { commit, start: samples.length, limit: widened.get(commit) });
    return { ...change, samples: [...samples, ...more.samples] };
  }

  function showMore({ commit }) {
    widened.set(commit, (widened.get(commit) ?? 0) + STEP);
    return list.refresh();
  }

  const list = pagedList({
    async fetchPage(before) {
      const { changes, next, ways_in } = await call("recent_changes", { before, via: via.value });
      return { items: await Promise.all(changes.map(widen)), next, ways_in };
    },
    onShown({ ways_in = [] }) {
      const known = new Set([...via.options].map((option) => option.value));
      via.append(...ways_in.filter((way) => !known.has(way)).map((value) => h("option", { value }, value)));
    },
    draw: (change, previous) => [dayHeading(change.at, previous?.at, longDay), entry(change, () => showMore(change))],
    whenEmpty: () => empty("No changes yet", "Every write appears here, whoever makes it."),
  });
  const intro = h(
    "p",
    { class: "note" },
    "Every write, by you or your assistants. Deleted memories can be brought back from here.",
  );
  return {
    elements: [h("div", { class: "controls" }, heading("Changes", via), intro, sync), list.element],
    refresh: list.refresh,
    onSummary: () => fill(sync, syncState()),
  };
}
