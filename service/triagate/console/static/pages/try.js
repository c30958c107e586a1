// Sending one file to a model, and seeing the decision explained.

import { get, query, request } from "../api.js";
import { filePicker, fill, h, keycap, placeholder, problem, select, succession } from "../dom.js";
import { modelSummary } from "../explain/model.js";
import { showRevealed } from "../review/revealed.js";
import { createWorkspace } from "../review/workspace.js";
import { bind } from "../shortcuts.js";
import { decodeFile } from "../viewer/arrays.js";
import { createStage, emptyStage } from "../viewer/stage.js";

const FORMATS = {
  image: "DICOM, PNG, JPEG, TIFF or .npy",
  volume: "NIfTI, multi-frame DICOM, a zip of a DICOM series, or .npy",
  table: "One row, as JSON or as CSV with a header",
};

export function tryPage(main, { me, models, rest, signal }) {
  const wanted = new URLSearchParams(rest).get("model");
  const model = models.find(({ name }) => name === wanted) ?? models[0];
  const workspace = createWorkspace(main, "Try");
  const nextFile = succession(signal);
  const about = h("div.about");
  const picker = filePicker(["Choose a file", keycap("C")], decide);
  const names = models.map(({ name }) => [name, name]);
  const onchange = ({ target }) => (location.hash = `/try${query({ model: target.value })}`);
  workspace.setBar(about, select("Model", names, { value: model.name, onchange }), picker.element);
  bind("Try", [{ keys: ["c"], help: "Choose a file", run: picker.open }], signal);

  function invite(error) {
    const zone = placeholder(
      "Drop a file here",
      h("p", FORMATS[model.input.kind]),
      h("button.primary", { onclick: picker.open }, "Browse"),
      error && problem(error),
      h("p.hint", "It becomes a real case: it is stored, and queued if it needs a reader."),
    );
    zone.classList.add("drop");
    fill(about, h("strong", "Try a model on one case"));
    workspace.setStage(emptyStage(zone));
    workspace.setPanel({ body: modelSummary(model) });
  }

  async function decide(file) {
    const shown = nextFile();
    workspace.setStage(emptyStage(placeholder("Deciding …", file.name)));
    workspace.setPanel({ body: modelSummary(model) });
    try {
      const headers = { "Content-Type": "application/octet-stream" };
      const sent = { method: "POST", body: file, headers };
      const view = await (await request(`/predict${query({ model: model.name })}`, sent)).json();
      const [question, stage] = await Promise.all([
        get(`/console/cases/${view.case_id}/question`),
        decodeFile(view.case_id, "input", file).then(
          (input) => createStage(input, shown),
          (error) => emptyStage(placeholder("The file cannot be shown", problem(error))),
        ),
      ]);
      if (shown.aborted) return;
      const link = h("a", { href: `#/cases/${view.case_id}` }, h("code", view.case_id));
      fill(about, h("strong", file.name), link);
      workspace.setStage(stage);
      showRevealed(view, { workspace, question, viewer: stage.viewer, me, signal: shown });
    } catch (error) {
      if (!shown.aborted) invite(error);
    }
  }

  const onDrag = (event) => {
    event.preventDefault();
    main.classList.toggle("dragging", event.type === "dragover");
    if (event.type !== "drop") return;
    const { files } = event.dataTransfer;
    if (files.length === 1) return decide(files[0]);
    nextFile();
    invite(new Error("Drop one file. Put a DICOM series in a zip first."));
  };
  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag, { signal });
  invite();
}
