// Inputs, masks and maps at full depth, from the console's own routes.

import { request } from "../api.js";

const TYPES = { uint8: Uint8Array, uint16: Uint16Array, int16: Int16Array, float32: Float32Array };

/** {row} for a table. Otherwise {values, shape, channels, dtype, spacing, axes, range, windows}. */
async function read(response) {
  const header = response.headers.get("Triagate-Array");
  if (!header) return response.json();
  const about = JSON.parse(header);
  return { ...about, values: new TYPES[about.dtype](await response.arrayBuffer()) };
}

export const loadInput = (caseId) => request(`/console/cases/${caseId}/input`).then(read);

/** `link` is a file's name, or a link that ends with it. */
export const loadFile = (caseId, link) =>
  request(`/console/cases/${caseId}/files/${link.split("/").pop()}`).then(read);

/** A `loadFile` for one case that fetches each file once. */
export function fileLoader(caseId) {
  const loaded = new Map();
  return async (link) => {
    if (!loaded.has(link)) loaded.set(link, loadFile(caseId, link));
    return loaded.get(link).catch((error) => {
      loaded.delete(link);
      throw error;
    });
  };
}

/** The service decodes a file of the user's: `kind` is "input" or "mask". */
export const decodeFile = (caseId, kind, file) =>
  request(`/console/cases/${caseId}/${kind}`, { method: "POST", body: file }).then(read);
