// Building elements. A string always becomes a text node, so nobody's text is ever markup.

/** `h("p.note", {title: "…"}, "text", child)`. The attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...rest);
}

/** Replace the children. Lists are flattened, and null and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(present));
  return element;
}

const present = (value) => value != null && value !== false;

export const keycap = (key) => h("kbd", { "aria-hidden": "true" }, key);

export const tag = (text, tone = "plain") => h(`span.tag.${tone}`, text);

export const section = (title, ...content) => h("section", h("h2", title), content);

export const notice = (tone, title, ...text) => h(`div.notice.${tone}`, h("strong", title), text);

export const problem = (error) => h("p.notice.bad", { role: "alert" }, error.message);

export const placeholder = (title, ...text) => h("div.placeholder", h("h2", title), text);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

/** A labelled drop-down list of [value, text] pairs. */
export function select(label, options, attributes) {
  const choices = options.map(([value, text]) =>
    h("option", { value, selected: value === attributes.value }, text),
  );
  return h("label.field", h("span", label), h("select", attributes, choices));
}

/** A button that opens the file dialog. */
export function filePicker(content, onFile) {
  const input = h("input", { type: "file", hidden: true });
  input.addEventListener("change", () => {
    if (input.files.length) onFile(input.files[0]);
    input.value = "";
  });
  const open = () => input.click();
  return { open, element: [h("button", { type: "button", onclick: open }, content), input] };
}

/** Gives out signals. Each is aborted by the next, or with `parent`. */
export function succession(parent) {
  let current;
  return () => {
    current?.abort();
    current = new AbortController();
    return parent ? AbortSignal.any([parent, current.signal]) : current.signal;
  };
}
