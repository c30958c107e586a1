// The part of the form that takes a mask: drawn with the brush, or uploaded.

import { session } from "../api.js";
import { filePicker, fill, h, keycap, problem } from "../dom.js";
import { bind } from "../shortcuts.js";
import { decodeFile, loadFile } from "../viewer/arrays.js";
import { Brush } from "../viewer/brush.js";
import { ARROWS, DIRECTIONS, tool } from "../viewer/controls.js";
import { maskFile } from "../viewer/mask-file.js";
import { structureColour } from "../viewer/render.js";
import { clamp } from "../viewer/viewer.js";
import { bindDigits, choice, choices } from "./answers.js";

let unsent = {}; // the last drawing, for when its case comes back to the same reader

export async function maskAnswer({ question, caseId, viewer, start, resumable, signal }) {
  const { classes, starting_mask } = question;
  const { shape } = viewer.image;
  const mask = new Uint8Array(shape.reduce((size, side) => size * side));
  const link = start?.mask ?? starting_mask;
  if (link) mask.set((await loadFile(caseId, link)).values);
  // A stray Enter must not pass off an empty mask, or the model's, as the reader's own.
  const untouched = start?.mask ? new Uint8Array(mask.length) : mask.slice();
  const asItIs = h("input", { type: "checkbox" });
  const offered = starting_mask && !start?.mask;

  const drawing = { owner: `${session.key} ${caseId}`, mask };
  if (resumable && unsent.owner === drawing.owner) mask.set(unsent.mask);
  const isDrawn = () => mask.some((value, at) => value !== untouched[at]);
  addEventListener("beforeunload", (event) => isDrawn() && event.preventDefault(), { signal });

  const layer = { values: mask, style: "filled", visible: true };
  const brush = new Brush(viewer, mask, () => {
    if (resumable) unsent = drawing;
    layer.visible = true;
    asItIs.checked = false;
    viewer.redraw();
  });
  viewer.layers.push(layer);
  viewer.brush = brush;
  viewer.redraw();
  signal.addEventListener("abort", () => {
    viewer.layers = viewer.layers.filter((other) => other !== layer);
    viewer.brush = null;
    viewer.redraw();
  });

  const [eraser, ...structures] = classes.map((_, value) => {
    const onchange = () => Object.assign(brush, { value }).viewer.redraw();
    return h("input", { type: "radio", name: "structure", checked: value === 1, onchange });
  });
  const message = h("div");
  const upload = filePicker(["Upload a mask", keycap("G")], async (file) => {
    try {
      brush.replace((await decodeFile(caseId, "mask", file)).values);
      fill(message);
    } catch (error) {
      fill(message, problem(error));
    }
  });
  const peek = () => {
    layer.visible = !layer.visible;
    viewer.redraw();
  };
  bindDigits(structures, "Choose a structure", signal);
  const shortcuts = [
    ...brushShortcuts(brush),
    { keys: ["0"], help: "Eraser", run: () => eraser.click() },
    { keys: ["m"], help: "Hide or show the mask", run: peek },
    { keys: ["g"], help: "Upload a mask", run: upload.open },
    { keys: ["x"], help: "Confirm a mask that you left as it was", run: () => asItIs.click() },
  ];
  bind("Brush", shortcuts, signal);

  const structure = (input, at) => {
    const swatch = h("span.swatch.filled", { "--colour": structureColour(at + 1) });
    return choice(input, classes[at + 1], at < 9 && `${at + 1}`, swatch);
  };
  const confirmation = offered ? "The mask is right as it is" : "Nothing to outline";
  return {
    element: choices(
      offered ? "Correct the model's mask" : "Outline each structure",
      structures.map(structure),
      choice(eraser, "Eraser", "0", h("span.swatch.dashed", { "--colour": "#c5cedb" })),
      h(
        "div.tools",
        tool("Smaller", "[", () => brush.resize(brush.radius / 1.3)),
        tool("Larger", "]", () => brush.resize(brush.radius * 1.3)),
        tool("Undo", "Z", () => brush.undo()),
      ),
      h("p.hint", "Drag, or hold Shift with the arrow keys. F fills an outline."),
      h("div.pair", upload.element, choice(asItIs, confirmation, "X")),
      message,
    ),
    missing: `${offered ? "Correct" : "Draw"} the mask, or tick “${confirmation}”.`,
    async read() {
      const drawn = isDrawn();
      if (drawn && asItIs.checked) throw new Error(`You drew, and ticked “${confirmation}”.`);
      return drawn || asItIs.checked ? { mask: await maskFile(mask, shape) } : null;
    },
  };
}

function brushShortcuts(brush) {
  const { viewer } = brush;

  function move(key, { shiftKey, repeat }) {
    const { width, height, aspect } = viewer.plane;
    const [right, down] = DIRECTIONS[key];
    const step = (length) => Math.max(1, Math.round(length));
    const x = clamp(brush.cursor.x + right * step(brush.radius / 2), 0.5, width - 0.5);
    const y = clamp(brush.cursor.y + down * step(brush.radius / 2 / aspect), 0.5, height - 0.5);
    if (shiftKey && !repeat) brush.dab();
    brush.moveTo({ x, y }, shiftKey);
    // The view follows a brush that leaves it.
    const { scaleX, scaleY, left, top } = viewer.placement;
    const beyond = (at, size) => clamp(at, 0, size) - at;
    const { clientWidth, clientHeight } = viewer.canvas;
    viewer.panBy(beyond(left + x * scaleX, clientWidth), beyond(top + y * scaleY, clientHeight));
  }

  return [
    {
      keys: ARROWS,
      shown: ["←", "→", "↑", "↓"],
      help: "Move the brush; paint with Shift",
      run: move,
      repeats: true,
    },
    { keys: [" "], shown: ["Space"], help: "Paint one spot", run: () => brush.dab() },
    {
      keys: ["[", "]"],
      help: "Smaller or larger brush",
      run: (key) => brush.resize(brush.radius * (key ? 1.3 : 1 / 1.3)),
      repeats: true,
    },
    { keys: ["f"], help: "Fill the area under the brush", run: () => brush.flood() },
    { keys: ["z"], help: "Undo", run: () => brush.undo(), repeats: true },
    viewer.image.shape.length === 3 && {
      keys: ["d"],
      help: "Copy to the next slice; the previous with Shift",
      run: (_, { shiftKey }) => brush.carry(shiftKey ? -1 : 1),
    },
  ];
}
