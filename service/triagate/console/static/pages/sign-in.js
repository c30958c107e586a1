// Asking for a personal key.

import { session } from "../api.js";
import { fill, h, problem } from "../dom.js";

export function signInPage(error, onKey) {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const message = h("div", error && problem(error));

  function submit(event) {
    event.preventDefault();
    const key = input.value.trim();
    if (!/^[ -~]+$/.test(key)) {
      return fill(message, problem(new Error("That is not a key. Copy it again, whole.")));
    }
    session.begin(key);
    onKey();
  }

  return h(
    "main.sign-in",
    h(
      "form",
      { onsubmit: submit },
      h("h1.brand", h("img", { src: "/console/static/icon.svg", alt: "" }), "Triagate"),
      h("p.muted", "Sign in to read cases."),
      h("label.field", h("span", "Personal key"), input),
      message,
      h("button.primary", "Sign in"),
      h("p.hint", "Your reads are recorded under this key's name. It is kept only in this tab."),
    ),
  );
}
