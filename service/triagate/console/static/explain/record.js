// What people said of a case, and what happened to it.

import { h, section, tag } from "../dom.js";
import { answerText, clock, moment, readText, sentence } from "../words.js";

const EVENTS = {
  "case.opened": "Received and decided",
  "case.claimed": "Opened for reading",
  "case.released": "Handed back",
  "case.disputed": "The read contradicts the accepted answer",
  "case.reviewed": "Settled",
  "case.truth": "Ground truth added",
};

const entry = (who, text, { at, note }, ...marks) =>
  h(
    "li",
    h("div.line", h("strong", text), marks),
    h("span.hint", [who, at && moment(at)].filter(Boolean).join(" · ")),
    note && h("blockquote", note),
  );

export function readList(reads, truth) {
  const entries = reads.map(({ amendment, ...read }) => [
    entry(read.reviewer, readText(read), read, read.blind === false && tag("not blind", "warn")),
    amendment && entry(read.reviewer, answerText(amendment), amendment, tag("amendment", "info")),
  ]);
  const known = truth && entry(truth.source, answerText(truth), truth, tag("ground truth", "good"));
  return h("ul.reads", entries, known);
}

export const readsOf = ({ reads = [], truth }) =>
  Boolean(reads.length || truth) && section("Reads", readList(reads, truth));

export function historyOf({ history }) {
  const event = ({ type, at, actor }) =>
    h(
      "li",
      h("span", EVENTS[type] ?? sentence(type.split(".").pop())),
      h("span.hint", `${actor} · ${clock(at)}`),
    );
  return history && section("History", h("ol.history", history.map(event)));
}
