// What a model takes, and what its certificate promises.

import { facts, h, notice, section } from "../dom.js";
import { number, sentence } from "../words.js";

const share = (value) => `${number(100 * value, 3)}%`;

export function modelSummary(model) {
  const { name, version, task, classes, input, certificate } = model;
  const size = [...input.size, ...input.tile].join(" × ");
  return [
    h("div.headline", h("div", h("span.muted", "Model"), h("strong", name))),
    promise(model),
    section(
      "About",
      facts([
        ["Task", sentence(task)],
        ["Input", input.kind === "table" ? `${input.columns.length} measurements` : input.kind],
        size && ["Works at", size],
        ["Checked on", `${certificate.certification_cases} cases`],
        ["Of those, accepted", share(certificate.accepted / certificate.certification_cases)],
        ["Version", h("code", version)],
      ]),
    ),
    classes.length > 0 && section("Classes", h("p", classes.join(", "))),
    input.kind === "table" && section("Measurements", h("p.hint", input.columns.join(", "))),
  ];
}

function promise({ certified, not_certified_because, certificate: { confidence, bounds } }) {
  if (!certified)
    return notice("warn", "Not certified", `This is because ${not_certified_because}.`);
  return notice(
    "good",
    "Certified",
    `With ${share(confidence)} confidence, at most ${share(bounds[0].limit)} of accepted answers ` +
      "are errors, on average over patients like those it was checked on.",
  );
}
