// Memories by when they happened, under a chart whose bars each open their own period.

import { call, newestOnly } from "./api.js";
import { button, empty, fill, h, heading, keepingFocus } from "./dom.js";
import { complain } from "./feedback.js";
import { typeChips } from "./filters.js";
import { clockTime, count, isDay, longDay, utcOffset } from "./format.js";
import { memoryRow } from "./memory-row.js";
import { dayHeading, pagedList } from "./paged-list.js";
import * as panel from "./panel.js";
import { periodsBetween, periodsWithin } from "./timeline-periods.js";

const AHEAD = 5;
const EVENTS = { starts: "Starts", repeats: "Comes again", ends: "Ends", names: "Its text names this day" };

export function timelineView() {
  const chart = h("div", { class: "chart", tabindex: -1 });
  const trail = h("div", { class: "trail" });
  const types = typeChips(() => openPeriods(opened));
  // The periods that have been opened, each within the one before.
  let opened = [];
  const ahead = h("section", { class: "ahead", tabindex: -1 });
  let aheadLimit = AHEAD;
  const scope = () => ({ memory_type: types.value(), utc_offset: utcOffset() });

  const drawAhead = newestOnly(async () => {
    if (opened.length) return () => fill(ahead);
    const { items, has_more } = await call("upcoming", { limit: aheadLimit, memory_type: types.value() });
    function event(hit, place) {
      const when = h("strong", {}, EVENTS[hit.event], !isDay(hit.at) && ` at ${clockTime(hit.at)}`);
      const row = h("li", { class: `event ${hit.memory_type}` }, memoryRow(hit, { when }));
      return [dayHeading(hit.at, items[place - 1]?.at, longDay), row];
    }
    function showMore() {
      aheadLimit *= 5;
      return drawAhead();
    }
    const more = has_more && button("Show more of what is ahead", showMore, { class: "link" });
    const parts = [h("h3", {}, "Ahead"), h("ul", {}, items.map(event)), more, h("h3", {}, "So far")];
    return () => {
      keepingFocus(ahead, () => fill(ahead, items.length && parts));
      panel.sync();
    };
  }, complain);

  const list = pagedList({
    above: ahead,
    fetchPage(cursor) {
      const period = opened.at(-1);
      const range = period && { start: period.start / 1000, end: [period.end / 1000, 0, ""] };
      return call("timeline", { ...range, ...(cursor && { end: cursor }), ...scope() });
    },
    draw: (hit, previous) => [
      dayHeading(hit.occurred_at, previous?.occurred_at, longDay),
      h("li", { class: `event ${hit.memory_type}` }, memoryRow(hit, { showTime: clockTime })),
    ],
    whenEmpty: () => empty("Nothing here yet", "Memories appear here by when they happened."),
  });

  function openPeriods(periods) {
    opened = periods;
    const steps = [{ label: "All time" }, ...opened].map(({ label }, depth) => {
      if (depth === opened.length) return h("strong", {}, label);
      return [button(label, () => openPeriods(opened.slice(0, depth)), { class: "link" }), h("span", {}, "›")];
    });
    fill(trail, opened.length && steps);
    return Promise.all([list.restart(), drawAhead(), drawChart()]);
  }

  function bar(period, total, most) {
    const column = h("i");
    column.style.height = `${(100 * total) / most}%`;
    const title = `${period.label}: ${count(total)}`;
    const isOpen = period.level === 0 && opened.at(-1)?.label === period.label;
    const wider = opened.filter((each) => each.level > period.level);
    const attributes = { title, "aria-label": title, "aria-pressed": String(isOpen), "data-focus": period.label };
    return button(column, () => openPeriods(isOpen ? wider : [...wider, period]), {
      ...attributes,
      disabled: !total,
      tabindex: -1,
    });
  }

  function onkeydown(event) {
    const bars = [...chart.querySelectorAll("button:enabled")];
    bars[bars.indexOf(event.target) + { ArrowLeft: -1, ArrowRight: 1 }[event.key]]?.focus();
  }

  async function chartPeriods() {
    // A day has no parts, so it is shown among its neighbours.
    const divided = opened.findLast((period) => period.level > 0);
    if (divided) return periodsWithin(divided);
    const { span } = await call("time_span", scope());
    return span.length ? periodsBetween(...span.map((seconds) => new Date(seconds * 1000))) : [];
  }

  const drawChart = newestOnly(async () => {
    const periods = await chartPeriods();
    if (!periods.length) return () => fill(chart);
    const edges = [...periods.map((period) => period.start), periods.at(-1).end].map((edge) => edge / 1000);
    const { counts } = await call("memories_by_period", { edges, ...scope() });
    return () => {
      const bars = periods.map((period, place) => bar(period, counts[place], Math.max(...counts, 1)));
      bars.findLast((each) => !each.disabled)?.setAttribute("tabindex", 0);
      const ticks = [0, periods.length >> 1, -1].map((place) => h("span", {}, periods.at(place).label));
      const toolbar = h("div", { class: "bars", role: "toolbar", "aria-label": "Open a period", onkeydown }, bars);
      keepingFocus(chart, () => fill(chart, toolbar, h("div", { class: "ticks" }, ticks)));
    };
  }, complain);

  const controls = h(
    "div",
    { class: "controls" },
    heading("Timeline", trail),
    chart,
    h("div", { class: "bar" }, types.element),
  );
  return {
    elements: [controls, list.element],
    refresh: () => Promise.all([list.refresh(), drawAhead()]).then(drawChart),
    onSummary: types.update,
  };
}
