// The mouse, pen or finger on the image.

/** `dragging()` says what the main button does without a brush: "window" or "pan". */
export function followPointer(viewer, dragging) {
  const { canvas } = viewer;
  let drag = null;

  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    const main = event.shiftKey ? "pan" : viewer.brush ? "paint" : dragging();
    drag = { does: [main, "pan", "window"][event.button], x: event.clientX, y: event.clientY };
    if (drag.does !== "paint") return;
    viewer.brush.moveTo(viewer.pointAt(event));
    viewer.brush.dab();
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag || drag.does === "paint") {
      viewer.brush?.moveTo(viewer.pointAt(event), Boolean(drag));
      return;
    }
    const [right, down] = [event.clientX - drag.x, event.clientY - drag.y];
    Object.assign(drag, { x: event.clientX, y: event.clientY });
    if (drag.does === "pan") viewer.panBy(right, down);
    else viewer.adjustWindow(right / 300, down / 400);
  });
  canvas.addEventListener("lostpointercapture", () => (drag = null));

  let rolled = 0; // a touchpad sends many small steps
  const roll = (event) => {
    event.preventDefault();
    if (viewer.plane.depth === 1 || event.ctrlKey || event.metaKey) {
      return viewer.zoomBy(Math.exp(-event.deltaY / 500), viewer.pointAt(event));
    }
    rolled += event.deltaY;
    if (Math.abs(rolled) < 40) return;
    viewer.goTo(viewer.slice + Math.sign(rolled));
    rolled = 0;
  };
  canvas.addEventListener("wheel", roll, { passive: false });
}
