// Saving edits without overwriting anyone else's. Where both cannot be kept, the person chooses.

import { call, change, isStale } from "./api.js";
import { report } from "./feedback.js";
import { quoted } from "./format.js";
import { editableFields, isEmpty } from "./memory-fields.js";

const LISTS = ["tags", "cues"];
const isSame = (a, b) => (isEmpty(a) && isEmpty(b)) || JSON.stringify(a) === JSON.stringify(b);
const filled = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => !isEmpty(value)));
const without = (values, names) => Object.fromEntries(Object.entries(values).filter(([name]) => !names.includes(name)));
const asUpdate = (edits) => ({ ...filled(edits), clear: Object.keys(edits).filter((name) => isEmpty(edits[name])) });

/** A memory as it is now, with the `revision` that an edit of it starts from. */
export async function fetchMemory(id, namespace) {
  const { memory, history } = await call("get_memory", { id, namespace });
  return { namespace, ...memory, revision: history.at(-1).revision };
}

function done(message, content, result, { expires_at } = {}) {
  const hasExpired = expires_at && new Date(expires_at) <= Date.now();
  const warning = hasExpired ? " It has expired already, so it is listed only under Filters, with “Expired too”." : "";
  const { similar = [] } = result;
  report(
    `${message} ${quoted(content)}.${warning}${similar.length ? " It is like:" : ""}`,
    result,
    similar.slice(0, 3),
  );
  return { id: result.id ?? result.memory.id };
}

/**
 * Save `edits` to `base`, the memory as it was when they were begun; a new one has no id.
 * Resolves to the saved memory's `id`, or else to a `question`, with `choices` that resolve in the same way.
 */
export const save = (base, edits) => (base.id ? update(base, edits) : add(base.namespace, edits));

async function add(namespace, values) {
  const { content, ...fields } = filled(values);
  const result = await change("add_memory", { content, fields, namespace });
  if (result.created) return done("Saved", content, result, fields);
  return addToEarlier(await fetchMemory(result.id, namespace), fields);
}

async function addToEarlier(earlier, fields) {
  const edits = { ...fields };
  for (const name of LISTS) edits[name] = [...new Set([...earlier[name], ...(fields[name] ?? [])])];
  const news = Object.keys(edits).filter((name) => !isSame(edits[name], earlier[name]));
  const clashes = news.filter((name) => !LISTS.includes(name) && !isEmpty(earlier[name]));
  if (!news.length) return done("That was stored already:", earlier.content, { id: earlier.id });
  if (!clashes.length) return update(earlier, edits, "That was stored already, so your details were added to");
  return {
    question: "That text is stored already, with other details.",
    versions: { theirs: earlier, mine: edits, names: clashes, label: "Stored" },
    choices: keepEither(earlier, edits, clashes, "Keep what is stored"),
  };
}

async function update(base, edits, message = "Saved") {
  const { id, namespace, revision } = base;
  if (!Object.keys(edits).length) return { id };
  try {
    const result = await change("update_memory", { ...asUpdate(edits), id, namespace, if_revision: revision });
    return done(message, result.memory.content, result, edits);
  } catch (error) {
    return reconcile(base, edits, error);
  }
}

async function bringBack(deleted, edits) {
  const { id, namespace, revision } = deleted;
  const { content, ...fields } = asUpdate(edits);
  try {
    const result = await change("bring_back", { id, namespace, revision, if_revision: revision, content, fields });
    return done("Brought back", result.memory.content, result, edits);
  } catch (error) {
    return reconcile(deleted, edits, error);
  }
}

function keepEither(theirs, edits, clashes, label) {
  const rest = without(edits, clashes);
  return { "Save mine": () => update(theirs, edits), [label]: () => update(theirs, rest) };
}

async function reconcile(base, edits, error) {
  if (!isStale(error)) throw error;
  const whole = Object.fromEntries(editableFields(base).map((name) => [name, base[name]]));
  const asNew = base.memory_type !== "entity" && { "Save as new": () => add(base.namespace, { ...whole, ...edits }) };
  const theirs = await fetchMemory(base.id, base.namespace).catch((failure) => {
    if (failure.kind !== "NotFound") throw failure;
  });
  if (!theirs)
    return { question: "This memory was erased elsewhere while you were editing it.", choices: { ...asNew } };
  if (theirs.revision === base.revision) throw error;
  if (theirs.deleted) {
    const heir = theirs.superseded_by && (await fetchMemory(theirs.superseded_by, base.namespace).catch(() => null));
    return {
      question: `This memory was ${heir ? "replaced" : "deleted"} elsewhere while you were editing it.`,
      versions: heir && { theirs: heir, mine: { ...base, ...edits }, names: ["content"], label: "Its replacement" },
      choices: { "Bring it back with my text": () => bringBack(theirs, edits), ...asNew },
    };
  }
  const isClash = (name) => !isSame(theirs[name], base[name]) && !isSame(theirs[name], edits[name]);
  const clashes = Object.keys(edits).filter(isClash);
  if (!clashes.length) return update(theirs, edits, "Saved, together with a change made elsewhere:");
  return {
    question: "This memory was changed elsewhere while you were editing it.",
    versions: { theirs, mine: edits, names: clashes, label: "Theirs" },
    choices: { ...keepEither(theirs, edits, clashes, "Keep theirs"), ...(clashes.includes("content") && asNew) },
  };
}
