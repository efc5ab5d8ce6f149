// A list that loads its next page as its end comes into view.

import { newestOnly } from "./api.js";
import { button, empty, fill, h } from "./dom.js";
import { asDate } from "./format.js";
import * as panel from "./panel.js";

/**
 * `fetchPage(cursor)` resolves to `items` and `next`; `draw(item, previous, page)` gives an item's elements.
 * `onShown(page)` is told of each new start, and `whenEmpty()` gives what to show in place of no items.
 * `above` is an element that scrolls with the list.
 */
export function pagedList({ fetchPage, draw, whenEmpty, above, onShown = () => {} }) {
  const list = h("ul", { class: "rows" });
  const end = h("div", { class: "end" });
  const element = h("div", { class: "scroller" }, above, list, end);
  const watcher = new IntersectionObserver((seen) => seen.some((entry) => entry.isIntersecting) && more(), {
    root: element,
    rootMargin: "600px",
  });
  let pages = [];

  function elementsOf(page, earlier) {
    const before = (place) => (place ? page.items[place - 1] : earlier?.items.at(-1));
    return page.items.flatMap((item, place) => draw(item, before(place), page)).filter(Boolean);
  }

  function finish() {
    const hasMore = Boolean(pages.at(-1).next);
    fill(end, hasMore ? button("Show more", more) : !list.hasChildNodes() && whenEmpty());
    element.removeAttribute("aria-busy");
    watcher.disconnect();
    if (hasMore) watcher.observe(end);
    panel.sync();
  }

  const withKey = (key) => list.querySelector(`[data-focus="${CSS.escape(key)}"]`);
  const offsetOf = (item) => item.getBoundingClientRect().top - element.getBoundingClientRect().top;

  function replace(fresh, keepPlace) {
    const rows = () => [...list.querySelectorAll("[data-row]")];
    const focused = rows().indexOf(document.activeElement);
    const focusKey = list.contains(document.activeElement) && document.activeElement.dataset.focus;
    const top = keepPlace ? element.scrollTop : 0;
    // New items come in above, so the place is kept by what is in sight and not by the distance scrolled.
    const inSight = top ? [...list.querySelectorAll("[data-focus]")].filter((each) => offsetOf(each) >= 0) : [];
    const anchors = inSight.slice(0, 20).map((each) => [each.dataset.focus, offsetOf(each)]);
    pages = fresh;
    fill(
      list,
      pages.map((page, place) => elementsOf(page, pages[place - 1])),
    );
    element.scrollTop = top;
    const anchor = anchors.find(([key]) => withKey(key));
    if (anchor) element.scrollTop += offsetOf(withKey(anchor[0])) - anchor[1];
    const heir = (focusKey && withKey(focusKey)) || (focused >= 0 && (rows()[focused] ?? rows().at(-1)));
    if (heir) heir.focus({ preventScroll: true });
    onShown(pages[0]);
  }

  const load = newestOnly(
    async (how) => {
      if (how === "more") {
        const page = await fetchPage(pages.at(-1).next);
        return () => {
          list.append(...elementsOf(page, pages.at(-1)));
          pages.push(page);
          finish();
        };
      }
      const fresh = [await fetchPage()];
      while (how === "again" && fresh.length < pages.length && fresh.at(-1).next)
        fresh.push(await fetchPage(fresh.at(-1).next));
      return () => {
        replace(fresh, how === "again");
        finish();
      };
    },
    (error) => {
      replace([{ items: [] }], false);
      finish();
      fill(end, h("div", { role: "alert" }, empty("That did not work", error.message)));
    },
  );

  function start(how) {
    element.setAttribute("aria-busy", "true");
    return load(how);
  }

  function more() {
    if (pages.at(-1)?.next && !element.hasAttribute("aria-busy")) start("more");
  }

  return { element, restart: () => start("anew"), refresh: () => start("again") };
}

/** The heading of a day, if `moment` is on another than `previous`. */
export function dayHeading(moment, previous, label) {
  const day = (each) => asDate(each).toDateString();
  return (!previous || day(moment) !== day(previous)) && h("li", { class: "day" }, h("h2", {}, label(moment)));
}
