// Signing in, the bar at the top, and which page the address names.

import { get, may, session } from "./api.js";
import { fill, h, keycap, placeholder, problem, succession } from "./dom.js";
import { casesPage } from "./pages/cases.js";
import { monitoringPage } from "./pages/monitoring.js";
import { reviewPage } from "./pages/review.js";
import { signInPage } from "./pages/sign-in.js";
import { tryPage } from "./pages/try.js";
import { bind, showShortcuts } from "./shortcuts.js";

// A page is `show(main, {me, models, rest, signal})`, where `rest` is the address after its name
// and `signal` aborts when the user leaves. A new page is one file and one line here.
const PAGES = [
  { name: "review", title: "Review", roles: ["review"], show: reviewPage },
  { name: "try", title: "Try", roles: ["predict"], show: ofAModel(tryPage) },
  { name: "cases", title: "Cases", roles: ["review", "predict"], show: casesPage },
  { name: "monitoring", title: "Monitoring", roles: ["monitor"], show: ofAModel(monitoringPage) },
];

const nextVisit = succession();

/** A service may start with no model, and wait for one. */
function ofAModel(show) {
  const advice = "An admin can upload a bundle with POST /models, and then promote it.";
  return (main, context) =>
    context.models.length
      ? show(main, context)
      : fill(main, placeholder("No model is served yet", advice));
}

async function route() {
  const signal = nextVisit();
  const link = location.hash.match(/^(?:#|(?<page>#\/\w+)\?)key=(?<key>.+)/)?.groups;
  if (link) {
    session.begin(link.key);
    history.replaceState(null, "", location.pathname + (link.page ?? ""));
  }
  if (!session.key) return signOut();

  const main = h("main");
  try {
    const [me, models] = await Promise.all([get("/me"), get("/models")]);
    if (signal.aborted) return;
    const pages = PAGES.filter(({ roles }) => roles.some((role) => may(me, role)));
    const [, name, rest = ""] = location.hash.match(/^#\/(\w+)(.*)/) ?? [];
    const page = pages.find((each) => each.name === name) ?? pages[0];
    document.title = `${page.title} · Triagate`;
    fill(document.body, topBar(me, pages, page), main);
    bind("Anywhere", [{ keys: ["?"], help: "Show these shortcuts", run: showShortcuts }], signal);
    await page.show(main, { me, models, rest, signal });
  } catch (error) {
    if (signal.aborted) return;
    const again = h("button", { onclick: route }, "Try again");
    fill(main, placeholder("This page could not be shown", problem(error), again));
    if (!main.isConnected) fill(document.body, main);
  }
}

function signOut(error) {
  nextVisit(); // first, since handing cases back needs the key
  session.end();
  document.title = "Sign in · Triagate";
  fill(document.body, signInPage(error, route));
  document.querySelector("input").focus();
}

function topBar(me, pages, current) {
  const link = (page) =>
    h("a", { href: `#/${page.name}`, "aria-current": page === current && "page" }, page.title);
  return h(
    "header.top",
    h("span.brand", h("img", { src: "/console/static/icon.svg", alt: "" }), "Triagate"),
    h("nav", { "aria-label": "Pages" }, pages.map(link)),
    h("button.quiet", { onclick: showShortcuts }, "Keyboard", keycap("?")),
    h("span.who", me.name),
    h("button.quiet", { onclick: () => signOut() }, "Sign out"),
  );
}

addEventListener("hashchange", route);
addEventListener("refused", (event) => session.key && signOut(event.detail));
addEventListener("pagehide", nextVisit);
addEventListener("pageshow", (event) => event.persisted && route());
route();
