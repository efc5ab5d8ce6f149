// What a restore or an undo would change, and the button that does exactly that.

import { call, change } from "./api.js";
import { changedFields, pieces } from "./difference.js";
import { button, h, section } from "./dom.js";
import { report, reportUndo } from "./feedback.js";
import { fullTime, quoted } from "./format.js";
import * as panel from "./panel.js";
import { inPageWords } from "./wording.js";

const OUTCOMES = { added: "Brought back", changed: "Changed back", removed: "Removed" };

const line = (kind, ...text) => h("p", { class: `text ${kind}`, dir: "auto" }, text);

function previewed({ content, change, difference }) {
  const fields = difference && changedFields(difference);
  if (!difference?.text.length) return h("li", {}, line(change, content, fields));
  const { text } = difference;
  return h("li", {}, line("removed", pieces(text, "added")), line("added", pieces(text, "removed"), fields));
}

const other = ({ kind, content, change }) =>
  h("li", {}, line(change, `${OUTCOMES[change]}: the ${kind} `, h("bdi", {}, `“${content}”`)));

function figures(plan) {
  const figure = ([kind, label]) =>
    h("div", { class: plan[kind] ? kind : "" }, h("strong", {}, plan[kind].toLocaleString()), h("span", {}, label));
  return h("div", { class: "figures" }, Object.entries(OUTCOMES).map(figure));
}

function groups(plan, showMore) {
  return Object.entries(OUTCOMES).map(([kind, label]) => {
    const items = plan.preview.filter((item) => item.change === kind);
    const rest = plan[kind] - items.length;
    const more = rest > 0 && button(`Show more (${rest.toLocaleString()} left)`, showMore, { class: "link" });
    return plan[kind] && section(label, h("ul", { class: "preview" }, items.map(previewed)), more);
  });
}

function open({ id, title, intro, verb, done, extra }) {
  let limit = 30;
  // The first preview that was seen, until the button is pressed on a later one.
  let seen;

  async function restore({ shown }) {
    try {
      const result = await change("restore_as_shown", { checkpoint: id, shown });
      await panel.close();
      reportUndo(result, done);
    } catch (error) {
      // By now the panel holds the new preview, and says why.
      if (error.kind !== "Conflict") throw error;
      report("Nothing was done, because memory has changed since that preview. Look at the new one.");
    }
  }

  function showMore() {
    limit *= 4;
    return panel.refresh();
  }

  async function load() {
    const plan = await call("preview_restore", { checkpoint: id, limit });
    seen ??= plan.shown;
    const notice = inPageWords(plan.notice);
    const body = [
      intro,
      plan.shown !== seen &&
        h("p", { class: "banner" }, "Memory has changed since you opened this. This is a new preview."),
      figures(plan),
      notice && h("p", { class: "banner" }, notice),
      plan.files?.length &&
        section(
          "Files put back",
          plan.files.map((path) => h("p", { class: "text" }, path)),
        ),
      h(
        "div",
        { class: "actions" },
        button(verb, () => restore(plan), { class: "solid" }),
        extra,
      ),
      plan.preview.length ? groups(plan, showMore) : h("p", { class: "note" }, "No memory would change."),
      plan.others.length && section("Sessions and checkpoints", h("ul", { class: "preview" }, plan.others.map(other))),
      plan.left_alone.length &&
        section(
          "Changed again since, so left as they are",
          h(
            "ul",
            { class: "preview" },
            plan.left_alone.map(({ content }) => h("li", {}, line("kept", content))),
          ),
        ),
    ];
    return { title, body };
  }
  return panel.open({ id, load });
}

export function openCheckpoint({ id, name, created_at }) {
  async function remove() {
    await panel.close();
    report(`Deleted the checkpoint ${quoted(name)}.`, await change("delete_checkpoint", { checkpoint: id }));
  }
  const intro = [
    h("p", { class: "text lead", dir: "auto" }, name),
    h("p", { class: "note" }, `Going back to ${fullTime(created_at)} would do this. It can be undone.`),
  ];
  const extra = button("Delete checkpoint", remove, { class: "quiet danger last" });
  return open({ id, title: "Checkpoint", intro, verb: "Restore", done: `Restored ${quoted(name)}.`, extra });
}

export function openUndo(token) {
  const intro = h("p", { class: "note" }, "Undoing this one change would do the following. Later changes stay.");
  return open({ id: token, title: "Undo a change", intro, verb: "Undo this change", done: "Undone." });
}
