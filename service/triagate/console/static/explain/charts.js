// A prediction, drawn for its task.

import { facts, h, section, tag } from "../dom.js";
import { structureColour } from "../viewer/render.js";
import { count, number, percent } from "../words.js";

const MOST_BARS = 6; // beyond these, only classes that the set or the reader names

export const predictionChart = (view, question, answer) =>
  ({ classification, multilabel, regression, segmentation })[question.task](view, question, answer);

function classification({ prediction, passes }, _, answer) {
  const { set } = prediction;
  return section(
    "Probabilities",
    bars(prediction, passes, set, "in the set", [answer?.label]),
    h("p.hint", `The set holds what the model cannot rule out: ${set.join(", ")}.`),
  );
}

function multilabel({ prediction, passes }, { classes, counted }, answer) {
  const others = classes.filter((name) => !counted.includes(name));
  return section(
    "Probability of each finding",
    bars(prediction, passes, prediction.possible, "possible", answer?.findings ?? []),
    others.length > 0 && h("p.hint", `The model makes no call on ${others.join(", ")}.`),
  );
}

function bars({ probabilities, votes }, passes, marked, mark, chosen) {
  const ranked = Object.entries(probabilities).sort((one, other) => other[1] - one[1]);
  const shown = ranked.filter(
    ([name], rank) => rank < MOST_BARS || marked.includes(name) || chosen.includes(name),
  );
  const bar = ([name, chance]) =>
    h(
      marked.includes(name) ? "li.marked" : "li",
      h(
        "div.line",
        h("span.name", name),
        marked.includes(name) && tag(mark, "info"),
        chosen.includes(name) && tag("you"),
        h("span.figure", percent(chance)),
      ),
      h("div.track", h("span", { "--share": chance })),
      passes > 1 && votes?.[name] > 0 && h("span.hint", `${votes[name]} of ${passes} passes`),
    );
  const hidden = ranked.length - shown.length;
  return h("ul.bars", shown.map(bar), hidden > 0 && h("li.hint", `and ${hidden} less likely`));
}

function regression({ prediction, passes, uncertainty }, { tolerance }, answer) {
  const { value } = prediction;
  const [low, high] = prediction.interval;
  const points = [low, high, value - tolerance, value + tolerance, answer?.value];
  const known = points.filter((point) => point != null);
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const place = (point) => 0.08 + (0.84 * (point - least)) / (most - least);
  const ends = { "--from": low == null ? 0 : place(low), "--to": high == null ? 1 : place(high) };
  return section(
    "Likely range",
    h(
      "div.scale",
      { "aria-hidden": "true" },
      h("span.interval", ends),
      h("span.mark.model", { "--at": place(value) }, "model"),
      answer?.value != null && h("span.mark.reader", { "--at": place(answer.value) }, "you"),
    ),
    facts([
      ["Interval", low == null || high == null ? "Unbounded" : `${number(low)} to ${number(high)}`],
      ["Counts as right within", `±${number(tolerance)}`],
      passes > 1 &&
        uncertainty.epistemic != null && [
          `Spread of ${count(passes, "pass", "passes")}`,
          `±${number(Math.sqrt(uncertainty.epistemic), 2)}`,
        ],
    ]),
  );
}

function segmentation({ prediction: { structures, shape }, passes }, { classes }) {
  const row = (name, position) =>
    h(
      "tr",
      h("td", h("span.swatch.filled", { "--colour": structureColour(position + 1) }), name),
      h("td.figure", structures[name].voxels),
      h("td.figure", structures[name].predicted_dice.toFixed(2)),
    );
  const unit = shape.length === 3 ? "Voxels" : "Pixels";
  const head = h("tr", h("th", "Structure"), h("th.figure", unit), h("th.figure", "Expected Dice"));
  return section(
    "The model's mask",
    h("table", h("thead", head), h("tbody", classes.slice(1).map(row))),
    passes > 1 && h("p.hint", `Expected Dice is how well its ${passes} passes overlap.`),
  );
}
