// The frame: choosing a view and a namespace, and keeping both up to date.

import { call, newestOnly, shared } from "./api.js";
import { briefingView } from "./briefing-view.js";
import { changesView } from "./changes-view.js";
import { checkpointsView } from "./checkpoints-view.js";
import { fill, h, icon } from "./dom.js";
import { entitiesView } from "./entities-view.js";
import { complain, dismiss, mayLeave } from "./feedback.js";
import { capitalised } from "./format.js";
import { onkeydown, showShortcuts } from "./keyboard.js";
import { memoriesView } from "./memories-view.js";
import { openMemory } from "./memory-panel.js";
import * as panel from "./panel.js";
import { reviewView } from "./review-view.js";
import { sessionsView } from "./sessions-view.js";
import { syncWarning } from "./sync-state.js";
import { timelineView } from "./timeline-view.js";
import { hasDrafts, hasEdits } from "./typed.js";

const VIEWS = {
  briefing: briefingView,
  review: reviewView,
  memories: memoriesView,
  timeline: timelineView,
  entities: entitiesView,
  changes: changesView,
  checkpoints: checkpointsView,
  sessions: sessionsView,
};
const [main, nav, picker, store] = ["main", "views", "namespace", "store"].map((id) => document.getElementById(id));
let view;
let viewName;
let revision;

// The address holds the view and the namespace. Searches stay out of it, and so out of the browser's history.
const address = (name, namespace) => `#${new URLSearchParams({ view: name, ...(namespace && { namespace }) })}`;

function drawNav() {
  const { total, by_type, checkpoints } = shared.summary ?? {};
  const counts = { memories: total, entities: by_type?.entity, checkpoints };
  for (const link of nav.children) {
    const { name } = link.dataset;
    link.href = address(name, shared.namespace);
    link.ariaCurrent = name === viewName ? "page" : null;
    fill(link.lastChild, counts[name]?.toLocaleString());
  }
  picker.value = shared.summary?.namespace ?? shared.namespace;
}

const loadSummary = newestOnly(async () => {
  const { namespace } = shared;
  const summary = await call("summary");
  return () => {
    if (namespace !== shared.namespace) return;
    shared.summary = summary;
    fill(
      picker,
      summary.namespaces.map((name) => h("option", { value: name }, name)),
    );
    fill(store, summary.store.split(/[/\\]/).at(-1)).title = summary.store;
    fill(document.getElementById("sync"), syncWarning());
    drawNav();
    view.onSummary?.();
  };
}, complain);

async function refresh() {
  const asked = call("revision").then((answer) => (revision = answer.revision));
  // Each part says for itself if it cannot load.
  await Promise.allSettled([view.refresh(), panel.refresh(), asked]);
  // Last, and not waited for, because counting is the slowest part in a large store.
  loadSummary();
}

async function navigate() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  if (!(await mayLeave(main)) || !(await panel.close())) {
    history.replaceState(null, "", address(viewName, shared.namespace));
    return drawNav();
  }
  const namespace = wanted.get("namespace") ?? "";
  const isFirst = !view;
  if (namespace !== shared.namespace) {
    Object.assign(shared, { namespace, summary: undefined });
    dismiss();
  }
  viewName = Object.hasOwn(VIEWS, wanted.get("view")) ? wanted.get("view") : "briefing";
  view = VIEWS[viewName]();
  document.title = `${capitalised(viewName)} · Keepwell`;
  fill(main, view.elements);
  drawNav();
  if (document.activeElement !== picker) ((isFirst && main.querySelector("[type=search]")) || main).focus();
  main.dispatchEvent(new Event("navigated"));
  await refresh();
}

async function refreshIfWrittenTo() {
  if ((await call("revision")).revision !== revision) await refresh();
}

/** The first click may have put another button under the pointer. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button:not([data-repeats])")) return;
  event.preventDefault();
  event.stopPropagation();
}

fill(
  nav,
  Object.keys(VIEWS).map((name, place) =>
    h(
      "a",
      { title: capitalised(name), "data-name": name, "data-key": place + 1 },
      icon(name),
      h("span", {}, capitalised(name)),
      h("small"),
    ),
  ),
);
shared.refresh = refresh;
picker.addEventListener("change", () => (location.hash = address(viewName, picker.value)));
document.getElementById("help").addEventListener("click", showShortcuts);
addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("open-memory", ({ detail }) => openMemory(detail.id, detail.namespace));
addEventListener("hashchange", navigate);
addEventListener("focus", refreshIfWrittenTo);
addEventListener("keydown", onkeydown);
addEventListener("beforeunload", (event) => (hasEdits(document) || hasDrafts()) && event.preventDefault());
// Whatever fails without a place of its own to say so is said here.
addEventListener("unhandledrejection", (event) => complain(event.reason));
navigate();
