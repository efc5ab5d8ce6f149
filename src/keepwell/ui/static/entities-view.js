// The entities, as a graph or, where that could not be read, as a list.

import { call, newestOnly } from "./api.js";
import { button, empty, fill, h, heading, searchBox } from "./dom.js";
import { entityRows } from "./entity-list.js";
import { count } from "./format.js";
import { graphCanvas } from "./graph-canvas.js";
import { openMemory } from "./memory-panel.js";
import * as panel from "./panel.js";

const COLOURS = 6;
const NARROW = 640;

export function entitiesView() {
  const { input, box } = searchBox("Find an entity by name or type", () => load());
  const note = h("p", { class: "note", role: "status" });
  const legend = h("div", { class: "legend" });
  const message = h("div", { class: "overlay" });
  const graph = graphCanvas(choose);
  const stage = h("div", { class: "stage" }, graph.elements, legend, message);
  const list = h("div", { class: "scroller" });
  const holder = h("div", { class: "holder" }, stage);
  const shapes = ["Graph", "List"].map((shape) => button(shape, () => chooseShape(shape), { class: "chip" }));
  let drawn;
  let chosenShape;

  function chooseShape(shape) {
    chosenShape = shape;
    drawn = null;
    return load();
  }

  function isReadable() {
    const unlabelled = graph.unlabelled();
    // With room to spare, pointing at an entity or zooming in names its relations.
    return !unlabelled.nodes && (!unlabelled.links || holder.clientWidth > NARROW);
  }

  function choose({ id, name }) {
    if (id) return openMemory(id);
    input.value = name;
    return load();
  }

  function show({ nodes, links, total }, matching) {
    const types = [...new Set(nodes.map((node) => node.type?.toLowerCase()).filter(Boolean))].slice(0, COLOURS);
    const coloured = nodes.map((node) => ({ ...node, colour: types.indexOf(node.type?.toLowerCase()) + 1 }));
    // Only a graph that has been laid out can say whether its names fit.
    fill(holder, stage);
    graph.show(coloured, links);
    const shape = chosenShape ?? (isReadable() ? "Graph" : "List");
    for (const each of shapes) each.setAttribute("aria-pressed", each.textContent === shape);
    if (shape === "List" && nodes.length) fill(holder, fill(list, entityRows(coloured, links, choose)));
    fill(
      legend,
      types.map((type, place) => h("span", { class: `type colour-${place + 1}` }, type)),
    );
    const stored = nodes.filter((node) => node.id).length;
    const all = `${count(stored, "entity", "entities")} and ${count(links.length, "relation", "relations")}.`;
    const some = `Showing ${stored} of ${total.toLocaleString()} entities. Search for one by name to see its neighbours.`;
    fill(note, nodes.length && (total > stored ? some : all));
    const nothing = matching
      ? ["No such entity", "Try part of a name or a type."]
      : ["No entities yet", "People, places and projects that your assistant learns about appear here."];
    fill(message, !nodes.length && empty(...nothing));
    panel.sync();
  }

  const load = newestOnly(
    async () => {
      const matching = input.value.trim();
      const map = await call("entity_map", { matching });
      return () => {
        // A write that leaves the graph as it was should leave the view where it is too.
        const key = JSON.stringify([map, matching]);
        if (key !== drawn) show(map, matching);
        drawn = key;
      };
    },
    (error) => {
      drawn = null;
      show({ nodes: [], links: [], total: 0 });
      fill(message, empty("That did not work", error.message));
    },
  );

  const title = heading("Entities", h("div", { class: "chips", role: "group", "aria-label": "Show as" }, shapes));
  return { elements: [h("div", { class: "controls" }, title, box, note), holder], refresh: load };
}
