// The large part of the page, which shows a case's input.

import { h } from "../dom.js";
import { withControls } from "./controls.js";
import { Viewer } from "./viewer.js";

const ROWS_IN_A_COLUMN = 15;

/** {element, viewer}. A table row has no viewer. */
export function createStage(input, signal) {
  const attributes = { tabindex: 0, role: "region", "aria-label": "Input" };
  if (input.row) return { element: h("div.stage.scrolls", attributes, rowTables(input.row)) };
  const viewer = new Viewer(input, signal);
  return { element: h("div.stage", attributes, withControls(viewer, signal)), viewer };
}

export const emptyStage = (...content) => ({ element: h("div.stage", content) });

function rowTables(row) {
  const half = row.length > ROWS_IN_A_COLUMN ? Math.ceil(row.length / 2) : row.length;
  const line = ([name, value]) => h("tr", h("th", { scope: "row" }, name), h("td.figure", value));
  const table = (part) =>
    h(
      "table",
      h("thead", h("tr", h("th", "Measurement"), h("th.figure", "Value"))),
      h("tbody", part.map(line)),
    );
  const parts = [row.slice(0, half), row.slice(half)].filter((part) => part.length);
  return h("div.measurements", parts.map(table));
}
