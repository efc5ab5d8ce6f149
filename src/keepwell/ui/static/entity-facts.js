// An entity's name, type and facts, each of which can be edited.

import { call, change } from "./api.js";
import { button, field, form, h, iconButton, section } from "./dom.js";
import { askFor, report } from "./feedback.js";
import { quoted } from "./format.js";
import { draft, forget } from "./typed.js";

// The labels of a fact's name, if it has one, and of its value.
const LABELS = {
  observation: [null, "Observation"],
  attribute: ["Name", "Value"],
  relation: ["Relation", "Other entity"],
};

const valueOf = (fact) => fact.value ?? Object.values(fact.attributes)[0];
const wording = (fact) => [fact.name, valueOf(fact)].filter(Boolean).join(" ");

function control(tag, value) {
  const element = h(tag, { dir: "auto", rows: tag === "textarea" && 4 });
  element.value = value ?? "";
  return element;
}

/** `show` opens another entity by its id. */
export function entityFacts({ id, namespace }, { name, entity_type, facts, incoming }, show) {
  // An edit starts from the stored text, with its credentials.
  const unmasked = async () => (await call("memory_story", { id, namespace, revisions: 1, reveal: true })).entity;

  async function rename() {
    const stored = (await unmasked()) ?? { name, entity_type };
    const was = { name: stored.name, entity_type: stored.entity_type };
    const [newName, newType] = [control("input", was.name), control("input", was.entity_type)];
    askFor("Edit the entity", [field("Name", newName), field("Type", newType)], "Save", async () => {
      const given = { id, namespace, was, name: newName.value.trim(), entity_type: newType.value.trim() };
      const result = await change("rename_entity", given);
      report(`Saved ${quoted(given.name)}.`, result);
      if (result.memory.id !== id) await show(result.memory.id);
    });
  }

  async function edit(shown) {
    const fact = (await unmasked())?.facts.find(({ key }) => key === shown.key);
    if (!fact) throw new Error("It was changed elsewhere just now. Open the entity again.");
    const [nameLabel, valueLabel] = LABELS[fact.field];
    const [newName, newValue] = [control("input", fact.name), control(nameLabel ? "input" : "textarea", valueOf(fact))];
    const fields = [nameLabel && field(nameLabel, newName), field(valueLabel, newValue)];
    askFor(`Edit the ${fact.field}`, fields, "Save", async () => {
      if (!newValue.value.trim()) throw new Error(`“${valueLabel}” is empty.`);
      const given = { id, namespace, key: fact.key, name: newName.value.trim(), value: newValue.value.trim() };
      report(`Saved the ${fact.field}.`, await change("edit_fact", given));
    });
  }

  async function remove(owner, key, text) {
    report(`Removed ${quoted(text)}.`, await change("edit_fact", { id: owner, namespace, key }));
  }

  const entity = (otherId, label) => (otherId ? button(label, () => show(otherId), { class: "link" }) : label);
  const verb = (text) => h("span", { class: "verb" }, text);

  function line(fact) {
    const value = fact.field === "relation" ? entity(fact.id, fact.value) : valueOf(fact);
    return h(
      "li",
      {},
      h("span", { class: "text", dir: "auto" }, fact.name && verb(`${fact.name} `), value),
      iconButton("edit", `Edit ${fact.field}`, () => edit(fact)),
      iconButton("close", `Remove ${fact.field}`, () => remove(id, fact.key, wording(fact))),
    );
  }

  function lineTo(relation) {
    const rest = ` ${relation.name} ${name}`;
    return h(
      "li",
      {},
      h("span", { class: "text" }, entity(relation.id, relation.source), verb(rest)),
      iconButton("close", "Remove relation", () => remove(relation.id, relation.key, relation.source + rest)),
    );
  }

  function adder(labels, toArguments) {
    const inputs = labels.map((label) => draft(h("input", { placeholder: label, "aria-label": label }), [id, label]));
    async function add() {
      const texts = inputs.map((input) => input.value.trim());
      if (texts.includes("")) throw new Error(`“${labels[texts.indexOf("")]}” is empty.`);
      const given = { id, namespace, ...toArguments(...texts) };
      report(`Added ${quoted(texts.join(" "))}.`, await change("add_to_entity", given, () => inputs.forEach(forget)));
    }
    return form({ class: "inline" }, add, inputs, h("button", {}, "Add"));
  }

  const linesOf = (kind) => facts.filter((fact) => fact.field === kind).map(line);
  return [
    h(
      "p",
      { class: "entity-name" },
      h("bdi", {}, name),
      entity_type && h("span", { class: "tag" }, entity_type),
      iconButton("edit", "Edit name and type", rename),
    ),
    linesOf("attribute").length && section("Attributes", h("ul", { class: "facts" }, linesOf("attribute"))),
    section(
      "Observations",
      h("ul", { class: "facts" }, linesOf("observation")),
      adder(["New observation"], (text) => ({ observations: [text] })),
    ),
    section(
      "Relations",
      h("ul", { class: "facts" }, linesOf("relation"), incoming.map(lineTo)),
      adder(["Relation", "Other entity"], (type, target) => ({ relations: [{ type, target }] })),
    ),
  ];
}
