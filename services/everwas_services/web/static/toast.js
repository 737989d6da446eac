// Says how a change went, and offers to undo it.

import { changed } from "./state.js";
import { h, render } from "./vendor/preact.js";

const box = Object.assign(document.createElement("div"), { popover: "manual", role: "status" });
let timer;

/** Moves the toast into the topmost dialog, since all outside it ignores clicks and keys. */
export function raiseToast() {
  ([...document.querySelectorAll("dialog:modal")].at(-1) ?? document.body).append(box);
  box.togglePopover(box.hasChildNodes());
}

function show(content) {
  clearTimeout(timer);
  render(content, box);
  raiseToast();
}

/** `undo` is work to offer, and `open` the address of what the text is about. */
export function toast(text, { failed, undo, open } = {}) {
  const onClick = () => {
    show(null);
    act(undo, "Undone.");
  };
  box.className = `toast ${failed ? "failed" : ""}`;
  show([
    h("span", {}, text),
    undo && h("button", { type: "button", onClick }, "Undo"),
    open && h("a", { class: "button", href: open, onClick: () => show(null) }, "Open it"),
  ]);
  timer = setTimeout(show, failed || undo || open ? 15_000 : 5000, null);
}

/** Makes a change, and says how it went. */
export async function act(work, done, undo) {
  try {
    await work();
    toast(done, { undo });
  } catch (error) {
    toast(error.message, { failed: true });
  }
  changed();
}
