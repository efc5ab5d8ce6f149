// Messages, questions and undo.

import { change, shared } from "./api.js";
import { button, fill, form, h, iconButton } from "./dom.js";
import { count, quoted } from "./format.js";
import { hasEdits } from "./typed.js";
import { inPageWords } from "./wording.js";

const NOTHING_TO_UNDO = "undo-0-0";
const SHOWN_MS = 20_000;
const toasts = document.getElementById("toasts");
// What the message that is shown offers to undo. It goes when the message does.
let offered = null;
let timer;

function show(kind, message, { action, links = [], stays = true } = {}) {
  dismiss();
  const text = h("div", {}, h("span", {}, message), links.length && h("ul", {}, links));
  fill(toasts, h("div", { class: `toast ${kind}` }, text, action, iconButton("close", "Dismiss", dismiss)));
  if (!stays) timer = setTimeout(dismiss, SHOWN_MS);
}

export function dismiss() {
  clearTimeout(timer);
  offered = null;
  fill(toasts);
}

export const complain = (error) => show("failed", error.message);

/**
 * Say what `change` did, and offer to undo it if its result allows.
 * `links` are memories, each with its `id` and `content`, that the message leads to.
 */
export function report(message, result = {}, links = []) {
  const { undo: token, namespace, shownIn = shared.namespace } = result;
  const isHere = shownIn === shared.namespace;
  const mayUndo = isHere && token && token !== NOTHING_TO_UNDO;
  const notice = inPageWords(result.notice);
  const link = ({ id, content }) =>
    h(
      "li",
      {},
      button(quoted(content), () => dispatchEvent(new CustomEvent("open-memory", { detail: { id, namespace } })), {
        class: "link",
      }),
    );
  show("done", [!isHere && "In the namespace that you left:", message, notice].filter(Boolean).join(" "), {
    action: mayUndo && button("Undo", undo),
    links: isHere ? links.map(link) : [],
    stays: Boolean(notice || links.length),
  });
  if (mayUndo) offered = { token, namespace, message };
}

export const offersUndo = () => Boolean(offered);

export async function undo() {
  if (!offered) return show("done", "Nothing here to undo. Changes lists every earlier write.", { stays: false });
  const { token, namespace, message } = offered;
  offered = null;
  const result = await change("restore_as_shown", { checkpoint: token, namespace });
  reportUndo({ ...result, undo: null }, `Undone: ${message}`);
}

/** Say `done` only if all of it was. */
export function reportUndo(result, done) {
  const { is_empty, left_alone } = result;
  const reason = `${count(left_alone.length)} changed again since, and stayed as ${left_alone.length > 1 ? "they are" : "it is"}:`;
  if (left_alone.length)
    report(`${is_empty ? "Nothing was taken back." : "Partly undone."} ${reason}`, result, left_alone);
  else report(is_empty ? "There was nothing to take back." : done, result);
}

/** Resolves to true if `action` was chosen. With no action it only informs. */
export function ask(title, body, action, style = "danger solid") {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), body);
  const cancel = button(action ? "Cancel" : "Close", () => dialog.close(), { autofocus: true });
  const accept = action && button(action, () => dialog.close("yes"), { class: style });
  dialog.append(h("div", { class: "actions" }, cancel, accept));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/** A small form in a dialog. It stays open, and says why, if `submit` fails. */
export function askFor(title, fields, action, submit) {
  async function send() {
    await submit();
    dialog.close();
  }
  const cancel = button("Cancel", () => dialog.close());
  const actions = h("div", { class: "actions" }, cancel, h("button", { class: "solid" }, action));
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && body.requestSubmit();
  const body = form({ onkeydown }, send, fields, actions);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", {}, title), body);
  document.body.append(dialog);
  dialog.showModal();
}

/** Resolves to true if `root` holds no edits, or they may be discarded. */
export const mayLeave = async (root) =>
  !hasEdits(root) || ask("Discard your edits?", h("p", {}, "They have not been saved."), "Discard");
