// A viewer with its toolbar, its shortcuts, and the figures in its corners.

import { fill, h, keycap } from "../dom.js";
import { bind } from "../shortcuts.js";
import { number } from "../words.js";
import { followPointer } from "./pointer.js";

export const ARROWS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];
export const DIRECTIONS = [
  [-1, 0],
  [1, 0],
  [0, -1],
  [0, 1],
];

const CT_WINDOWS = [
  { name: "Soft tissue", level: 40, width: 400 },
  { name: "Lung", level: -600, width: 1500 },
  { name: "Bone", level: 400, width: 1800 },
  { name: "Brain", level: 40, width: 80 },
];
const FRAME_MS = 80;

/** A click leaves the focus where it was, so that Enter still submits. */
export const tool = (label, key, onclick, attributes) =>
  h(
    "button.quiet",
    { type: "button", onclick, onmousedown: (event) => event.preventDefault(), ...attributes },
    label,
    key && keycap(key),
  );

export function withControls(viewer, signal) {
  const { image, planes } = viewer;
  const deep = image.shape.length === 3;
  const after = (list, item) => list[(list.indexOf(item) + 1) % list.length];
  let dragging = "window";
  let preset = null;
  let playing = null;

  const drag = (does) => () => {
    dragging = does;
    viewer.redraw();
  };
  const play = () => {
    const step = () => viewer.goTo((viewer.slice + 1) % viewer.plane.depth);
    playing = playing ? clearInterval(playing) : setInterval(step, FRAME_MS);
    viewer.redraw();
  };
  const nextPreset = () => {
    preset = after(CT_WINDOWS, preset);
    viewer.set({ level: preset.level, width: preset.width });
  };
  const nextChannel = () => viewer.showChannel((viewer.channel + 1) % image.channels);
  const invert = () => viewer.set({ inverted: !viewer.inverted });
  const turn = () => viewer.turnTo(after(planes, viewer.plane));
  const hounsfield = image.range[0] <= -900; // air
  const actions = [
    ["Invert", "i", invert, "Invert", () => viewer.inverted],
    hounsfield && ["CT window", "t", nextPreset, "Soft tissue, lung, bone or brain window"],
    deep && ["Plane", "v", turn, "Next plane"],
    deep && ["Play", "k", play, "Play or stop", () => playing],
    image.windows.length > 1 && ["Channel", "h", nextChannel, "Next channel"],
    ["Reset", "r", () => viewer.reset(), "Reset the view"],
  ]
    .filter(Boolean)
    .map(([label, key, run, help, pressed]) => {
      return { keys: [key], run, help, pressed, button: tool(label, key.toUpperCase(), run) };
    });
  const drags = Object.entries({ window: "Window", pan: "Pan" }).map(([does, label]) => ({
    button: tool(label, null, drag(does), { title: `Drag to ${does}` }),
    pressed: () => dragging === does && !viewer.brush,
  }));

  const slider = h("input", { type: "range", min: 1, "aria-label": "Slice" });
  slider.addEventListener("input", () => viewer.goTo(slider.valueAsNumber - 1));
  const readouts = h("div.readouts");
  viewer.addEventListener("change", () => {
    for (const { button, pressed } of [...actions, ...drags]) {
      if (pressed) button.setAttribute("aria-pressed", Boolean(pressed()));
    }
    for (const { button } of drags) button.hidden = Boolean(viewer.brush);
    Object.assign(slider, { max: viewer.plane.depth, value: viewer.slice + 1 });
    viewer.canvas.dataset.drag = viewer.brush ? "paint" : dragging;
    fill(readouts, corners(viewer));
  });

  followPointer(viewer, () => dragging);
  bind("Image", [...movements(viewer, deep), ...actions], signal);
  signal.addEventListener("abort", () => clearInterval(playing));
  return [
    h("div.screen", viewer.canvas, readouts),
    h(
      "div.toolbar",
      drags.map(({ button }) => button),
      tool("Zoom in", "+", () => viewer.zoomBy(1.25)),
      tool("Out", "−", () => viewer.zoomBy(0.8), { "aria-label": "Zoom out" }),
      actions.map(({ button }) => button),
      deep && slider,
    ),
  ];
}

function movements(viewer, deep) {
  const step = (event) => (event.shiftKey ? -0.08 : 0.08);
  const shortcuts = [
    {
      keys: ["+", "=", "-"],
      shown: ["+", "−"],
      help: "Zoom",
      run: (key) => viewer.zoomBy(key < 2 ? 1.25 : 0.8, viewer.brush?.cursor),
    },
    {
      keys: ARROWS,
      shown: ["←", "→", "↑", "↓"],
      help: "Pan",
      run: (key) => viewer.panBy(...DIRECTIONS[key].map((sign) => -40 * sign)),
    },
    {
      keys: ["w"],
      help: "Wider window; narrower with Shift",
      run: (_, event) => viewer.adjustWindow(step(event), 0),
    },
    {
      keys: ["l"],
      help: "Higher level; lower with Shift",
      run: (_, event) => viewer.adjustWindow(0, step(event) / 2),
    },
    deep && {
      keys: ["PageUp", "PageDown", ",", "."],
      shown: ["PgUp", "PgDn", ",", "."],
      help: "Previous or next slice",
      run: (key) => viewer.goTo(viewer.slice + (key % 2 ? 1 : -1)),
    },
  ];
  return shortcuts.filter(Boolean).map((shortcut) => ({ ...shortcut, repeats: true }));
}

function corners({ image, plane, slice, channel, level, width, zoom }) {
  const depth = { uint8: "8-bit", float32: "32-bit" }[image.dtype] ?? "16-bit";
  const place = [
    image.shape.length === 3 && `${plane.name} ${slice + 1} / ${plane.depth}`,
    image.windows.length > 1 && `Channel ${channel + 1} / ${image.channels}`,
  ];
  return [
    h("span.top.left", place.filter(Boolean).join(" · ")),
    h("span.top.right", `${plane.width} × ${plane.height} · ${depth}`),
    h("span.bottom.left", `W ${number(width, 3)} · L ${number(level, 3)}`),
    h("span.bottom.right", `Zoom ${Math.round(100 * zoom)}%`),
    Object.entries(plane.edges ?? {}).map(([side, letter]) => h(`b.${side}`, letter)),
  ];
}
