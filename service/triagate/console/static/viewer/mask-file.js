// A mask as a file that the service reads. Not through a canvas, whose pixels some browsers blur
// against fingerprinting.

/** In base64: .npy for an image and, since a volume is large, gzipped NIfTI for that. */
export async function maskFile(mask, shape) {
  const file = shape.length === 2 ? npy(mask, shape) : await gzipped(nifti(mask, shape));
  const reader = new FileReader();
  await new Promise((onload, onerror) => {
    Object.assign(reader, { onload, onerror }).readAsDataURL(file);
  });
  return reader.result.split(",")[1];
}

function npy(mask, shape) {
  const header = `{'descr': '|u1', 'fortran_order': False, 'shape': (${shape})}`.padEnd(117);
  return new Blob([Uint8Array.of(0x93), "NUMPY", Uint8Array.of(1, 0, 118, 0), header, "\n", mask]);
}

/** Without an affine, which tells the service that it lies on the input's own grid. */
function nifti(mask, shape) {
  const header = new DataView(new ArrayBuffer(352));
  header.setInt32(0, 348, true);
  [3, ...shape, 1, 1, 1, 1].forEach((side, at) => header.setInt16(40 + 2 * at, side, true));
  header.setInt16(70, 2, true); // unsigned bytes
  header.setInt16(72, 8, true);
  for (let axis = 0; axis < 4; axis++) header.setFloat32(76 + 4 * axis, 1, true);
  header.setFloat32(108, header.byteLength, true);
  new Uint8Array(header.buffer).set(new TextEncoder().encode("n+1"), 344);

  const [first, second, third] = shape;
  const voxels = new Uint8Array(mask.length); // NIfTI's first axis varies fastest
  for (let i = 0, at = 0; i < first; i++) {
    for (let j = 0; j < second; j++) {
      for (let k = 0; k < third; k++, at++) {
        if (mask[at]) voxels[i + first * (j + second * k)] = mask[at];
      }
    }
  }
  return new Blob([header, voxels]);
}

const gzipped = (blob) =>
  new Response(blob.stream().pipeThrough(new CompressionStream("gzip"))).blob();
