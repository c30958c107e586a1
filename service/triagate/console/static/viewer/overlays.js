// Switches for the masks and maps that lie over an image. Each is fetched when first shown.

import { fill, h, keycap, problem, section } from "../dom.js";
import { bind } from "../shortcuts.js";
import { structureColour } from "./render.js";

const READERS = ["#6cc4ff", "#ffd75e", "#ff8ac2"];

/** The model's masks and maps, lowest first. */
export function modelOverlays(prediction, classes) {
  const outer = classes.slice(1).map((name, position) => ({
    title: `Outer bound of ${name}`,
    link: prediction.outer_mask ?? prediction[`outer_mask_${position + 1}`],
    style: "dashed",
    colour: structureColour(position + 1),
    key: "o",
  }));
  const only = classes.length === 2 ? structureColour(1) : null;
  const heat = (title, link, colour, key) => ({ title, link, style: "heat", colour, key });
  return [
    heat("Where the image is ambiguous", prediction.aleatoric, "#f2bd5c", "u"),
    heat("Where the model is unsure", prediction.epistemic, "#b79cff", "e"),
    ...outer,
    {
      title: "Model's mask",
      link: prediction.mask,
      style: "filled",
      colour: only,
      key: "m",
      visible: true,
    },
  ].filter(({ link }) => link);
}

/** An outline for each of [title, answer] that has a mask. */
export const readerOverlays = (answers) =>
  answers
    .filter(([, answer]) => answer?.mask)
    .map(([title, { mask }], position) => {
      const colour = READERS[position % READERS.length];
      return { title, link: mask, style: "outline", colour, key: "y", visible: true };
    });

export function overlaySwitches(viewer, load, overlays, signal) {
  if (!viewer || !overlays.length) return null;
  const message = h("div");
  const layers = overlays.map((overlay) => ({ ...overlay, visible: false }));
  const boxes = overlays.map(({ visible }) => h("input", { type: "checkbox", checked: visible }));

  async function update(layer, box) {
    try {
      if (box.checked && !layer.values) {
        const { values, dtype } = await load(layer.link);
        Object.assign(layer, { values, white: { uint8: 255, uint16: 65535 }[dtype] ?? 1 });
      }
    } catch (error) {
      box.checked = false;
      fill(message, problem(error));
    }
    layer.visible = box.checked;
    viewer.redraw();
  }

  const switches = layers.map((layer, position) => {
    const box = boxes[position];
    box.addEventListener("change", () => update(layer, box));
    update(layer, box);
    const swatch = h(`span.swatch.${layer.style}`, { "--colour": layer.colour ?? "#c5cedb" });
    return h(
      "label.choice.slim",
      box,
      swatch,
      h("span", layer.title),
      keycap(layer.key.toUpperCase()),
    );
  });
  const shortcut = (key) => {
    const group = boxes.filter((_, position) => layers[position].key === key);
    const titles = layers.filter((layer) => layer.key === key).map(({ title }) => title);
    return { keys: [key], help: titles.join(", "), run: () => group.forEach((box) => box.click()) };
  };
  bind("Overlays", [...new Set(layers.map(({ key }) => key))].map(shortcut), signal);

  viewer.layers.unshift(...layers);
  signal.addEventListener("abort", () => {
    viewer.layers = viewer.layers.filter((layer) => !layers.includes(layer));
    viewer.redraw();
  });
  return section("Overlays", h("div.choices", switches.reverse()), message);
}
