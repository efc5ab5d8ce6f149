// Calling Keepwell, and telling the page's parts when memory has changed.

import { inPageWords } from "./wording.js";

// An empty namespace means the one that `keepwell ui` was started in. `refresh` brings all that is shown up to date.
export const shared = { namespace: "", summary: undefined, refresh: async () => {} };

/** A memory that is dated by its day alone is stored at midnight in UTC. It is that day in every zone. */
const withBareDates = (name, value) =>
  name === "occurred_at" && typeof value === "string" && value.endsWith("T00:00:00Z") ? value.slice(0, 10) : value;

/** A failure has the `kind` of Keepwell's error, such as "Conflict" or "NotFound". */
export async function call(operation, given = {}) {
  const body = JSON.stringify({ ...given, namespace: given.namespace ?? shared.namespace });
  const response = await fetch(`api/${operation}`, { method: "POST", body }).catch(() => {
    throw new Error("Keepwell is not answering; run `keepwell ui` again and open the address that it prints.");
  });
  if (response.ok) return JSON.parse(await response.text(), withBareDates);
  if (response.headers.get("content-type") !== "application/json") throw new Error(await response.text());
  const { error, kind } = await response.json();
  throw Object.assign(new Error(inPageWords(error)), { name: "Refusal", kind });
}

/**
 * Write, and resolve once the page shows the outcome. `onWritten` runs before the redraw.
 * The result says which namespace was shown at the start.
 */
export async function change(operation, given = {}, onWritten = () => {}) {
  const shownIn = shared.namespace;
  try {
    const result = await call(operation, given);
    onWritten(result);
    await shared.refresh();
    return { ...result, shownIn, namespace: given.namespace ?? shownIn };
  } catch (error) {
    if (isStale(error)) await shared.refresh();
    throw error;
  }
}

/** Whether a call failed because someone else got in first. */
export const isStale = (error) => ["Conflict", "NotFound"].includes(error.kind);

/**
 * Wrap a load so that only one runs at a time, and only the newest is shown. Fast typing then never queues up work.
 * `load` returns a function that shows what it got.
 */
export function newestOnly(load, showError) {
  let running = null;
  let wanted = null;
  async function drain() {
    while (wanted) {
      const given = wanted;
      wanted = null;
      const show = await load(...given).catch((error) => () => showError(error));
      if (!wanted) show();
    }
  }
  return (...given) => {
    wanted = given;
    return (running ??= drain().finally(() => (running = null)));
  };
}
