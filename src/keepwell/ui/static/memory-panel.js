// One memory: its text, its fields and its story, and what can be done to it.

import { call, change, shared } from "./api.js";
import { button, h, icon, section } from "./dom.js";
import { entityFacts } from "./entity-facts.js";
import { report } from "./feedback.js";
import { fullTime, quoted, time, typeBadge } from "./format.js";
import { bringBack, deleteMemory, eraseMemory, togglePin } from "./memory-actions.js";
import { openForm } from "./memory-form.js";
import { conversation, story } from "./memory-story.js";
import * as panel from "./panel.js";
import { fetchMemory } from "./saving.js";

export function openMemory(id, namespace = shared.namespace) {
  // How much of its history and of its conversation is shown.
  const reach = { revisions: 20, around: 3 };
  return panel.open({ id, load: () => describe(id, namespace, reach) });
}

export const newMemory = () => openForm({ namespace: shared.namespace }, openMemory);

export async function editMemory({ id, namespace = shared.namespace }) {
  const memory = await fetchMemory(id, namespace);
  await openForm(memory, (saved) => openMemory(saved, memory.namespace));
}

async function describe(id, namespace, reach) {
  const told = await call("memory_story", { id, namespace, ...reach });
  const memory = { namespace, ...told.memory, revision: told.revision };
  const show = (other) => openMemory(other, memory.namespace);
  const widen = (name) => {
    reach[name] *= 3;
    return panel.refresh();
  };
  const hasFacts = memory.memory_type === "entity" && !memory.deleted;
  const body = [
    standing(memory, told, show),
    hasFacts
      ? await entityFacts(memory, show)
      : h("p", { class: "text lead", dir: "auto", tabindex: memory.content.length > 600 && 0 }, memory.content),
    actions(memory),
    conversation(memory, told, reach.around, show, () => widen("around")),
    section("Details", details(told.memory)),
    story(memory, told, show, () => widen("revisions")),
  ];
  return { title: typeBadge(memory.memory_type), body };
}

function actions(memory) {
  const usual = [
    button([icon("edit"), "Edit"], () => editMemory(memory), { "data-key": "e" }),
    button([icon("pin"), memory.pinned ? "Unpin" : "Pin"], () => togglePin(memory), {
      "data-key": "p",
      "data-focus": "pin",
    }),
    button([icon("trash"), "Delete"], () => deleteMemory(memory), { "data-key": "Delete" }),
  ];
  return h(
    "div",
    { class: "actions" },
    memory.deleted ? button("Bring back", () => bringBack(memory, memory.revision), { class: "solid" }) : usual,
    button("Erase…", () => eraseMemory(memory), { class: "quiet danger last" }),
  );
}

/** Why the memory is not simply true, if it is not. */
function standing(memory, { history, heir, shown }, show) {
  const banner = (...parts) => h("p", { class: "banner" }, parts);
  const newer = heir && button(quoted(heir.content), () => show(heir.id), { class: "link" });

  async function confirm() {
    const given = { findings: [{ kind: "conflict", ids: [memory.id, heir.id], shown }], namespace: memory.namespace };
    report(`Replaced ${quoted(memory.content)}.`, await change("settle_as_shown", given));
  }

  if (memory.superseded_by) return banner("This memory was replaced", newer && [" by ", newer], ".");
  if (memory.deleted) return banner(`This memory was ${history.at(-1).change}.`);
  if (newer) return banner("This seems outdated by ", newer, ". ", button("Replace it with that", confirm));
  if (memory.passed) return banner("This was a plan or a passing state, and its time is over.");
  return memory.expires_at && new Date(memory.expires_at) <= Date.now() && banner("This memory has expired.");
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
