// What the model said, how that compares with the reader, and why the case went where it did.

import { h, notice, section, tag } from "../dom.js";
import { answerText, count, number, readText, REASONS, sentence } from "../words.js";
import { predictionChart } from "./charts.js";

const DISREGARDED = ["unfamiliar_input", "out_of_scope"];

/** `own` is this reader's read, if there is one. `masks` goes below the decision. */
export function explanation(view, question, own, masks) {
  const answer = own?.amendment ?? own;
  const you = own?.amendment ? "You, amended" : "You";
  // Low uncertainty on a foreign input means nothing, and must not look reassuring.
  const foreign = view.reasons.some((reason) => DISREGARDED.includes(reason));
  return [
    headline(view.prediction, question, answer ?? view.verdict, own ? you : "Verdict"),
    own && !view.verdict && notice("info", "Not settled yet", "Another reader will see this case."),
    h("div.reasons", { role: "status" }, decision(view)),
    masks,
    view.prediction && predictionChart(view, question, answer),
    !foreign && uncertainty(view, question),
  ];
}

function headline(prediction, question, answer, whose) {
  if (question.task === "segmentation") return null;
  const side = (who, text) => h("div", h("span.muted", who), h("strong", text));
  const agreed = answer && prediction && answerText(answer) && agrees(answer, prediction, question);
  return h(
    "div.headline",
    answer && side(whose, readText(answer)),
    side("Model", answerText(prediction) ?? "No answer"),
    typeof agreed === "boolean" && (agreed ? tag("Agree", "good") : tag("Differ", "warn")),
  );
}

function agrees(answer, prediction, { task, tolerance, counted }) {
  if (task === "regression") return Math.abs(answer.value - prediction.value) <= tolerance;
  if (task === "classification") return answer.label === prediction.label;
  const same = (name) => answer.findings.includes(name) === prediction.findings.includes(name);
  return counted.every(same);
}

function decision({ decision, reasons, audit }) {
  if (decision === "accept") {
    const text = audit
      ? "It was drawn at random for a reader, which is how the model's real error rate is known."
      : "The input is familiar, and the model is sure enough to answer without a reader.";
    return notice("good", audit ? "Accepted, and audited" : "Accepted", text);
  }
  const reason = (code) => notice("warn", ...(REASONS[code] ?? [sentence(code)]));
  return [h("h2", "Why it went to review"), reasons.map(reason)];
}

function uncertainty({ uncertainty: { total, aleatoric, epistemic }, passes }, question) {
  if (total == null) return null;
  const regression = question.task === "regression";
  // A full bar is a toss-up between all the classes or, for a value, all the variance there is.
  const tossUp = () => question.counted?.length * Math.LN2 || Math.log(question.classes.length);
  const full = regression ? total : tossUp();
  const amount = (value) => (regression ? `±${number(Math.sqrt(value), 2)}` : value.toFixed(2));
  const parts =
    aleatoric == null || epistemic == null
      ? [["total", "In all", total]]
      : [
          ["aleatoric", "In the case (aleatoric)", aleatoric],
          ["epistemic", "In the model (epistemic)", epistemic],
        ];
  const bar = ([kind, , value]) => h(`span.${kind}`, { "--share": value / (full || 1) });
  const line = ([kind, name, value]) =>
    h("li", h(`span.swatch.${kind}`), h("span", name), h("span.figure", amount(value)));
  const unit = regression ? "Standard deviations" : "In nats";
  return section(
    "Where the doubt lies",
    !(regression && parts.length === 1) && h("div.track", parts.map(bar)),
    h("ul.legend", parts.map(line)),
    h("p.hint", `${unit}, from ${count(passes, "pass", "passes")}.`),
  );
}
