// Painting class numbers into a mask, on whichever plane the viewer shows.

import { structureColour } from "./render.js";
import { clamp } from "./viewer.js";

const UNDO_STEPS = 100;

export class Brush {
  value = 1; // 0 erases
  #history = []; // for each stroke, the pixels that it changed and what they held

  constructor(viewer, mask, onChange) {
    Object.assign(this, { viewer, mask, onChange });
    const { width, height } = viewer.plane;
    this.radius = Math.max(1, Math.round(Math.max(width, height) / 40));
    this.cursor = { x: Math.floor(width / 2) + 0.5, y: Math.floor(height / 2) + 0.5 };
  }

  resize(radius) {
    this.radius = clamp(radius, 0.5, Math.max(this.viewer.plane.width / 4, 2));
    this.viewer.redraw();
  }

  /** Begin a stroke with one spot. */
  dab() {
    this.#begin();
    this.#spot(this.cursor);
    this.onChange();
  }

  /** With `painting`, the way there continues the last stroke. */
  moveTo(point, painting = false) {
    const [from, right, down] = [this.cursor, point.x - this.cursor.x, point.y - this.cursor.y];
    this.cursor = point;
    if (!painting) return this.viewer.redraw();
    const length = Math.hypot(right, down * this.viewer.plane.aspect);
    const steps = Math.ceil(length / Math.max(0.5, this.radius / 4));
    for (let step = 1; step <= steps; step++) {
      this.#spot({ x: from.x + (right * step) / steps, y: from.y + (down * step) / steps });
    }
    this.onChange();
  }

  /** Paint the area under the cursor, as far as its border. */
  flood() {
    const { plane, slice } = this.viewer;
    const inside = (x, y) => x >= 0 && y >= 0 && x < plane.width && y < plane.height;
    const waiting = [Math.floor(this.cursor.x), Math.floor(this.cursor.y)];
    const old = this.mask[plane.index(...waiting, slice)];
    if (!inside(...waiting) || old === this.value) return;
    this.#begin();
    while (waiting.length) {
      const y = waiting.pop();
      const x = waiting.pop();
      if (!inside(x, y) || this.mask[plane.index(x, y, slice)] !== old) continue;
      this.#write(plane.index(x, y, slice), this.value);
      waiting.push(x - 1, y, x + 1, y, x, y - 1, x, y + 1);
    }
    this.onChange();
  }

  /** Add this slice's outlines to a neighbour, and go there. */
  carry(step) {
    const { plane, slice } = this.viewer;
    if (slice + step < 0 || slice + step >= plane.depth) return;
    this.#begin();
    for (let y = 0; y < plane.height; y++) {
      for (let x = 0; x < plane.width; x++) {
        const value = this.mask[plane.index(x, y, slice)];
        if (value) this.#write(plane.index(x, y, slice + step), value);
      }
    }
    this.viewer.goTo(slice + step);
    this.onChange();
  }

  replace(values) {
    this.#begin();
    values.forEach((value, index) => this.#write(index, value));
    this.onChange();
  }

  undo() {
    while (this.#history.at(-1)?.indices.length === 0) this.#history.pop();
    const stroke = this.#history.pop();
    stroke?.indices.forEach((index, step) => (this.mask[index] = stroke.held[step]));
    this.onChange();
  }

  drawCursor(context) {
    const { scaleX, scaleY, left, top } = this.viewer.placement;
    const [x, y] = [left + this.cursor.x * scaleX, top + this.cursor.y * scaleY];
    context.beginPath();
    context.arc(x, y, this.radius * scaleX, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: "#000", lineWidth: 3.5 }).stroke();
    const strokeStyle = this.value ? structureColour(this.value) : "#fff";
    Object.assign(context, { strokeStyle, lineWidth: 1.5 }).stroke();
  }

  #begin() {
    this.#history = [...this.#history.slice(1 - UNDO_STEPS), { indices: [], held: [] }];
  }

  #write(index, value) {
    if (this.mask[index] === value) return;
    if (!this.#history.length) this.#begin();
    const { indices, held } = this.#history.at(-1);
    indices.push(index);
    held.push(this.mask[index]);
    this.mask[index] = value;
  }

  /** Round on the screen, whatever the pixels' shape. It always takes the pixel under its centre. */
  #spot(centre) {
    const { plane, slice } = this.viewer;
    const span = (middle, reach, size) => [
      Math.max(0, Math.floor(middle - reach)),
      Math.min(size - 1, Math.floor(middle + reach)),
    ];
    const [left, right] = span(centre.x, this.radius, plane.width);
    const [top, bottom] = span(centre.y, this.radius / plane.aspect, plane.height);
    for (let y = top; y <= bottom; y++) {
      for (let x = left; x <= right; x++) {
        const away = Math.hypot(x + 0.5 - centre.x, (y + 0.5 - centre.y) * plane.aspect);
        const under = x === Math.floor(centre.x) && y === Math.floor(centre.y);
        if (under || away <= this.radius) this.#write(plane.index(x, y, slice), this.value);
      }
    }
  }
}
