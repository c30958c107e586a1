// From values to colours.

const STRUCTURES = ["#ff8f70", "#5fd4a2", "#d49bff", "#ffd75e", "#6cc4ff", "#ff8ac2", "#b8e06a"];

export const structureColour = (number) => STRUCTURES[(number - 1) % STRUCTURES.length];

/** One pixel of an ImageData, seen as 32 bits. */
function packed(colour, opacity) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return (Math.round(opacity * 255) << 24) | (blue << 16) | (green << 8) | red;
}

/** The slice at its own size, through the window. */
export function renderSlice(canvas, image, { plane, slice, channel, level, width, inverted }) {
  const { values, channels, colour } = image;
  const picture = new ImageData(plane.width, plane.height);
  const pixels = picture.data; // which clamps to 0..255
  const gain = (inverted ? -255 : 255) / width;
  const offset = 127.5 - level * gain;
  const next = colour ? 1 : 0;
  for (let y = 0, out = 0; y < plane.height; y++) {
    let at = plane.index(0, y, slice) * channels + channel;
    for (let x = 0; x < plane.width; x++, at += plane.stride * channels) {
      pixels[out++] = values[at] * gain + offset;
      pixels[out++] = values[at + next] * gain + offset;
      pixels[out++] = values[at + 2 * next] * gain + offset;
      pixels[out++] = 255;
    }
  }
  Object.assign(canvas, { width: plane.width, height: plane.height });
  canvas.getContext("2d").putImageData(picture, 0, 0);
}

/**
 * A layer at the screen's size, so that an outline is thin at any zoom. `columns` and `rows` give
 * the plane's pixel under each of the screen's. A layer's `style` is "heat", "filled", "outline"
 * or "dashed".
 */
export function renderLayer(canvas, layer, { plane, slice }, columns, rows) {
  const picture = new ImageData(columns.length, rows.length);
  const pixels = new Uint32Array(picture.data.buffer);
  const { values, style } = layer;
  const offsets = columns.map((x) => x * plane.stride);
  const starts = rows.map((y) => plane.index(0, y, slice));
  const at = (column, row) => values[starts[row] + offsets[column]];
  const palette = (colourOf) => Uint32Array.from({ length: 256 }, (_, value) => colourOf(value));

  const colour = (value) => layer.colour ?? structureColour(value || 1);
  const heat = palette((value) => packed(colour(value), (0.8 * value) / 255));
  const inside = palette((value) => packed(colour(value), style === "filled" ? 0.28 : 0));
  const edge = palette((value) => packed(colour(value), 1));
  const reach = style === "filled" ? 1 : 2;
  for (let row = 0, out = 0; row < rows.length; row++) {
    for (let column = 0; column < columns.length; column++, out++) {
      const value = at(column, row);
      if (!value) continue;
      if (style === "heat") {
        pixels[out] = heat[Math.round((255 * value) / layer.white)];
      } else if (style !== "dashed" || (row + column) & 4) {
        const within =
          at(column - reach, row) === value &&
          at(column + reach, row) === value &&
          at(column, row - reach) === value &&
          at(column, row + reach) === value;
        pixels[out] = within ? inside[value] : edge[value];
      }
    }
  }
  Object.assign(canvas, { width: columns.length, height: rows.length });
  canvas.getContext("2d").putImageData(picture, 0, 0);
}
