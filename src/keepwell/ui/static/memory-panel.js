// One memory: its text, its fields and its story, and what can be done to it.

import { call, change, shared } from "./api.js";
import { button, h, icon, section } from "./dom.js";
import { entityFacts } from "./entity-facts.js";
import { report } from "./feedback.js";
import { MASK, fullTime, quoted, time, typeBadge } from "./format.js";
import * as act from "./memory-actions.js";
import { openForm } from "./memory-form.js";
import { conversation, story } from "./memory-story.js";
import * as panel from "./panel.js";
import { fetchMemory } from "./saving.js";

const VERDICTS = {
  replaced_by: "Replaced by",
  will_be_replaced_by: "Will be replaced by",
  replaces: "Replaces",
  will_replace: "Will replace",
  also_true: "Also true",
};

export function openMemory(id, namespace) {
  const home = namespace ?? shared.namespace;
  // How much of its history and of its conversation is shown, and whether its credentials are.
  const reach = { revisions: 20, around: 3, reveal: false };
  return panel.open({ id, load: () => describe(id, home, reach) });
}

export const newMemory = () => openForm({ namespace: shared.namespace }, openMemory);

export async function editMemory({ id, namespace }) {
  const memory = await fetchMemory(id, namespace ?? shared.namespace);
  await openForm(memory, (saved) => openMemory(saved, memory.namespace));
}

async function describe(id, namespace, reach) {
  const told = await call("memory_story", { id, namespace, ...reach });
  const memory = { namespace, ...told.memory, revision: told.revision, shown: told.shown };
  const show = (other) => openMemory(other, memory.namespace);
  function redraw(changes) {
    Object.assign(reach, changes);
    return panel.refresh();
  }
  const toggleReveal = () => redraw({ reveal: !reach.reveal });
  const masked = () => button(MASK, toggleReveal, { class: "link masked", title: "Show it" });
  const text = memory.content.split(MASK).map((part, place) => [place && masked(), part]);
  const revealing = { class: "link", "data-focus": "reveal" };
  const verdicts = told.verdicts.map((other) => verdict(memory, other, show));
  const body = [
    banner(memory, told),
    told.entity
      ? entityFacts(memory, told.entity, show)
      : h("p", { class: "text lead", dir: "auto", tabindex: memory.content.length > 600 && 0 }, text),
    (reach.reveal || JSON.stringify(told).includes(MASK)) &&
      button(reach.reveal ? "Hide credentials" : "Show credentials", toggleReveal, revealing),
    actions(memory, told.is_global),
    verdicts.length && section("Standing", h("ul", { class: "verdicts" }, verdicts)),
    conversation(memory, told, reach.around, show, () => redraw({ around: 3 * reach.around })),
    story(memory, told, () => redraw({ revisions: 3 * reach.revisions })),
    section("Details", details(told.memory)),
  ];
  return { title: typeBadge(memory.memory_type), body };
}

function actions(memory, isGlobal) {
  const usual = [
    button([icon("edit"), "Edit"], () => editMemory(memory), { "data-key": "e" }),
    button([icon("pin"), memory.pinned ? "Unpin" : "Pin"], () => act.togglePin(memory), {
      "data-key": "p",
      "data-focus": "pin",
    }),
    !memory.passed && button([icon("end"), "End"], () => act.endMemory(memory), { title: "It is no longer so" }),
    button([icon("trash"), "Delete"], () => act.deleteMemory(memory), { "data-key": "Delete" }),
    button("Move…", () => act.moveMemories([memory], panel.close), { class: "quiet" }),
    isGlobal &&
      button(act.isForHooks(memory) ? "Unmark for hooks" : "Mark for hooks", () => act.toggleForHooks(memory), {
        class: "quiet",
        title: "Hooks tell a marked memory in every coding project",
        "data-focus": "hooks",
      }),
  ];
  return h(
    "div",
    { class: "actions" },
    memory.deleted ? button("Bring back", () => act.bringBack(memory, memory.revision), { class: "solid" }) : usual,
    button("Erase…", () => act.eraseMemory(memory), { class: "quiet danger last" }),
  );
}

/** Why the memory is not simply true, if it is not. */
function banner(memory, { history }) {
  const say = (text) => h("p", { class: "banner" }, text);
  if (memory.superseded_by) return say("This memory was replaced.");
  if (memory.deleted) return say(`This memory was ${history.at(-1).change}.`);
  if (memory.passed) return say(`This ended on ${fullTime(memory.ends_at)}, and is kept as history.`);
  return memory.expires_at && new Date(memory.expires_at) <= Date.now() && say("This memory has expired.");
}

function verdict({ namespace }, other, show) {
  async function takeBack() {
    const [id, second] = other.pair;
    const result = await change("take_back", { id, other: second, namespace });
    report("Taken back. The review may ask about the two again.", result);
  }
  const label = `Take back: ${VERDICTS[other.verdict].toLowerCase()} ${quoted(other.content)}`;
  const text = h("span", { class: "text clamped", dir: "auto" }, other.content);
  return h(
    "li",
    {},
    h(
      "div",
      { class: "meta" },
      h("strong", {}, VERDICTS[other.verdict]),
      other.from ? `on ${fullTime(other.from)}` : time(other.occurred_at),
      other.pair && button("Take back", takeBack, { class: "link last", "aria-label": label }),
    ),
    button(text, () => show(other.id), { class: "message" }),
  );
}

function details(memory) {
  const metadata = Object.entries(memory.metadata).map(([key, value]) => [
    key,
    typeof value === "string" ? value : JSON.stringify(value),
  ]);
  const tags = (items) => items.length && items.map((item) => h("span", { class: "tag" }, item));
  const rows = [
    ["Topic", memory.topic],
    ["Cues", tags(memory.cues)],
    ["Pinned", memory.pinned && "Every conversation is told"],
    ["Tags", tags(memory.tags)],
    ["Category", memory.category],
    ["Starts", memory.starts_at && time(memory.starts_at, fullTime)],
    ["Ends", memory.ends_at && time(memory.ends_at, fullTime)],
    ["Repeats", memory.repeats],
    ["Next", memory.next_at && time(memory.next_at, fullTime)],
    ["Happened", time(memory.occurred_at, fullTime)],
    ["Expires", memory.expires_at && time(memory.expires_at, fullTime)],
    ["Importance", [h("meter", { value: memory.importance, "aria-hidden": "true" }), String(memory.importance)]],
    ["Quality", memory.quality?.toString()],
    ["Written by", memory.written_by],
    ["Author", memory.author],
    ["Role", memory.role],
    ["Session", memory.session],
    ["Source", memory.source],
    ["Namespace", memory.namespace],
    ...metadata,
    ["Id", h("code", {}, memory.id)],
  ];
  return h(
    "dl",
    {},
    rows.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );
}
