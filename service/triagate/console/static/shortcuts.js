// Keyboard shortcuts, and the dialog that lists those now in force.

import { h } from "./dom.js";

const groups = new Set();
const inForce = () => [...groups].reverse().flat();
const shortcutFor = (key) => inForce().find(({ keys }) => keys.includes(key));

/**
 * Until `signal` aborts. A shortcut is {keys, run, help, shown, repeats}: `run` gets the key's
 * position in `keys`, and the event. Later groups come first.
 */
export function bind(title, shortcuts, signal) {
  if (signal.aborted) return;
  const group = shortcuts.filter(Boolean).map((shortcut) => ({ ...shortcut, title }));
  groups.add(group);
  signal.addEventListener("abort", () => groups.delete(group));
}

export function showShortcuts() {
  const row = ({ keys, shown = keys.map((key) => key.toUpperCase()), help }) => [
    h("dt", ...shown.map((key) => h("kbd", key))),
    h("dd", help),
  ];
  const reachable = inForce().filter((shortcut) => shortcut === shortcutFor(shortcut.keys[0]));
  const sections = Object.entries(Object.groupBy(reachable, ({ title }) => title));
  const list = ([title, shortcuts]) => h("section", h("h3", title), h("dl", shortcuts.map(row)));
  const dialog = h(
    "dialog",
    { "aria-label": "Keyboard shortcuts", onclose: () => dialog.remove() },
    h("header", h("h2", "Keyboard"), h("button", { onclick: () => dialog.close() }, "Close")),
    h("div.shortcuts", { tabindex: 0 }, sections.map(list)),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** Whether the focused control has its own use for this key. */
function belongsTo(target, { key, shiftKey }) {
  const moves = /^(Arrow|Page|Home|End)/.test(key);
  if (target.matches("select")) return true;
  if (target.matches("button, a, summary")) return key === "Enter" || key === " ";
  if (target.matches("[type=radio], [type=checkbox], [type=range]")) return moves || key === " ";
  if (target.matches("[inputmode=decimal]")) return /^[\d.,e-]$|^Arrow(Left|Right)/.test(key);
  if (target.matches("input, textarea")) return key !== "Enter" || shiftKey;
  return moves && target.matches(".scrolls");
}

addEventListener("keydown", (event) => {
  const { target } = event;
  const key = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
  const undo = key === "z" && !target.matches("input, textarea");
  const chord = (event.ctrlKey || event.metaKey || event.altKey) && !undo;
  if (chord && !event.getModifierState("AltGraph")) return;
  if (event.isComposing || document.querySelector("dialog[open]")) return;
  if (key === "Escape" && target.matches("input, textarea, select")) return target.blur();
  if (belongsTo(target, event)) return;
  const shortcut = shortcutFor(key);
  if (!shortcut) return;
  event.preventDefault();
  // A held Enter must not run through cases.
  if (shortcut.repeats || !event.repeat) shortcut.run(shortcut.keys.indexOf(key), event);
});
