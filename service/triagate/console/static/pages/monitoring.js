// Whether each model's promise still holds.

import { get, may, post } from "../api.js";
import { facts, fill, h, notice, problem, section, select, tag } from "../dom.js";
import { histogram, interval, share } from "../monitoring/charts.js";
import { count, moment } from "../words.js";

const REFRESH_MS = 5000;
const SIGNS = {
  total: "Total uncertainty",
  aleatoric: "Aleatoric uncertainty",
  epistemic: "Epistemic uncertainty",
  distance: "Feature distance",
  acceptance: "Acceptance",
};
const GROUPS = { predicted: "Predicted", true: "Truly", site: "At" };
const CAUSES = {
  audits: () => "Audits showed that the error bound is broken. Recalibrate or retrain it.",
  admin: ({ by }) => `${by} paused it.`,
  monitor_stalled: () => "The monitor has stopped. This ends by itself when it goes on.",
};

export async function monitoringPage(main, { me, models, rest, signal }) {
  const first = await get("/monitoring");
  const troubled = first.models.find((each) => each.paused || each.drift_alarm || exceeds(each));
  const named = models.find((model) => `/${model.name}` === rest);
  const { name } = named ?? troubled ?? models[0];
  const onchange = (event) => (location.hash = `/monitoring/${event.target.value}`);
  const options = models.map((model) => [model.name, model.name]);
  const chooser = select("Model", options, { value: name, onchange });
  const [status, body, faults] = [h("div", { role: "status" }), h("div.cards"), h("div")];
  const control = h("button", { onclick: toggle, hidden: !may(me, "admin") });
  const head = h("header", h("h1", "Monitoring"), chooser, control);
  const scope = h("p.muted");
  fill(main, h("div.listing.monitoring", head, scope, faults, status, body));

  let report;
  function show(all) {
    report = all.models.find((each) => each.name === name);
    if (!report) return complain(new Error(`${name} is no longer served.`));
    fill(faults);
    const decided = `has decided ${count(report.cases, "case")}. Each version has its own figures.`;
    fill(scope, "Version ", h("code", report.version), ` ${decided}`);
    fill(control, report.paused?.at ? "Resume" : "Pause");
    const now = standing(report);
    if (now.textContent !== status.textContent) fill(status, now);
    fill(body, promises(report), drift(report), groups(report));
  }
  const complain = (error) => fill(faults, problem(error));
  const refresh = () => get("/monitoring").then(show, complain);

  async function toggle() {
    const [action, question] = report.paused?.at
      ? ["resume", `Let ${name} accept cases again? Do this only if the cause is gone.`]
      : ["pause", `Send every case of ${name} to review?`];
    if (confirm(question)) await post(`/models/${name}/${action}`).then(refresh, complain);
  }

  show(first);
  if (signal.aborted) return;
  const timer = setInterval(refresh, REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}

/** A pause needs stronger evidence than the interval does, and forgets it on resuming. */
const exceeds = ({ max_error, groups }) =>
  max_error !== null && groups[0].accepted_error.low > max_error;

function standing(report) {
  const { paused, drift_alarm, audit_rate, max_error, groups, cases, labels, blind } = report;
  if (paused) {
    const title = `Paused${paused.at ? ` since ${moment(paused.at)}` : ""}`;
    return notice("bad", title, `Every case goes to review. ${CAUSES[paused.cause](paused)}`);
  }
  if (exceeds(report)) {
    const scope = "That is over this version's whole service. It is not paused, and accepts cases.";
    return notice("bad", "The audits so far show more errors than the bound", scope);
  }
  if (drift_alarm) {
    const audits = `${share(audit_rate)} of accepted cases are audited`;
    return notice("warn", "The cases have changed", `${audits}, to see if answers got worse.`);
  }
  const { value, high } = groups[0].accepted_error;
  if (max_error === null) return notice("warn", "No error bound", "Audits cannot pause it.");
  if (labels.disputed) {
    const title = `Disputed audits wait for another reader: ${labels.disputed}`;
    return notice("warn", title, "They contradict the model, and cannot pause it until they settle.");
  }
  if (!blind) {
    const why = "Readers correct the model's masks, so they miss some of its errors.";
    return notice("warn", "These figures are not blind", why);
  }
  if (value === null && labels.unusable) {
    return notice("warn", "The error is not measured", "No audit has given a blind answer.");
  }
  if (value === null) return notice("info", "Too early to say", "No audit has been counted yet.");
  const seen = `No alarm in force, after ${count(cases, "case")}.`;
  if (high <= max_error) return notice("good", "The audits so far confirm the bound", seen);
  return notice("info", "The audits neither confirm nor break the error bound yet", seen);
}

function promises(report) {
  const { accepted_error, coverage } = report.groups[0];
  const { labels, queue, max_error, coverage_target, coverage_floor, agreement } = report;
  const minutes = Math.floor(queue.age_seconds / 60);
  const raised = report.audit_rate !== report.usual_audit_rate;
  const usually = raised ? `, usually ${share(report.usual_audit_rate)}` : "";
  const agreed = report.second_reads ? `${share(agreement)} of ${report.second_reads}` : "None yet";
  const range = ({ low, high }) => (low === null ? "Unknown" : `${share(low)} to ${share(high)}`);
  const cases = ({ best, worst }) =>
    share(best) !== share(worst) &&
    ["Missing labels", `${share(best)} at best, ${share(worst)} at worst`];
  const card = (title, estimate, mark, ...more) =>
    section(
      title,
      h("p.figure", share(estimate.value)),
      interval(estimate, mark),
      facts([["95% interval", range(estimate)], cases(estimate), ...more]),
    );
  return h(
    "div.row",
    card(
      "Error among accepted cases",
      accepted_error,
      max_error,
      max_error !== null && ["Certified bound (the mark)", share(max_error)],
      ["Audits counted", accepted_error.labels],
      max_error !== null && ["Evidence towards a pause", share(report.pause_evidence)],
    ),
    card(
      "Coverage",
      coverage,
      coverage_target,
      ["Target (the mark)", share(coverage_target)],
      coverage_floor !== null && ["Normal down to", share(coverage_floor)],
      ["Labels counted", coverage.labels],
    ),
    section(
      "Readers",
      facts([
        ["Audit rate", `${share(report.audit_rate)}${usually}`],
        ["In the queue, of any version", queue.depth],
        ["Disputed, not settled", labels.disputed],
        ["Overdue", queue.overdue],
        ["The next case has waited", `${Math.floor(minutes / 60)} h ${minutes % 60} min`],
        ["Settled with no blind label", labels.unusable],
        ["Agreement in second reads", agreed],
      ]),
    ),
  );
}

function drift(report) {
  const figure = ([name, sign]) =>
    h(
      "figure",
      h("figcaption", SIGNS[name], sign.alarm && tag("Alarm", "warn")),
      histogram(sign, name === "acceptance" ? ["Deferred", "Accepted"] : ["Low", "High"]),
      h("p.muted", `Shift: ${share(sign.shift)}`),
    );
  const apart = report.false_alarm_cases.toLocaleString();
  return section(
    "Drift",
    h(
      "p.muted",
      "Recent cases (blue) beside the calibration data (grey). " +
        `False alarms are at least ${apart} cases apart, on average.`,
    ),
    h("div.row.signs", Object.entries(report.drift).map(figure)),
  );
}

function groups({ groups }) {
  const cell = (estimate) => {
    if (!estimate) return "–";
    const { value, low, high } = estimate;
    return [share(value), value !== null && h("span.muted", ` (${share(low)} to ${share(high)})`)];
  };
  const row = (group) =>
    h(
      "tr",
      h("th", { scope: "row" }, `${GROUPS[group.kind]} ${group.name}`),
      [group.accepted_error, group.coverage, group.miss_rate].map((each) => h("td", cell(each))),
    );
  const columns = ["Group", "Error among accepted", "Coverage", "Accepted and wrong, of all"];
  const head = h("thead", h("tr", columns.map((name) => h("th", name))));
  const note = "All figures cover this bundle's whole service. The bound is not promised per group.";
  const table = h("table", head, h("tbody", groups.slice(1).map(row)));
  return groups.length > 1 && section("By class and site", h("p.muted", note), table);
}
