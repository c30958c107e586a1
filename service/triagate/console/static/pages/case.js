// One case: its input if that was kept, the model's answer, its reads and its history.

import { get } from "../api.js";
import { facts, h, notice, placeholder, problem } from "../dom.js";
import { showRevealed } from "../review/revealed.js";
import { createWorkspace } from "../review/workspace.js";
import { loadInput } from "../viewer/arrays.js";
import { createStage, emptyStage } from "../viewer/stage.js";
import { moment, readText, STATES, stateTag, urgencyTag } from "../words.js";

export async function casePage(main, caseId, { me, signal }) {
  const workspace = createWorkspace(main, "Case");
  const back = h("a", { href: "#/cases" }, "All cases");
  let view;
  try {
    view = await get(`/cases/${caseId}`);
    if (view.state === "failed") throw new Error(`Its input was refused. ${view.error.detail}`);
    if (!(view.state in STATES)) throw new Error("It waits for the model. Look again shortly.");
  } catch (error) {
    workspace.setBar(h("div.about"), back);
    workspace.setStage(emptyStage(placeholder("This case cannot be shown", problem(error))));
    return workspace.setPanel();
  }
  const [question, stage] = await Promise.all([
    get(`/console/cases/${caseId}/question`),
    stageFor(view, signal),
  ]);
  const tags = [stateTag(view.state), urgencyTag(view.urgency)];
  const { name, version } = view.model;
  const decidedBy = [h("strong", name), h("span.muted", `version ${version}`)];
  const about = h("div.about", decidedBy, h("code", view.case_id), tags);
  workspace.setBar(about, back);
  workspace.setStage(stage);
  if (view.decision) {
    return showRevealed(view, { workspace, question, viewer: stage.viewer, me, signal });
  }
  workspace.setPanel({
    body: [
      notice("info", "The model's answer is hidden", "You may still be asked to read this case."),
      facts([
        ["Received", moment(view.created_at)],
        view.due_at && ["Due", moment(view.due_at)],
        view.verdict && ["Verdict", readText(view.verdict)],
      ]),
    ],
  });
}

async function stageFor(view, signal) {
  const notKept = "Inputs are stored only for cases that go to a reader.";
  if (view.state === "accepted") return emptyStage(placeholder("The input was not kept", notKept));
  try {
    return createStage(await loadInput(view.case_id), signal);
  } catch (error) {
    if (error.code === "input_removed") {
      return emptyStage(placeholder("The input was removed", error.message));
    }
    return emptyStage(placeholder("The input cannot be shown", problem(error)));
  }
}
