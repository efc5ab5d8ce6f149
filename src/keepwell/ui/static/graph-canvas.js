// Drawing entities and their relations, with panning and zooming.

import { fill, h, iconButton, svg } from "./dom.js";
import { shorten } from "./format.js";
import { layOut } from "./graph-layout.js";

const MARGIN = 56;
const LABEL_CHARS = 24;
const LEGEND_ROOM = 40;
const PIXELS_PER_CHAR = 6.4;
const MOST_LABELLED_LINKS = 40;
const LINE_PIXELS = 16;
const HALO = 5;

const short = (text) => shorten(text, LABEL_CHARS);
const radiusOf = (node) => Math.min(6 + 2.2 * Math.log2(1 + node.degree), 15);
const set = (element, attributes) => Object.entries(attributes).forEach((pair) => element.setAttribute(...pair));

export function graphCanvas(onChoose) {
  const tip = svg(
    "marker",
    {
      id: "tip",
      viewBox: "0 0 8 8",
      refX: 7,
      refY: 4,
      markerWidth: 7,
      markerHeight: 7,
      markerUnits: "userSpaceOnUse",
      orient: "auto",
    },
    svg("path", { d: "M0 0 8 4 0 8z" }),
  );
  const scene = svg("g");
  const canvas = svg(
    "svg",
    {
      class: "graph",
      role: "group",
      "aria-label": "Entity graph",
      onpointermove,
      onclick,
      onpointerleave: () => spotlight(null),
    },
    svg("defs", {}, tip),
    scene,
  );
  canvas.addEventListener("wheel", onwheel, { passive: false });
  let nodes = [];
  let links = [];
  let camera = { x: 0, y: 0, scale: 1 };
  let pointer = null;

  // Only positions are scaled, so that text and dots keep their size at any zoom.
  function place() {
    const at = ({ point }) => [camera.x + point.x * camera.scale, camera.y + point.y * camera.scale];
    const named = [];
    for (const node of nodes) {
      const [x, y] = at(node);
      node.at = [x, y];
      set(node.element, { transform: `translate(${x} ${y})` });
      // Where names would overlap, the better connected node keeps its own.
      const name = { x, y: y + radiusOf(node), reach: (short(node.name).length * PIXELS_PER_CHAR) / 2 + 4 };
      const overlaps = (other) =>
        Math.abs(other.x - x) < other.reach + name.reach && Math.abs(other.y - name.y) < LINE_PIXELS;
      if (!node.element.classList.toggle("crowded", named.some(overlaps))) named.push(name);
    }
    for (const { from, to, line, label, element } of links) {
      const [[x1, y1], [x2, y2]] = [at(from), at(to)];
      const length = Math.hypot(x2 - x1, y2 - y1) || 1;
      const share = 1 - (radiusOf(to) + 4) / length;
      set(line, { x1, y1, x2: x1 + (x2 - x1) * share, y2: y1 + (y2 - y1) * share });
      const angle = (Math.atan((y2 - y1) / (x2 - x1 || 1e-6)) * 180) / Math.PI;
      // A steep line passes through its upper node's name, so its label sits lower and needs more room.
      const drop = Math.abs(angle) > 40 ? 11 / Math.abs(y2 - y1) : 0;
      const along = 0.5 + drop * Math.sign(y2 - y1);
      set(label, { transform: `translate(${x1 + (x2 - x1) * along} ${y1 + (y2 - y1) * along}) rotate(${angle})` });
      const isShort = length < label.textContent.length * PIXELS_PER_CHAR + (drop ? 56 : 32);
      element.classList.toggle("crowded", isShort || links.length > MOST_LABELLED_LINKS * camera.scale ** 2);
    }
  }

  function fit() {
    const { width, height } = canvas.getBoundingClientRect();
    if (!nodes.length || !width) return;
    const [xs, ys] = ["x", "y"].map((axis) => nodes.map((node) => node.point[axis]));
    const span = (values) => Math.max(...values) - Math.min(...values) || 1;
    const middle = (values) => (Math.max(...values) + Math.min(...values)) / 2;
    const scale = Math.max(
      Math.min((width - 2 * MARGIN) / span(xs), (height - 2 * MARGIN - LEGEND_ROOM) / span(ys), 1.4),
      0.05,
    );
    camera = { x: width / 2 - middle(xs) * scale, y: (height - LEGEND_ROOM) / 2 - middle(ys) * scale, scale };
    place();
  }

  function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
    const by = Math.min(Math.max(camera.scale * factor, 0.05), 5) / camera.scale;
    camera = { x: x + (camera.x - x) * by, y: y + (camera.y - y) * by, scale: camera.scale * by };
    place();
  }

  function onwheel(event) {
    event.preventDefault();
    const { left, top } = canvas.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
  }

  /** A dot can lie under another entity's name or halo, so the nearest dot wins over what is drawn on top. */
  function nodeAt({ clientX, clientY, target }) {
    const { left, top } = canvas.getBoundingClientRect();
    const distance = ({ at }) => Math.hypot(left + at[0] - clientX, top + at[1] - clientY);
    const near = nodes.filter((node) => node.at && distance(node) <= radiusOf(node) + HALO);
    return near.sort((a, b) => distance(a) - distance(b))[0] ?? nodes.find((node) => node.element.contains(target));
  }

  function onclick(event) {
    // The first click of two opens the panel, which moves the dots.
    const node = event.detail < 2 && nodeAt(event);
    if (node) onChoose(node);
  }

  function onpointermove(event) {
    const { buttons, clientX, clientY, pointerId } = event;
    if (!buttons) spotlight(nodeAt(event));
    if (buttons && pointer?.pointerId === pointerId) {
      camera.x += clientX - pointer.clientX;
      camera.y += clientY - pointer.clientY;
      place();
    }
    pointer = buttons ? { clientX, clientY, pointerId } : null;
  }

  function spotlight(node) {
    const near = new Set([node]);
    for (const { from, to, element } of links) {
      if (element.classList.toggle("near", from === node || to === node)) near.add(from).add(to);
    }
    for (const each of nodes) each.element.classList.toggle("near", near.has(each));
    canvas.classList.toggle("spotlit", Boolean(node));
  }

  function drawNode(node) {
    const classes = ["node", `colour-${node.colour}`, !node.id && "unstored", node.matches && "match"];
    const [on, off] = [() => spotlight(node), () => spotlight(null)];
    const description = [node.name, node.id ? node.type : "not stored"].filter(Boolean).join(", ");
    const attributes = {
      class: classes.filter(Boolean).join(" "),
      role: "button",
      tabindex: 0,
      "aria-label": description,
      "data-row": node.id ?? "",
      onkeydown: (event) => ["Enter", " "].includes(event.key) && onChoose(node),
      onfocus: on,
      onblur: off,
    };
    const radius = radiusOf(node);
    return svg(
      "g",
      attributes,
      svg("circle", { class: "halo", r: radius + HALO }),
      svg("circle", { r: radius }),
      svg("text", { y: radius + 17 }, short(node.name)),
    );
  }

  function drawLinks(relations) {
    // Several relations between one pair share a line, and its label lists them.
    const byPair = new Map();
    for (const { from, to, type } of relations.filter((each) => each.from !== each.to)) {
      const key = `${from} ${to}`;
      byPair.set(key, { from, to, types: [...(byPair.get(key)?.types ?? []), type] });
    }
    return [...byPair.values()].map(({ from, to, types }) => {
      const line = svg("line", { "marker-end": "url(#tip)" });
      const label = svg("text", { y: from > to && byPair.has(`${to} ${from}`) ? 13 : -5 }, short(types.join(", ")));
      return {
        from: nodes[from],
        to: nodes[to],
        line,
        label,
        element: svg("g", { class: "edge", "aria-hidden": "true" }, line, label),
      };
    });
  }

  function show(given, relations) {
    const points = layOut(given.length, relations, canvas.clientWidth / canvas.clientHeight || 1);
    nodes = given.map((node, rank) => ({ ...node, point: points[rank] }));
    for (const node of nodes) node.element = drawNode(node);
    links = drawLinks(relations);
    fill(
      scene,
      [...links, ...nodes].map((each) => each.element),
    );
    spotlight(null);
    fit();
  }

  new ResizeObserver(fit).observe(canvas);
  const tools = h(
    "div",
    { class: "zoom" },
    iconButton("plus", "Zoom in", () => zoom(1.3), { "data-repeats": true }),
    iconButton("minus", "Zoom out", () => zoom(1 / 1.3), { "data-repeats": true }),
    iconButton("fit", "Fit to the window", fit),
  );
  const unlabelled = (items) => items.filter(({ element }) => element.classList.contains("crowded")).length;
  return {
    elements: [canvas, tools],
    show,
    unlabelled: () => ({ nodes: unlabelled(nodes), links: unlabelled(links) }),
  };
}
