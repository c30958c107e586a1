// The panel for a case whose model answer may be seen, from which a reader can amend their read.

import { post } from "../api.js";
import { h, keycap, notice, problem, succession } from "../dom.js";
import { explanation } from "../explain/explanation.js";
import { historyOf, readsOf } from "../explain/record.js";
import { overlap } from "../explain/overlap.js";
import { bind } from "../shortcuts.js";
import { fileLoader } from "../viewer/arrays.js";
import { modelOverlays, overlaySwitches, readerOverlays } from "../viewer/overlays.js";
import { createForm } from "./form.js";

/** `next`, if given, opens the next case. */
export function showRevealed(view, { workspace, question, viewer, me, next, signal }) {
  const nextPanel = succession(signal);
  const caseId = view.case_id;
  const load = fileLoader(caseId);
  const ownRead = () => view.reads?.findLast((read) => read.reviewer === me.name);

  function explain() {
    const shown = nextPanel();
    const own = ownRead();
    const amendable = own && !own.amendment && (viewer || question.task !== "segmentation");
    const outlines = (view.reads ?? []).map((read) => [
      read === own ? "Your outline" : `${read.reviewer}'s outline`,
      read.amendment ?? read,
    ]);
    const overlays = [
      ...modelOverlays(view.prediction ?? {}, question.classes ?? []),
      ...readerOverlays([...outlines, ["Ground truth", view.truth]]),
    ];
    const masks = [(own?.amendment ?? own)?.mask, view.prediction?.mask];
    const shortcuts = [
      next && { keys: ["Enter"], shown: ["Enter"], help: "Next case", run: next },
      amendable && { keys: ["a"], help: "Amend your read", run: amend },
    ];
    if (next || amendable) bind("After the read", shortcuts, shown);
    workspace.setPanel({
      body: [
        explanation(view, question, own, [
          masks.every(Boolean) && overlap(load, ...masks, question.classes),
          overlaySwitches(viewer, load, overlays, shown),
        ]),
        readsOf(view),
        !next && historyOf(view),
      ],
      footer: [
        amendable && h("button", { onclick: amend }, "Amend", keycap("A")),
        next && h("button.primary", { onclick: next }, "Next case", keycap("Enter")),
      ],
    });
  }

  async function amend() {
    const shown = nextPanel();
    const own = ownRead();
    const send = async (amendment) => {
      view = await post(`/reviews/${caseId}/amendment`, amendment);
      if (!shown.aborted) explain();
    };
    const form = await createForm({
      question: { ...question, starting_mask: null },
      caseId,
      viewer,
      start: { ...own, note: null },
      outcomes: [],
      action: "Save amendment",
      send,
      signal: shown,
    }).catch((error) => ({ body: problem(error) }));
    if (shown.aborted) return;
    bind("Amendment", [{ keys: ["Escape"], shown: ["Esc"], help: "Cancel", run: explain }], shown);
    workspace.setPanel({
      body: [
        notice("info", "Amendment", "Allowed once, soon after. Your first read is kept."),
        form.body,
      ],
      footer: [h("button", { onclick: explain }, "Cancel", keycap("Esc")), form.footer],
      focus: form.focus,
    });
  }

  explain();
}
