// The review: one question at a time, with its memories side by side and a key for each answer.

import { call, change, newestOnly } from "./api.js";
import { changedFields, isRewritten } from "./difference.js";
import { button, empty, fill, h, heading, keepingFocus } from "./dom.js";
import { ask, dismiss, reportUndo } from "./feedback.js";
import { count, dayOnly, quoted, time } from "./format.js";
import { marks, writer } from "./marks.js";
import { eraseMemory } from "./memory-actions.js";
import { openMemory } from "./memory-panel.js";
import * as panel from "./panel.js";
import { kept } from "./typed.js";
import { inPageWords } from "./wording.js";

const KEYS = "abcd";
const PATIENCE_MS = 300;
const KINDS = {
  secret: { title: "Should this credential be kept?" },
  conflict: { title: "Does one replace the other?", sides: ["Earlier", "Later"] },
  duplicate: { title: "Are these the same?", sides: ["Earlier", "Later"] },
  passed: { title: "Is this over?" },
  sync: { title: "Which version should stand?", sides: ["The other version", "This version"] },
};

const asQueued = ({ ids, from_sync, shown }) => ({ ids, from_sync, shown });
const keyed = (key, label, action, attributes) =>
  button([label, h("kbd", { "aria-hidden": "true" }, key)], action, {
    "data-key": key,
    "data-focus": `key ${key}`,
    "aria-keyshortcuts": key,
    ...attributes,
  });

function side(memory, title, isMarked) {
  const words = memory.pieces.map(([kind, part]) => (kind !== "same" && isMarked ? h("mark", {}, part) : part));
  const topic = memory.topic && h("bdi", { class: "topic" }, memory.topic);
  const author = memory.author && h("bdi", {}, memory.author);
  const parts = [
    h("span", { class: "text", dir: "auto" }, words),
    h("span", { class: "meta" }, marks(memory), topic, time(memory.occurred_at, dayOnly), author, writer(memory)),
  ];
  const row = button(parts, () => openMemory(memory.id), { class: "row", "data-row": memory.id });
  return h("li", {}, title && h("h3", {}, title), row);
}

