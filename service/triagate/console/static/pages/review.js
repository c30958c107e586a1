// Working the queue: claim, read blind, submit, see what the model said, and go on.

import { get, may, post, query } from "../api.js";
import { fill, h, keycap, notice, placeholder, problem, select, succession, tag } from "../dom.js";
import { readList } from "../explain/record.js";
import { Desk } from "../review/desk.js";
import { createForm } from "../review/form.js";
import { showRevealed } from "../review/revealed.js";
import { createWorkspace } from "../review/workspace.js";
import { bind } from "../shortcuts.js";
import { fileLoader } from "../viewer/arrays.js";
import { overlaySwitches, readerOverlays } from "../viewer/overlays.js";
import { createStage, emptyStage } from "../viewer/stage.js";
import { moment, urgencyTag } from "../words.js";

const WAIT_SECONDS = 20;

export function reviewPage(main, { me, models, rest, signal }) {
  const model = new URLSearchParams(rest).get("model") ?? "";
  const desk = new Desk(model, signal);
  const workspace = createWorkspace(main, "Review");
  const nextCase = succession(signal);
  const about = h("div.about");
  const waiting = h("span.muted", { role: "status" });
  const filter = select("Model", [["", "All"], ...models.map(({ name }) => [name, name])], {
    value: model,
    onchange: ({ target }) => (location.hash = `/review${query({ model: target.value })}`),
  });
  let unopened = null;
  workspace.setBar(about, waiting, models.length > 1 && filter);

  function standBy(title, ...text) {
    fill(about);
    workspace.setStage(emptyStage(placeholder(title, ...text)));
    workspace.setPanel();
  }

  function pause(open, title, text) {
    standBy(title, text, h("button.primary", { onclick: next }, "Continue", keycap("Enter")));
    bind("Queue", [{ keys: ["Enter"], shown: ["Enter"], help: "Continue", run: next }], open);
  }

  async function countWaiting() {
    const depth = await get("/reviews").catch(() => null);
    fill(waiting, depth && `${model ? (depth.models[model] ?? 0) : depth.waiting} in the queue`);
  }

  async function next() {
    const open = nextCase();
    let hold = null;
    standBy("Opening the next case …");
    try {
      hold = await desk.take();
      // Only now, or a case that cannot be opened would bar the way to all the others.
      if (unopened) await desk.release(unopened);
      unopened = null;
      countWaiting();
      if (!hold) standBy("No case is waiting for you", "The next one will open here by itself.");
      while (!hold && !open.aborted) {
        if (desk.idle) return pause(open, "Paused", "No case is held while you are away.");
        hold = await desk.take(WAIT_SECONDS);
        countWaiting();
      }
      if (hold) await read(hold, open);
    } catch (error) {
      if (open.aborted) return;
      unopened = hold ?? unopened;
      pause(nextCase(), "The next case could not be opened", problem(error));
    }
  }

  async function read(hold, open) {
    const { claim } = hold;
    const caseId = claim.case_id;
    const input = await hold.input;
    if (open.aborted) return;
    const { element, viewer } = createStage(input, open);
    const nextStep = succession(open);
    const reading = nextStep();

    async function send(verdict) {
      let view;
      hold.sending = true;
      try {
        view = await post(`/reviews/${caseId}/verdict`, { lease: claim.lease, ...verdict });
      } catch (error) {
        if (error.status !== 409) throw error;
        desk.settle(hold);
        return pause(nextCase(), "This read came too late to count", h("p", error.message));
      } finally {
        hold.sending = false;
      }
      desk.settle(hold);
      countWaiting();
      const signal = nextStep();
      showRevealed(view, { workspace, question: claim, viewer, me, next, signal });
    }

    const form = await createForm({
      question: claim,
      caseId,
      viewer,
      start: claim.draft,
      resumable: true,
      outcomes: ["cannot_tell", "poor_image", ...(claim.second_opinions ? ["second_opinion"] : [])],
      action: "Submit read",
      send,
      signal: reading,
    });
    if (open.aborted) return;
    const standing = h("div", { role: "status" }, briefing(claim, me));
    hold.onLost = () =>
      fill(standing, notice("warn", "This case went back to the queue", "Submit to keep a draft."));
    const outlines = readerOverlays(claim.reads.map((each, at) => [`Read ${at + 1}`, each]));
    fill(about, heading(claim));
    workspace.setStage({ element });
    workspace.setPanel({
      ...form,
      body: [standing, overlaySwitches(viewer, fileLoader(caseId), outlines, reading), form.body],
    });
    desk.preload((urgency) => open.aborted || about.append(tag(`Next: ${urgency}`, "warn")));
  }

  next();
}

function heading({ case_id, model, urgency, due_at }) {
  const overdue = Date.parse(due_at) < Date.now();
  return [
    h("strong", model.name),
    h("code", { title: "Case" }, case_id),
    urgencyTag(urgency),
    due_at && tag(`${overdue ? "Was due" : "Due"} ${moment(due_at)}`, overdue ? "bad" : "plain"),
  ];
}

function briefing({ reads, draft, starting_mask }, me) {
  const blind = may(me, "predict")
    ? "This key can also ask the model, so its reads are recorded as not blind."
    : "Blind read: the model's answer is shown once you submit.";
  return [
    reads.length > 0
      ? [notice("warn", "Two readers differ", "Your read settles the case."), readList(reads)]
      : h("p.hint", starting_mask ? "Not blind: you start from the model's mask." : blind),
    draft && notice("info", "Your draft is back", "Check it, then submit."),
  ];
}
