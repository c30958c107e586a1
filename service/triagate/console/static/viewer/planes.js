// The ways to slice an array. Nothing is copied: a plane says where each of its pixels lies in
// the input's own grid, so a mask drawn on any plane is already on that grid.

const OPPOSITE = { L: "R", R: "L", A: "P", P: "A", S: "I", I: "S" };

// Where the screen's right, its bottom and the next slice lie, as radiologists hang images.
const ANATOMICAL = { Axial: "LPS", Coronal: "LIP", Sagittal: "PIL" };
const PLAIN = { Frames: [2, 1, 0], "Cut along rows": [2, 0, 1], "Cut along columns": [1, 0, 2] };

/** The plane in which the input was acquired comes first. */
export function planesOf({ shape, spacing, axes }) {
  const sizes = [1, ...shape].slice(-3);
  const steps = [1, ...(spacing ?? shape.map(() => 1))].slice(-3);
  const strides = [sizes[1] * sizes[2], sizes[2], 1];
  const along = (axis, backwards) => ({
    size: sizes[axis],
    step: steps[axis],
    stride: backwards ? -strides[axis] : strides[axis],
    start: backwards ? strides[axis] * (sizes[axis] - 1) : 0,
  });
  if (!axes) {
    const cut = ([name, order]) => plane(name, ...order.map((axis) => along(axis, false)));
    return Object.entries(PLAIN)
      .slice(0, shape.length === 3 ? 3 : 1)
      .map(cut);
  }
  const towards = (letter) =>
    axes.includes(letter)
      ? along(axes.indexOf(letter), false)
      : along(axes.indexOf(OPPOSITE[letter]), true);
  const planes = Object.entries(ANATOMICAL).map(([name, letters]) => {
    const [right, bottom] = letters;
    const edges = { right, bottom, left: OPPOSITE[right], top: OPPOSITE[bottom] };
    return { ...plane(name, ...[...letters].map(towards)), edges };
  });
  const coarseness = ({ depth, thickness }) => (depth === 1 ? 1e9 : Math.round(thickness * 20));
  return planes.sort((one, other) => coarseness(other) - coarseness(one));
}

function plane(name, across, down, through) {
  const start = across.start + down.start + through.start;
  return {
    name,
    width: across.size,
    height: down.size,
    depth: through.size,
    thickness: through.step,
    aspect: down.step / across.step, // a pixel's height over its width
    stride: across.stride,
    index: (x, y, slice) => start + x * across.stride + y * down.stride + slice * through.stride,
  };
}
