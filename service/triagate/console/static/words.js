// Codes, numbers and times as a clinician would say them.

import { tag } from "./dom.js";

export const OUTCOMES = {
  cannot_tell: "Cannot tell",
  poor_image: "Poor image",
  second_opinion: "Second opinion",
};

export const STATES = {
  queued: ["Waiting", "warn"],
  claimed: ["Being read", "info"],
  reviewed: ["Reviewed", "plain"],
  accepted: ["Accepted", "good"],
};

export const REASONS = {
  ambiguous: [
    "The case is ambiguous",
    "Cases that look like this one turn out in different ways. More tests may settle it.",
  ],
  model_unsure: [
    "The model is out of its depth",
    "Its passes disagree, as they do on cases unlike those it learned from. Do not lean on it.",
  ],
  low_confidence: [
    "The model is not confident enough",
    "This model cannot tell whether the doubt lies in the case or in itself.",
  ],
  unfamiliar_input: [
    "The model is out of its depth",
    "This input is unlike those it was checked on. Disregard its answer, however sure it looks.",
  ],
  out_of_scope: [
    "The model is not meant for this case",
    "The modality, body part or view is outside its scope, or is not stated. Disregard its answer.",
  ],
  invalid_output: ["The model failed on this case", "It gave no usable answer."],
  not_certified: [
    "The model is not certified",
    "No bound on its errors has been shown, so every case goes to a reader.",
  ],
  paused: ["The model is paused", "Every case goes to a reader until it is resumed."],
  possible_finding: [
    "A finding is possible",
    "This model may only rule findings out, so any finding goes to a reader.",
  ],
  empty_mask: [
    "The model missed a structure, or it is absent",
    "An empty outline is never accepted without a reader.",
  ],
};

export function sentence(code) {
  const words = code.replaceAll("_", " ");
  return words[0].toUpperCase() + words.slice(1);
}

export const stateTag = (state) => tag(...(STATES[state] ?? [sentence(state)]));

export const urgencyTag = (urgency = "routine") =>
  tag(sentence(urgency), { emergency: "bad", urgent: "warn" }[urgency]);

/** To `digits` significant digits, but a whole number is never rounded. */
export function number(value, digits = 4) {
  const whole = Math.abs(value) >= 10 ** (digits - 1);
  return String(whole ? Math.round(value) : Number(value.toPrecision(digits)));
}

/** Rounding never turns a doubt into a certainty. */
export function percent(share) {
  if (share > 0.999) return ">99.9%";
  return share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

export const moment = (at) =>
  new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const clock = (at) =>
  new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const count = (many, one, several = `${one}s`) => `${many} ${many === 1 ? one : several}`;

/** The answer in a prediction, a read or a truth. Null if it holds none. */
export function answerText(answer) {
  if (answer?.label != null) return answer.label;
  if (answer?.findings) return answer.findings.join(", ") || "No finding";
  if (answer?.value != null) return number(answer.value, answer.interval ? 4 : 12);
  return answer?.mask ? "Outline" : null;
}

export const readText = (read) =>
  [OUTCOMES[read.outcome], answerText(read)].filter(Boolean).join(": ");
