// An entity's observations and relations, each of which can be removed or added to.

import { call, change } from "./api.js";
import { button, form, h, iconButton, section } from "./dom.js";
import { report } from "./feedback.js";
import { quoted } from "./format.js";
import { draft, forget } from "./typed.js";

/** `show` opens another entity by its id. */
export async function entityFacts({ id, namespace }, show) {
  const { name, entityType, observations, relations } = await call("entity_links", { id, namespace });

  async function apply(verb, text, operation, given) {
    report(`${verb} ${quoted(text)}.`, await change(operation, { ...given, namespace }));
  }

  function observation(text) {
    const remove = () =>
      apply("Removed", text, "delete_observations", { deletions: [{ entityName: name, observations: [text] }] });
    return h(
      "li",
      {},
      h("span", { class: "text", dir: "auto" }, text),
      iconButton("close", "Remove observation", remove),
    );
  }

  function relation({ id: otherId, ...edge }) {
    const isOutgoing = edge.from === name;
    const otherName = isOutgoing ? edge.to : edge.from;
    const other = otherId ? button(otherName, () => show(otherId), { class: "link" }) : otherName;
    const verb = h("span", { class: "verb" }, isOutgoing ? `${edge.relationType} ` : ` ${edge.relationType} ${name}`);
    const remove = () =>
      apply("Removed", `${edge.from} ${edge.relationType} ${edge.to}`, "delete_relations", { relations: [edge] });
    return h(
      "li",
      {},
      h("span", {}, isOutgoing ? [verb, other] : [other, verb]),
      iconButton("close", "Remove relation", remove),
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

  return [
    h("p", { class: "entity-name" }, h("bdi", {}, name), entityType && h("span", { class: "tag" }, entityType)),
    section(
      "Observations",
      h("ul", { class: "facts" }, observations.map(observation)),
      adder(["New observation"], (text) => ({ observations: [text] })),
    ),
    section(
      "Relations",
      h("ul", { class: "facts" }, relations.map(relation)),
      adder(["Relation", "Other entity"], (type, target) => ({ relations: [{ type, target }] })),
    ),
  ];
}