export function reviewView() {
  const note = h("p", { class: "note", role: "status" }, "Looking for questions…");
  const bulk = h("div");
  const body = h("div", { class: "scroller", tabindex: -1 });
  // These two outlive the view, so that a look at another loses nothing.
  const skipped = kept("skipped questions", new Set());
  const answered = kept("answers", []);
  // The last review. It keeps its answered `questions` too, since an undo opens one again.
  let review = null;
  // The questions that undos have opened again, which come first.
  const reopened = [];
  let isBusy = false;

  /** A key that is pressed twice must not answer a question that has not been read. */
  const oneAtATime = (action) => async () => {
    if (isBusy) return;
    isBusy = true;
    await action().finally(() => (isBusy = false));
  };

  /** Write, with the undo in its list before the next question is drawn. */
  async function write(operation, given, label, question) {
    dismiss();
    await change(operation, given, (result) => answered.push({ label, question, token: result.undo }));
  }

  function answer(question, chosen) {
    if (chosen.arguments.erase) return eraseMemory({ id: chosen.arguments.id });
    const label = `${chosen.label}: ${question.memories.map(({ content }) => quoted(content)).join(" and ")}`;
    return write("answer", { question: asQueued(question), chosen }, label, question);
  }

  function skip({ key }) {
    skipped.add(key);
    return refresh();
  }

  async function undoLast() {
    const { label, question, token } = answered.at(-1);
    if (question) reopened.unshift(question);
    else review = null;
    const result = await change("restore_as_shown", { checkpoint: token }, () => answered.pop());
    reportUndo({ ...result, undo: null }, `Undone. ${label}.`);
  }

  function askSkippedAgain() {
    skipped.clear();
    review = null;
    return refresh();
  }

  async function mergeDuplicates() {
    const { questions, later } = await call("duplicates");
    if (!questions.length) return refresh();
    const what = count(questions.length, "duplicate", "duplicates");
    const texts = questions.map(({ memories }) => h("blockquote", { class: "text", dir: "auto" }, memories[1].content));
    const preview = [
      h("p", {}, "Each of these is stored twice. One copy stays, and takes the other's topic, cues and tags."),
      h("div", { class: "excerpts", tabindex: 0 }, texts),
      later && h("p", { class: "note" }, `${later.toLocaleString()} more can be merged afterwards.`),
    ];
    if (!(await ask(`Merge ${what}?`, preview, "Merge", "solid"))) return;
    review = null;
    await write("merge_duplicates", { queue: questions.map(asQueued) }, `Merged ${what}`);
  }

  function card(question, { sides, fields = [] }) {
    const { title, sides: titles = [] } = KINDS[question.from_sync ? "sync" : question.kind];
    const isMarked = !isRewritten(sides.flatMap((memory) => memory.pieces));
    // Both versions in a sync's conflict open the one memory that they are of.
    const opens = question.from_sync && { id: question.answers[0].arguments.id };
    const shown = sides.map((memory, place) =>
      side({ ...memory, ...opens }, sides.length > 1 && titles[place], isMarked),
    );
    const reason = (question.from_sync || sides.length === 1) && h("p", { class: "note" }, question.reason);
    const answers = question.answers.map((chosen, place) => {
      const choose = oneAtATime(() => answer(question, chosen));
      return keyed(KEYS[place], chosen.label, choose, { class: chosen.arguments.erase && "danger" });
    });
    const passOver = oneAtATime(() => skip(question));
    return h(
      "section",
      { class: "finding" },
      h("header", {}, h("h2", {}, title), reason),
      h("ul", { class: "sides" }, shown),
      changedFields({ fields, facts: [] }),
      h("div", { class: "actions" }, answers, keyed("s", "Skip", passOver, { class: "quiet last" })),
    );
  }

  function draw(open, first, { later, later_duplicates, notice }) {
    const duplicates = open.filter(({ kind }) => kind === "duplicate").length + later_duplicates;
    const again = skipped.size && button(`Ask the ${skipped.size} skipped again`, askSkippedAgain, { class: "link" });
    fill(note, `${count(open.length + later, "question", "questions")} left. `, again, " ", inPageWords(notice ?? ""));
    fill(bulk, duplicates > 1 && button("Merge exact duplicates…", oneAtATime(mergeDuplicates)));
    const last = answered.at(-1);
    keepingFocus(body, () =>
      fill(
        body,
        open.length ? card(open[0], first) : empty("Nothing to review", "Questions come up as memories are added."),
        last &&
          h(
            "p",
            { class: "last-answer" },
            h("span", { class: "note" }, last.label),
            keyed("u", "Undo", oneAtATime(undoLast)),
          ),
      ),
    );
    panel.sync();
  }

  function showWaiting() {
    fill(note, "Looking for questions…");
    keepingFocus(body, () => body.querySelector(".finding")?.remove());
  }

  async function stillOpen({ questions }) {
    const all = [...reopened, ...questions].filter(({ key }) => !skipped.has(key));
    const queue = [...new Map(all.map((question) => [question.key, question])).values()];
    const first = await call("next_question", { queue: queue.map(asQueued) });
    return [first.open.map((place) => queue[place]), first];
  }

  const refresh = newestOnly(
    async () => {
      let used = review;
      let [open, first] = used ? await stillOpen(used) : [[]];
      // A review can take seconds, so another is asked for only when this one has run out.
      if (!open.length && (!used || used.later || used.revision !== first.revision)) {
        const slow = setTimeout(showWaiting, PATIENCE_MS);
        used = await call("questions", { skipped: [...skipped] }).finally(() => clearTimeout(slow));
        [open, first] = await stillOpen(used);
        review = { ...used, revision: first.revision };
      }
      return () => draw(open, first, used);
    },
    (error) => {
      [note, bulk].forEach((each) => fill(each));
      fill(body, h("div", { role: "alert" }, empty("That did not work", error.message)));
    },
  );

  return { elements: [h("div", { class: "controls" }, heading("Review", bulk), note), body], refresh };
}
