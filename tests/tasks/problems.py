"""Table problems whose model is the identity, so that a row is the model's output."""

import numpy as np
from onnx import helper

from tests.support import write_model
from triagate.library import build, predict


def build_on_outputs(folder, outputs, labels, task, output, policy, classes=(), method="softmax"):
    unknown = ', blank = "unknown"' if task == "multilabel" else ""
    width = outputs.shape[1]
    write_model(folder / "m.onnx", [helper.make_node("Identity", ["x"], ["y"])], {}, (width,))
    (folder / "model.toml").write_text(f"""
        name = "problem"
        task = "{task}"
        classes = {list(classes)}
        model = {{ files = ["m.onnx"], output = "{output}" }}
        input = {{ kind = "table", columns = {[f"c{n}" for n in range(width)]} }}
        uncertainty = {{ method = "{method}" }}
        data = {{ held_out = true{unknown} }}
        [policy]
        {policy}
    """)
    np.savez(folder / "data.npz", features=outputs, labels=labels)
    return build(folder / "model.toml", folder / "data.npz", folder / "bundle", force=True)


def decide(bundle, outputs):
    """The results, their predictions, and which were accepted."""
    np.savez(bundle.path.parent / "new.npz", features=outputs)
    results = list(predict(bundle.path, bundle.path.parent / "new.npz"))
    accepted = np.array([result["decision"] == "accept" for result in results])
    return results, [result["prediction"] for result in results], accepted


def send_verdict(server, content, **answer):
    """Post a case that must be deferred, claim it, and give `answer`."""
    reply = server.http.post("/predict", content=content).json()
    claim = server.http.post("/reviews/claim").json()
    assert claim["case_id"] == reply["case_id"]

    def settle(**answer):
        body = {"lease": claim["lease"], **answer}
        return server.http.post(f"/reviews/{claim['case_id']}/verdict", json=body)

    assert settle().status_code == 422
    return reply, settle(**answer).json()["verdict"]
