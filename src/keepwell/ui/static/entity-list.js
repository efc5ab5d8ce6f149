// Entities and their relations in words, for when a picture of them could not be read.

import { button, h } from "./dom.js";

const RELATIONS_SHOWN = 6;

export function entityRows(nodes, links, onChoose) {
  function row(node, place) {
    const phrases = [
      ...links.filter((link) => link.from === place).map((link) => `${link.type} ${nodes[link.to].name}`),
      ...links
        .filter((link) => link.to === place && link.from !== place)
        .map((link) => `${nodes[link.from].name} ${link.type} ${node.name}`),
    ];
    const rest = phrases.length - RELATIONS_SHOWN;
    const parts = [
      h(
        "span",
        { class: `type colour-${node.colour}` },
        h("strong", { class: "text", dir: "auto" }, node.name),
        (node.type || !node.id) && h("span", { class: "tag" }, node.type ?? "not stored"),
      ),
      phrases.length &&
        h(
          "span",
          { class: "meta" },
          phrases.slice(0, RELATIONS_SHOWN).map((phrase) => h("bdi", {}, phrase)),
          rest > 0 && `and ${rest} more`,
        ),
    ];
    return h(
      "li",
      {},
      button(parts, () => onChoose(node), { class: "row", "data-row": node.id ?? "" }),
    );
  }
  return h("ul", { class: "rows" }, nodes.map(row));
}
