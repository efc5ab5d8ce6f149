// What surrounds a memory: the versions before and after it, and the conversation that it was said in.

import { changedFields, isRewritten, pieces } from "./difference.js";
import { button, h, section } from "./dom.js";
import { capitalised, dayOnly, time } from "./format.js";
import { writer } from "./marks.js";
import { bringBack } from "./memory-actions.js";

function revision(entry, memory, isAlone) {
  const { change, content, difference, replaces } = entry;
  const restore = button("Bring back this text", () => bringBack(memory, entry.revision), {
    class: "link",
    "aria-label": `Bring back this text, of revision ${entry.revision}`,
  });
  const isMarked = difference && !isRewritten(difference.text);
  const text = isMarked ? pieces(difference.text) : [content];
  const isBackdated = change === "created" && dayOnly(entry.occurred_at) !== dayOnly(entry.at);
  const verb = replaces ? "Replaced the version before" : capitalised(change);
  return h(
    "li",
    { class: entry.revision === memory.revision && "here" },
    h(
      "div",
      { class: "meta" },
      h("strong", {}, verb),
      time(entry.at),
      isBackdated && h("span", {}, `dated ${dayOnly(entry.occurred_at)}`),
      writer(entry),
    ),
    entry.shown && !isAlone && text.length && h("p", { class: "text", dir: "auto" }, text),
    difference && changedFields(difference),
    entry.can_return && restore,
  );
}

/** Newest first: its own revisions, then those of what it replaced. */
export function story(memory, { history, has_older }, showOlder) {
  const entries = [
    has_older && h("li", {}, button("Show older revisions", showOlder, { class: "link" })),
    ...history.map((entry) => revision(entry, memory, history.length === 1)),
  ];
  return section("History", h("ol", { class: "history" }, entries.reverse()));
}

export function conversation(memory, { before, after }, around, show, showMore) {
  if (!before.length && !after.length) return null;
  function message({ id, content, role, author, occurred_at }) {
    const parts = [
      h("span", { class: "meta" }, h("strong", {}, author ?? capitalised(role ?? "note")), time(occurred_at)),
      h("span", { class: "text clamped", dir: "auto" }, content),
    ];
    if (id === memory.id) return h("li", {}, h("div", { class: "message here", "aria-current": "true" }, parts));
    return h(
      "li",
      {},
      button(parts, () => show(id), { class: "message" }),
    );
  }
  const mayGoOn = Math.max(before.length, after.length) === around;
  return section(
    "Conversation",
    h("ol", { class: "conversation" }, [...before, memory, ...after].map(message)),
    mayGoOn && button("Show more of it", showMore, { class: "link" }),
  );
}
