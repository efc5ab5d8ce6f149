// Words, numbers and times as the page shows them.

import { h } from "./dom.js";

export const TYPES = { long_term: "Long-term", short_term: "Short-term", episodic: "Episodic", entity: "Entity" };
export const DAY = 86_400_000;

export const capitalised = (word) => word[0].toUpperCase() + word.slice(1);
export const count = (n, one = "memory", many = "memories") => `${n.toLocaleString()} ${n === 1 ? one : many}`;
export function shorten(text, length) {
  const letters = [...text.replace(/\s+/g, " ")];
  return letters.length > length
    ? `${letters
        .slice(0, length - 1)
        .join("")
        .trimEnd()}…`
    : letters.join("");
}

/** A memory's text, short enough to name it in a message. */
export const quoted = (text) => `“${shorten(text.replace(/\.$/, ""), 48)}”`;
export const typeBadge = (type) => h("span", { class: `type ${type}` }, TYPES[type]);
export const MASK = "[credential hidden]";

/** A moment is an ISO 8601 time, or a day alone, which is that day in the viewer's zone. */
export const isDay = (moment) => moment.length === 10;
export const asDate = (moment) => new Date(isDay(moment) ? `${moment}T00:00` : moment);
export const utcOffset = () => -60 * new Date().getTimezoneOffset();

function formatter(options) {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (moment) => format.format(asDate(moment));
}

const dayAndClock = formatter({ dateStyle: "medium", timeStyle: "short" });
const clock = formatter({ timeStyle: "short" });
export const dayOnly = formatter({ dateStyle: "medium" });
export const fullTime = (moment) => (isDay(moment) ? dayOnly(moment) : dayAndClock(moment));
export const clockTime = (moment) => (isDay(moment) ? "" : clock(moment));
export const longDay = formatter({ dateStyle: "full" });
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

function ago(moment) {
  if (isDay(moment)) return dayOnly(moment);
  const minutes = Math.floor((Date.now() - new Date(moment)) / 60_000);
  const days = Math.round((new Date().setHours(0, 0, 0, 0) - new Date(moment).setHours(0, 0, 0, 0)) / DAY);
  if (minutes < -1 || days > 6) return dayOnly(moment);
  if (minutes < 1) return "just now";
  if (minutes < 60) return relative.format(-minutes, "minute");
  return days ? relative.format(-days, "day") : relative.format(-Math.floor(minutes / 60), "hour");
}

export const time = (moment, show = ago) => h("time", { datetime: moment, title: fullTime(moment) }, show(moment));

/** A moment as the viewer's day and time, which date and time inputs show. */
export function localInput(moment) {
  if (!moment || isDay(moment)) return moment ?? "";
  const date = new Date(moment);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** The text, with the words that start with one of `terms` marked. */
export function marked(text, terms = []) {
  if (!terms.length) return text;
  return text.split(/([\p{L}\p{N}\p{M}]+)/u).map((part) => {
    const folded = part
      .normalize("NFD")
      .replace(/[\u0300-\u036f]/g, "")
      .toLowerCase();
    const fits = (term) => (term.length > 2 ? folded.startsWith(term) : folded === term);
    return terms.some(fits) ? h("mark", {}, part) : part;
  });
}

/** `text`, with the stretch in which it differs from `other` inside `tag`. */
export function differing(text, other, tag) {
  const [ours, theirs] = [text, other].map((each) => each.split(/(\s+)/));
  const most = Math.min(ours.length, theirs.length);
  let start = 0;
  let end = 0;
  while (start < most && ours[start] === theirs[start]) start++;
  while (end < most - start && ours.at(-1 - end) === theirs.at(-1 - end)) end++;
  const part = (from, to) => ours.slice(from, to).join("");
  const middle = part(start, ours.length - end);
  return [part(0, start), middle && h(tag, {}, middle), part(ours.length - end)];
}
