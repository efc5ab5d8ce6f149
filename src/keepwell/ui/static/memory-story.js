// What surrounds a memory: the versions before and after it, and the conversation that it was said in.

import { changedFields, isRewritten, pieces } from "./difference.js";
import { button, h, section } from "./dom.js";
import { capitalised, dayOnly, time } from "./format.js";
import { bringBack } from "./memory-actions.js";

const writer = (name) => name && h("bdi", {}, `by ${name}`);

function revision(entry, memory, isAlone) {
  const { change, content, difference, replaces } = entry;
  const mayRestore = entry.revision !== memory.revision && entry.shown;
  const restore = button("Restore", () => bringBack(memory, entry.revision), {
    class: "link last",
    "aria-label": `Restore revision ${entry.revision}`,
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
      writer(entry.written_by),
      mayRestore && restore,
    ),
    entry.shown && !isAlone && text.length && h("p", { class: "text", dir: "auto" }, text),
    difference && changedFields(difference.fields),
  );
}

/** Newest first: what came after this memory, its own revisions, and what it seems to have made outdated. */
export function story(memory, { history, earlier, later, has_older }, show, showOlder) {
  const other = (verb) => (version) =>
    h(
      "li",
      { class: "other-version" },
      h(
        "div",
        { class: "meta" },
        h("strong", {}, verb),
        time(version.occurred_at),
        writer(version.written_by),
        button("Open", () => show(version.id), { class: "link last" }),
      ),
      h("p", { class: "text", dir: "auto" }, version.content),
    );
  const entries = [
    ...earlier.map(other("Earlier, and seems outdated")),
    has_older && h("li", {}, button("Show older revisions", showOlder, { class: "link" })),
    ...history.map((entry) => revision(entry, memory, history.length + earlier.length + later.length === 1)),
    ...later.map(other("Later")),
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
