// The layout of every page that shows one case: its input, and a panel beside it.

import { fill, h } from "../dom.js";

export function createWorkspace(main, title) {
  const bar = h("div.bar");
  const body = h("div.body.scrolls", { tabindex: 0, role: "region", "aria-label": "Details" });
  const footer = h("footer");
  const panel = h("div.panel", body, footer);
  let stage = h("div.stage");
  fill(main, h("h1.unseen", title), h("div.workspace", bar, stage, panel));
  return {
    setBar: (...content) => fill(bar, content),
    setStage({ element }) {
      stage.replaceWith(element);
      stage = element;
    },
    /** Without a body, the panel is hidden. */
    setPanel(parts = {}) {
      panel.hidden = !parts.body;
      fill(body, parts.body).scrollTop = 0;
      fill(footer, parts.footer);
      if (parts.focus) parts.focus();
      else stage.focus();
    },
  };
}
