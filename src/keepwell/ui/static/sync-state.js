// Where this store syncs to, and what is wrong with that.

import { shared } from "./api.js";
import { h } from "./dom.js";
import { count, time } from "./format.js";

const MODES = { plain: "not encrypted", encrypted: "encrypted" };

function link(view, text) {
  const { namespace } = shared;
  return h("a", { href: `#${new URLSearchParams({ view, ...(namespace && { namespace }) })}` }, text);
}

/** One line, if something needs the user. */
export function syncWarning() {
  const { problems, conflicts } = shared.summary.sync;
  if (problems.length) return link("changes", "Sync has a problem");
  return conflicts && link("review", `Sync: ${count(conflicts, "conflict", "conflicts")}`);
}

function folder({ path, mode, is_paused }) {
  const state = [MODES[mode] ?? "not set up yet", is_paused && "paused"].filter(Boolean).join(", ");
  return h("p", { class: "note" }, "Syncs through ", h("code", {}, path), ` (${state}).`);
}

export function syncState() {
  if (!shared.summary) return null;
  const { folders, problems, conflicts, changed_at } = shared.summary.sync;
  return [
    folders.map(folder),
    changed_at && h("p", { class: "note" }, "Last change by a sync: ", time(changed_at), "."),
    problems.map((problem) => h("p", { class: "banner" }, problem)),
    conflicts &&
      h(
        "p",
        { class: "banner" },
        `${count(conflicts)} changed on two machines, in conflict. `,
        link("review", "Settle it"),
      ),
  ];
}
