// The form for a read or an amendment: the task's answer, another outcome, and a note.

import { fill, h, keycap, problem } from "../dom.js";
import { bind } from "../shortcuts.js";
import { OUTCOMES } from "../words.js";
import { choice, choices, findingsAnswer, labelAnswer, valueAnswer } from "./answers.js";
import { maskAnswer } from "./mask-answer.js";

const ANSWERS = {
  classification: labelAnswer,
  multilabel: findingsAnswer,
  regression: valueAnswer,
  segmentation: maskAnswer,
};
const OUTCOME_KEYS = { cannot_tell: "c", poor_image: "p", second_opinion: "s" };

/**
 * Gives {body, footer, focus}. `options` has the case's {question, caseId, viewer}, `start` (an
 * answer to begin from, or null), the `outcomes` on offer, the button's `action`, `send` and
 * `signal`. With `resumable`, a drawing outlasts a visit to another page.
 */
export async function createForm(options) {
  const { question, start, outcomes, action, send, signal } = options;
  const answer = await ANSWERS[question.task](options);
  const boxes = outcomes.map((value) =>
    h("input", { type: "checkbox", value, checked: value === start?.outcome, onchange: keepOne }),
  );
  const note = h("textarea", { rows: 2, maxlength: 2000 }, start?.note);
  const message = h("div");
  const label = h("span");
  const button = h("button.primary", { onclick: submit }, label, keycap("Enter"));
  const outcome = () => boxes.find((box) => box.checked)?.value;
  const withoutAnswer = () => outcome() && outcome() !== "second_opinion";
  let sending = false;

  function keepOne({ target }) {
    for (const box of boxes) box.checked &&= box === target;
    update();
  }

  /** What is greyed out is not sent, and the button says what is. */
  function update() {
    answer.element.classList.toggle("set-aside", Boolean(withoutAnswer()));
    fill(label, outcome() ? `Submit: ${OUTCOMES[outcome()].toLowerCase()}` : action);
    fill(message);
  }

  async function submit() {
    if (sending) return;
    sending = true;
    button.setAttribute("aria-busy", "true");
    try {
      const given = withoutAnswer() ? null : await answer.read();
      if (!given && !outcome()) throw new Error(answer.missing);
      await send({ ...given, outcome: outcome(), note: note.value.trim() || undefined });
    } catch (error) {
      fill(message, problem(error));
    }
    sending = false;
    button.removeAttribute("aria-busy");
  }

  answer.element.addEventListener("input", () => {
    if (withoutAnswer()) for (const box of boxes) box.checked = false;
    update();
  });
  update();
  const shortcuts = [
    { keys: ["Enter"], shown: ["Enter"], help: action, run: submit },
    ...boxes.map((box) => {
      return { keys: [OUTCOME_KEYS[box.value]], help: OUTCOMES[box.value], run: () => box.click() };
    }),
    { keys: ["n"], help: "Write a note; Esc leaves it", run: () => note.focus() },
  ];
  bind("Read", shortcuts, signal);

  const other = (box) => choice(box, OUTCOMES[box.value], OUTCOME_KEYS[box.value].toUpperCase());
  return {
    body: [
      answer.element,
      boxes.length > 0 && choices("Or", h("div.outcomes", boxes.map(other))),
      h("label.field", h("span", "Note (optional)", keycap("N")), note),
    ],
    footer: [message, button],
    focus: answer.focus,
  };
}
