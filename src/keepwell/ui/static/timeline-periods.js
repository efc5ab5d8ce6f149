// The periods that the timeline's bars stand for. All are in the viewer's own calendar, as the list's dates are.

const MOST_BARS = 72;

function localDate(year, month = 0, day = 1) {
  const date = new Date(2000, 0, 1);
  date.setFullYear(year, month, day);
  return date;
}

const years = (size) => ({
  start: (date, step) => localDate((Math.floor(date.getFullYear() / size) + step) * size),
  label: (date) => `${date.getFullYear()}${size > 1 ? `–${date.getFullYear() + size - 1}` : ""}`,
  fewest: 1,
});

// Finest first. `start` gives the start of the period that is `step` after the one which holds `date`.
const SCALES = [
  {
    start: (date, step) => localDate(date.getFullYear(), date.getMonth(), date.getDate() + step),
    label: (date) => date.toLocaleDateString(undefined, { dateStyle: "medium" }),
    fewest: 14,
  },
  {
    start: (date, step) => localDate(date.getFullYear(), date.getMonth() + step),
    label: (date) => date.toLocaleDateString(undefined, { month: "short", year: "numeric" }),
    fewest: 12,
  },
  years(1),
  years(10),
  years(200),
];

function periods(level, first, last) {
  const { start, label } = SCALES[level];
  const found = [];
  for (let step = 0; start(first, step) <= last; step++) {
    found.push({ level, start: start(first, step), end: start(first, step + 1), label: label(start(first, step)) });
  }
  return found;
}

/** The finest periods that cover both moments in one chart. */
export function periodsBetween(first, last) {
  const level = SCALES.findIndex((scale) => scale.start(first, MOST_BARS) > last);
  const { start, fewest } = SCALES[level];
  return periods(level, new Date(Math.min(first, start(last, 1 - fewest))), last);
}

/** A year's months, or a month's days. */
export const periodsWithin = ({ level, start, end }) => periods(level - 1, start, end - 1);
