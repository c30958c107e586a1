// An image or a volume on a canvas: what is shown, where, and through which window.

import { h } from "../dom.js";
import { planesOf } from "./planes.js";
import { renderLayer, renderSlice } from "./render.js";

const MARGIN = 0.94; // of the canvas, for an image that is not zoomed

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Announces `change` after each drawing. */
export class Viewer extends EventTarget {
  layers = []; // {values, style, visible, colour}, lowest first
  brush = null; // set while the reader draws
  #slice = h("canvas");
  #layer = h("canvas");
  #stale = true;
  #frame = 0;

  constructor(image, signal) {
    super();
    this.image = image;
    this.planes = planesOf(image);
    this.canvas = h("canvas", { role: "img", "aria-label": "The case's image" });
    this.channel = 0;
    this.turnTo(this.planes[0]);
    this.reset();
    const resizing = new ResizeObserver(() => this.redraw());
    resizing.observe(this.canvas);
    signal.addEventListener("abort", () => resizing.disconnect());
  }

  /** Change anything that the slice's own pixels depend on. */
  set(changes) {
    Object.assign(this, changes);
    this.#stale = true;
    this.redraw();
  }

  reset() {
    this.showChannel(this.channel);
    this.set({ inverted: false });
    this.fit();
  }

  fit() {
    this.zoom = 1;
    this.centre = { x: this.plane.width / 2, y: this.plane.height / 2 };
  }

  showChannel(channel) {
    const [low, high] = this.image.windows[channel];
    this.set({ channel, level: (low + high) / 2, width: high - low || 1 });
  }

  turnTo(plane) {
    this.set({ plane, slice: Math.floor(plane.depth / 2) });
    this.fit();
  }

  goTo(slice) {
    this.set({ slice: clamp(slice, 0, this.plane.depth - 1) });
  }

  /** Both steps are shares of the present width, so that they suit any depth. */
  adjustWindow(wider, higher) {
    const span = this.image.range[1] - this.image.range[0] || 1;
    this.set({
      width: clamp(this.width * Math.exp(wider), span / 1e5, span * 300),
      level: this.level + higher * this.width,
    });
  }

  /** `fixed` is the point of the plane that stays where it is. */
  zoomBy(factor, fixed = this.centre) {
    const zoom = clamp(this.zoom * factor, 0.5, 64);
    const share = 1 - this.zoom / zoom;
    this.zoom = zoom;
    this.#moveCentre(share * (fixed.x - this.centre.x), share * (fixed.y - this.centre.y));
  }

  /** In the screen's pixels. */
  panBy(right, down) {
    const { scaleX, scaleY } = this.placement;
    this.#moveCentre(-right / scaleX, -down / scaleY);
  }

  #moveCentre(x, y) {
    this.centre = {
      x: clamp(this.centre.x + x, 0, this.plane.width),
      y: clamp(this.centre.y + y, 0, this.plane.height),
    };
    this.redraw();
  }

  /** A point (x, y) of the plane lies at (left + x * scaleX, top + y * scaleY) on the canvas. */
  get placement() {
    const { clientWidth, clientHeight } = this.canvas;
    const { width, height, aspect } = this.plane;
    const fitting = Math.min(clientWidth / width, clientHeight / (height * aspect));
    const scaleX = MARGIN * this.zoom * fitting;
    const scaleY = scaleX * aspect;
    const left = clientWidth / 2 - this.centre.x * scaleX;
    return { scaleX, scaleY, left, top: clientHeight / 2 - this.centre.y * scaleY };
  }

  pointAt({ offsetX, offsetY }) {
    const { scaleX, scaleY, left, top } = this.placement;
    return { x: (offsetX - left) / scaleX, y: (offsetY - top) / scaleY };
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (this.canvas.clientWidth) this.#draw();
    });
  }

  #draw() {
    const { canvas, plane } = this;
    const { scaleX, scaleY, left, top } = this.placement;
    if (this.#stale) renderSlice(this.#slice, this.image, this);
    this.#stale = false;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingQuality = "high";
    context.drawImage(this.#slice, left, top, plane.width * scaleX, plane.height * scaleY);

    const across = covered(left, scaleX, plane.width, canvas.clientWidth);
    const down = covered(top, scaleY, plane.height, canvas.clientHeight);
    for (const layer of this.layers) {
      if (!layer.visible || !across.pixels.length || !down.pixels.length) continue;
      renderLayer(this.#layer, layer, this, across.pixels, down.pixels);
      context.drawImage(this.#layer, across.first, down.first);
    }
    this.brush?.drawCursor(context);
    this.dispatchEvent(new Event("change"));
  }
}

/** Along one axis: the first screen pixel on the image, and the image's pixel under each. */
function covered(start, scale, size, screen) {
  const first = Math.max(0, Math.round(start));
  const length = Math.max(0, Math.min(screen, Math.round(start + size * scale)) - first);
  const under = (_, step) => clamp(Math.floor((first + step + 0.5 - start) / scale), 0, size - 1);
  return { first, pixels: Int32Array.from({ length }, under) };
}
