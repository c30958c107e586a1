// The part of the form that takes a label, findings or a value.
//
// Each gives {element, read, focus}. `read` returns the answer, or null while there is none, and
// `missing` then says what to do. Nothing is ever chosen for the reader.

import { h, keycap } from "../dom.js";
import { bind } from "../shortcuts.js";

const DIGITS = [..."123456789"];
const LONG_LIST = 12;

export const choice = (input, text, key, mark) =>
  h("label.choice", input, mark, h("span", text), key && keycap(key));

export const choices = (legend, ...content) => h("fieldset.choices", h("legend", legend), content);

export function bindDigits(inputs, help, signal) {
  const keys = DIGITS.slice(0, inputs.length);
  const shown = [keys.length > 1 ? `1–${keys.length}` : "1"];
  bind("Answer", [{ keys, shown, help, run: (position) => inputs[position].click() }], signal);
}

/** A long list gets a search box. Its one match can be chosen with Enter. */
function classList(legend, names, inputs, signal, last) {
  const labels = inputs.map((input, at) => choice(input, names[at], DIGITS[at]));
  if (names.length <= LONG_LIST) return choices(legend, labels, last);
  const search = h("input", { type: "search", "aria-label": "Find", placeholder: "Find ( / )" });
  const narrow = () =>
    labels.forEach((label, at) => {
      label.hidden = !names[at].toLowerCase().includes(search.value.trim().toLowerCase());
    });
  search.addEventListener("input", narrow);
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.stopPropagation();
    const first = inputs[labels.findIndex((label) => !label.hidden)];
    search.value = "";
    narrow();
    first?.focus();
    first?.click();
  });
  bind("Answer", [{ keys: ["/"], help: "Find in the list", run: () => search.focus() }], signal);
  return choices(legend, search, labels, last);
}

export function labelAnswer({ question: { classes }, start, signal }) {
  const inputs = classes.map((name) =>
    h("input", { type: "radio", name: "label", checked: name === start?.label }),
  );
  bindDigits(inputs, "Choose a label", signal);
  return {
    element: classList("What is your reading?", classes, inputs, signal),
    missing: "Choose a label first.",
    read() {
      const chosen = inputs.findIndex((input) => input.checked);
      return chosen < 0 ? null : { label: classes[chosen] };
    },
  };
}

export function findingsAnswer({ question: { classes }, start, signal }) {
  const box = (checked, onchange) => h("input", { type: "checkbox", checked, onchange });
  const none = box(start?.findings?.length === 0, () => {
    for (const input of inputs) input.checked = false;
  });
  const inputs = classes.map((name) =>
    box(start?.findings?.includes(name), () => (none.checked = false)),
  );
  bindDigits(inputs, "Tick or untick a finding", signal);
  bind("Answer", [{ keys: ["0"], help: "None of these", run: () => none.click() }], signal);
  const last = choice(none, "None of these", "0");
  return {
    element: classList("Which findings are present?", classes, inputs, signal, last),
    missing: "Tick the findings that are present, or “None of these”.",
    read() {
      const findings = classes.filter((_, at) => inputs[at].checked);
      return findings.length || none.checked ? { findings } : null;
    },
  };
}

export function valueAnswer({ start }) {
  const attributes = { inputmode: "decimal", autocomplete: "off", value: start?.value };
  const input = h("input.large", { ...attributes, "aria-label": "Value" });
  return {
    element: choices("What is your measurement?", input),
    missing: "Type a value first.",
    focus: () => input.focus(),
    read: () => (input.value.trim() ? { value: parseNumber(input.value) } : null),
  };
}

function parseNumber(typed) {
  const text = typed.trim().replace("−", "-");
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    throw new Error(`Write ${text.replace(",", "")} or ${text.replace(",", ".")}, with no comma.`);
  }
  const value = Number(text.replace(",", "."));
  if (!/^[\d.,e+-]+$/i.test(text) || !Number.isFinite(value)) {
    throw new Error("The value must be a number, such as 12.5, with no unit.");
  }
  return value;
}
