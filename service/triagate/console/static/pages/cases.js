// Finding cases. The filters live in the address, so that Back returns to the same list.

import { get, may, query } from "../api.js";
import { fill, h, placeholder, problem, select } from "../dom.js";
import { bind } from "../shortcuts.js";
import { answerText, count, moment, readText, STATES, stateTag, urgencyTag } from "../words.js";
import { casePage } from "./case.js";

const PAGE_SIZE = 50;
const COLUMNS = ["Case", "Received", "Model", "Urgency", "State", "Model's answer", "Verdict"];

export async function casesPage(main, context) {
  const { me, models, rest, signal } = context;
  if (rest.startsWith("/")) return casePage(main, rest.slice(1), context);

  const filters = Object.fromEntries(new URLSearchParams(rest));
  const form = filterForm(filters, models, may(me, "predict"));
  const rows = h("tbody");
  const end = h("div.end", { role: "status" });
  const head = h("thead", h("tr", ...COLUMNS.map((name) => h("th", name))));
  fill(main, h("div.listing", h("h1", "Cases"), form, h("table", head, rows), end));

  const step = (key) => {
    const links = [...rows.querySelectorAll("a")];
    links[Math.max(0, links.indexOf(document.activeElement) + (key ? -1 : 1))]?.focus();
  };
  const shortcuts = [
    { keys: ["/"], help: "Search", run: () => form.elements.id.focus() },
    { keys: ["j", "k"], help: "Next or previous case; Enter opens it", run: step, repeats: true },
  ];
  bind("Cases", shortcuts, signal);

  async function load(cursor) {
    const { model, state, decision, from, to } = filters;
    const wanted = { model, state, decision, since: midnight(from, 0), until: midnight(to, 1) };
    try {
      fill(end, "Loading …");
      const page = await get(`/cases${query({ ...wanted, cursor, limit: PAGE_SIZE })}`);
      if (page.cursor && !page.cases.length && !signal.aborted) return load(page.cursor);
      rows.append(...page.cases.map(row));
      const more = page.cursor && h("button", { onclick: () => load(page.cursor) }, "Show more");
      if (more || rows.children.length) fill(end, count(rows.children.length, "case"), more);
      else fill(end, placeholder("No case matches", "Try fewer filters."));
    } catch (error) {
      fill(end, problem(error));
    }
  }
  await load();
}

/** The start of a day, or of a later one, in this computer's time zone. */
function midnight(date, daysLater) {
  const day = new Date(`${date}T00:00`);
  day.setDate(day.getDate() + daysLater);
  return day.toJSON();
}

function filterForm(filters, models, mayFilterDecisions) {
  const list = (label, name, options) =>
    select(label, [["", "Any"], ...options], { name, value: filters[name] });
  const field = (label, attributes) =>
    h(
      "label.field",
      h("span", label),
      h("input", { value: filters[attributes.name], ...attributes }),
    );
  const search = (event) => {
    event.preventDefault();
    const { id, ...chosen } = Object.fromEntries(new FormData(event.currentTarget));
    location.hash = `/cases${id.trim() ? `/${encodeURIComponent(id.trim())}` : query(chosen)}`;
  };
  const states = Object.entries(STATES).map(([state, [text]]) => [state, text]);
  const decisions = Object.entries({ accept: "Accepted", review: "Sent to review" });
  return h(
    "form.filters",
    { role: "search", onsubmit: search },
    field("Case ID", { name: "id", type: "search", autocomplete: "off" }),
    list(
      "Model",
      "model",
      models.map(({ name }) => [name, name]),
    ),
    list("State", "state", states),
    mayFilterDecisions && list("Decision", "decision", decisions),
    field("From", { name: "from", type: "date" }),
    field("To", { name: "to", type: "date" }),
    h("button.primary", "Search"),
  );
}

function row(view) {
  const { case_id, verdict } = view;
  const absent = (text) => h("span.muted", text);
  const answer = view.decision ? answerText(view.prediction) : absent("Hidden until you read it");
  const cells = [
    h("a", { href: `#/cases/${case_id}` }, h("code", case_id)),
    moment(view.created_at),
    view.model.name,
    urgencyTag(view.urgency),
    stateTag(view.state),
    answer ?? absent("None"),
    verdict ? [readText(verdict), absent(` · ${verdict.reviewer}`)] : absent("–"),
  ];
  return h("tr", ...cells.map((cell) => h("td", cell)));
}
