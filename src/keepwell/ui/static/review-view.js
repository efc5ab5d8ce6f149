// What looks wrong in memory, with the memories side by side and a button that settles each finding.

import { call, change, newestOnly } from "./api.js";
import { button, empty, fill, h, heading, keepingFocus } from "./dom.js";
import { report } from "./feedback.js";
import { count, quoted } from "./format.js";
import { deleteMemory, eraseMemory } from "./memory-actions.js";
import { memoryRow } from "./memory-row.js";
import * as panel from "./panel.js";
import { inPageWords } from "./wording.js";

const PAGE = 20;

// Of two memories, the second is the one that the review would keep.
const KINDS = {
  secret: {
    title: "Secret",
    explain: () => "This seems to hold a password or a key. Its history keeps that until it is erased.",
    verb: ({ calls }) => (calls[0].tool === "delete_memory" ? "Delete it" : "Take the secret out"),
    done: "Took the secret out of current memory:",
    other: (memory) => button("Erase…", () => eraseMemory(memory), { class: "quiet danger" }),
  },
  conflict: {
    title: "Conflict",
    explain: () => "These may not both be true. The one that goes stays in the other's history.",
    sides: ["Earlier", "Later"],
    verb: () => "Keep the later",
    reversed: "Keep the earlier",
    done: "Kept",
  },
  duplicate: {
    title: "Duplicate",
    explain: () => "The second says all that the first does.",
    sides: ["First", "Second"],
    verb: () => "Keep the second",
    reversed: "Keep the first",
    done: "Kept",
  },
  passed: {
    title: "Passed",
    explain: ({ reason }) => reason,
    verb: () => "Keep as a past event",
    done: "Kept as a past event:",
    other: (memory) => button("Delete", () => deleteMemory(memory), { class: "quiet danger" }),
  },
};

async function settle(findings, message) {
  const given = findings.map(({ kind, ids, shown }) => ({ kind, ids, shown }));
  const result = await change("settle_as_shown", { findings: given });
  report(result.settled ? message(result.settled) : "Nothing was settled.", result);
}

function card(finding) {
  const { kind, ids, memories } = finding;
  const { title, explain, sides, verb, reversed, done, other } = KINDS[kind];
  const keep = (order, kept) => settle([{ ...finding, ids: order }], () => `${done} ${quoted(kept.content)}.`);
  const side = (memory, place) => h("li", {}, sides && h("h3", {}, sides[place]), memoryRow(memory));
  return h(
    "li",
    { class: "finding" },
    h(
      "header",
      {},
      h("h2", { class: `mark ${kind === "secret" ? "expired" : "doubt"}` }, title),
      h("p", { class: "note" }, explain(finding)),
    ),
    h("ul", { class: "sides" }, memories.map(side)),
    h(
      "div",
      { class: "actions" },
      reversed && button(reversed, () => keep(ids.toReversed(), memories[0])),
      button(verb(finding), () => keep(ids, memories.at(-1)), { class: "solid" }),
      other?.(memories[0]),
    ),
  );
}

export function reviewView() {
  const note = h("p", { class: "note", role: "status" }, "Looking for what is wrong or out of date…");
  const all = h("div");
  const body = h("div", { class: "scroller", tabindex: -1 });
  let limit = PAGE;

  function showMore() {
    limit += PAGE;
    return refresh();
  }

  function draw({ findings, counts, notice }) {
    const total = Object.values(counts).reduce((sum, each) => sum + each);
    const rest = total - findings.length;
    // A memory may have gone between the review and the reading of it.
    const whole = findings.filter(({ ids, memories }) => ids.length === memories.length);
    const settleAll = () => settle(whole, (settled) => `Settled ${count(settled, "finding", "findings")}.`);
    const lead = total
      ? `${count(total, "finding", "findings")}. Settling can be undone; leave any that is wrong.`
      : "";
    fill(note, lead, " ", inPageWords(notice));
    fill(all, whole.length > 1 && button(`Settle ${rest ? "these" : "all"} ${whole.length}`, settleAll));
    keepingFocus(body, () =>
      fill(
        body,
        h("ul", {}, whole.map(card)),
        rest && h("div", { class: "end" }, button(`Show more (${rest.toLocaleString()} left)`, showMore)),
        !total && empty("Nothing to review", "No conflicts, duplicates, passed plans or secrets were found."),
      ),
    );
    panel.sync();
  }

  const refresh = newestOnly(
    async () => {
      const review = await call("findings", { limit });
      return () => draw(review);
    },
    (error) => {
      [note, all].forEach((each) => fill(each));
      fill(body, h("div", { role: "alert" }, empty("That did not work", error.message)));
    },
  );

  return { elements: [h("div", { class: "controls" }, heading("Review", all), note), body], refresh };
}
