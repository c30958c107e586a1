// How far the reader's mask and the model's agree.

import { facts, fill, h, section } from "../dom.js";

/** Fills itself in once both masks have come. */
export function overlap(load, ownLink, modelLink, classes) {
  const figures = h("div", h("p.hint", "Comparing …"));
  Promise.all([load(ownLink), load(modelLink)]).then(
    ([own, model]) => fill(figures, facts(dice(own.values, model.values, classes))),
    (error) => fill(figures, h("p.hint", error.message)),
  );
  return section("Overlap of your mask and the model's", figures);
}

function dice(one, other, classes) {
  const sizes = new Float64Array(classes.length);
  const shared = new Float64Array(classes.length);
  for (let at = 0; at < one.length; at++) {
    sizes[one[at]]++;
    sizes[other[at]]++;
    if (one[at] === other[at]) shared[one[at]]++;
  }
  const text = (number) =>
    sizes[number] ? `Dice ${((2 * shared[number]) / sizes[number]).toFixed(2)}` : "In neither";
  return classes.map((name, number) => [name, text(number)]).slice(1);
}
