// Sessions, each read as its digest.

import { call } from "./api.js";
import { button, empty, h, heading } from "./dom.js";
import { clockTime, count, longDay, time } from "./format.js";
import { openMemory } from "./memory-panel.js";
import { dayHeading, pagedList } from "./paged-list.js";

function row({ id, name, at, messages, content, is_digest }) {
  const meta = [
    time(at, clockTime),
    h("span", {}, count(messages, "message", "messages")),
    h("bdi", { class: "tag", title: name }, name),
  ];
  const parts = [
    h("span", { class: "meta" }, meta),
    content &&
      h("span", { class: is_digest ? "text" : "text clamped", dir: "auto" }, !is_digest && "Begins: ", content),
  ];
  if (!id) return h("div", { class: "row" }, parts);
  return button(parts, () => openMemory(id), { class: "row", "data-row": id, "data-focus": id });
}

export function sessionsView() {
  const list = pagedList({
    fetchPage: (start) => call("sessions", { start }),
    draw: (session, previous) => [dayHeading(session.at, previous?.at, longDay), h("li", {}, row(session))],
    whenEmpty: () =>
      empty("No sessions here", "Hooks keep a project's sessions in its own namespace. Choose that one."),
  });
  const intro = h("p", { class: "note" }, "What each session came to. Open one to read its messages.");
  return {
    elements: [h("div", { class: "controls" }, heading("Sessions"), intro), list.element],
    refresh: list.refresh,
  };
}
