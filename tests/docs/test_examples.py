"""The manual's blocks of code, taken from its pages and run on small models."""

import json
import re
import shutil
import sys
import tomllib

import numpy as np
import pytest

from loadtests.servers import Redis, redis_program
from tests.docs import examples
from tests.docs.pages import BLOCKS, NOT_CODE, NOT_RUN, RUN_ELSEWHERE, block, is_run
from tests.docs.terminal import Terminal
from tests.hospital.studies import image, new_uid
from tests.inputs.samples import ct_slices
from tests.peers import eventually, read_next
from tests.support import ROOT, encode, need
from triagate.library import build
from triagate.serving.site import Site
from triagate.spec import Spec

DESCRIPTION = block("model-toml.md", 'name = "blood-cells"')
START_REDIS = block("storage.md", "redis-server")
START_SERVICE = block("api.md", "triagate serve")
FINDINGS = {"task": "multilabel", "classes": ["Effusion", "Pneumothorax"]}
FRAGMENTS = {  # each with what the rest of its file would say
    "sets": (block("model-toml.md", "sets ="), {"classes": ["normal", "pneumonia"]}),
    "findings": (block("model-toml.md", "rule_out"), FINDINGS),
    "labels": (block("data.md", "other_findings"), FINDINGS),
    "imagenet": (block("inputs.md", "ImageNet"), {}),
    "scope": (block("inputs.md", "[input.scope]"), {}),
}
TAKEN = [DESCRIPTION, START_REDIS, START_SERVICE, *(shown for shown, _ in FRAGMENTS.values())]


def runs(**places):
    """Gives a test the block at each (page, words), and counts it as run."""
    blocks = [block(*place) for place in places.values()]
    TAKEN.extend(blocks)
    return pytest.mark.parametrize(tuple(places), [tuple(blocks)], ids=[blocks[0].page])


def replies(printed):
    return [json.loads(line) for line in printed.splitlines() if line.startswith("{")]


def test_every_block_is_run_or_has_a_reason_not_to_be():
    shell = [each for each in BLOCKS if each.language == "sh"]
    excused = [each for each in shell if not any(map(is_run, each.commands))]
    assert [
        each
        for each in BLOCKS
        if each not in TAKEN + excused
        and each.language not in NOT_CODE
        and (each.page, each.language) not in RUN_ELSEWHERE
    ] == []
    commands = [line for each in shell for line in each.commands]
    assert [each for each in NOT_RUN if not any(re.search(each, line) for line in commands)] == []


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The model that model-toml.md describes, labelled cases, and the bundle that it builds."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "model.toml").write_text(DESCRIPTION.text)
    examples.write_cell_model(folder / "cnn.onnx")
    examples.write_class_folders(folder / "labelled", 450)
    examples.write_class_folders(folder / "test", 30, seed=1)
    shutil.copytree(folder / "test" / "monocyte", folder / "scans")
    (folder / "cell.png").write_bytes(examples.strange_cell())
    (folder / "scan.dcm").write_bytes(image(examples.cells(1)[0][0, ..., 0], new_uid()))
    build(folder / "model.toml", folder / "labelled", folder / "bundles/blood-cells")
    return folder


@pytest.fixture
def terminal(project, tmp_path):
    with Terminal(shutil.copytree(project, tmp_path / "work")) as opened:
        yield opened


@pytest.fixture(scope="module")
def served(project, tmp_path_factory):
    """The service that api.md starts, on the Redis that storage.md starts."""
    need(redis_program())
    folder = shutil.copytree(project, tmp_path_factory.mktemp("served") / "work")
    shutil.copytree(ROOT / "models/chest-xray/bundle", folder / "bundles/chest-xray")
    (start_redis,) = START_REDIS.commands
    with (
        Redis(folder / "redis", *start_redis.split()[1:]) as redis,
        Terminal(folder, TRIAGATE_REDIS_URL=redis.url) as opened,
    ):
        opened.ports["6379"] = redis.port
        opened.run(*START_SERVICE.commands)
        yield opened


@runs(
    start=("README.md", "triagate init"),
    reply=("README.md", '"case_id"'),
    backup=("storage.md", "triagate backup"),
    recalibrate=("monitoring.md", "triagate recalibrate"),
)
def test_from_a_model_to_an_answer_and_a_second_bundle(terminal, start, reply, backup, recalibrate):
    folder = terminal.folder
    (folder / "model.toml").unlink()
    (folder / "cnn.onnx").rename(folder / "model.onnx")
    init, *rest = filter(is_run, start.commands)
    assert "To do before building" in terminal.run(init)
    examples.fill_in(toml := folder / "model.toml")
    # Or one time in twenty the first case is audited, and the rest are thinned to its chance.
    toml.write_text(toml.read_text().replace("[policy]", "[policy]\naudit_rate = 0"))
    printed = terminal.run(*rest)
    assert "at most 2% of accepted answers are wrong" in printed
    answer, shown = replies(printed)[-1], json.loads(reply.text)
    assert answer.keys() == shown.keys()
    assert answer["prediction"].keys() == shown["prediction"].keys()

    assert "monday.backup is whole" in terminal.run(*backup.commands)

    http = terminal.server.http
    read_next(terminal.server, label="monocyte")
    http.post("/models/model/pause").raise_for_status()
    eventually(lambda: 'triagate_paused{model="model"} 1' in http.get("/metrics").text)
    for pixels, label in zip(*examples.cells(30, seed=2), strict=True):
        http.post("/predict", content=encode(pixels)).raise_for_status()
        read_next(terminal.server, label=examples.CELLS[label])
    terminal.server.stop()
    terminal.run(*recalibrate.commands)
    assert terminal.server.http.get("/models").text.count(answer["model"]["version"]) == 0


@runs(commands=("model-toml.md", "triagate build"), library=("model-toml.md", "triagate.library"))
def test_build_and_predict(terminal, commands, library, monkeypatch, capsys):
    shutil.rmtree(terminal.folder / "bundles")
    lines = replies(terminal.run(*commands.commands))
    assert [line["prediction"]["label"] for line in lines] == ["monocyte"] * 10

    asked = []
    monkeypatch.setattr("triagate.api.server.serve", asked.append)  # it would never return
    monkeypatch.chdir(terminal.folder)
    exec(library.text, {})
    assert capsys.readouterr().out.count(".png ") == 10
    assert (terminal.folder / "report.html").exists()
    assert [each.name for each in asked[0].bundles] == ["blood-cells"]


@runs(evaluate=("evaluation.md", "triagate evaluate"))
def test_evaluate(terminal, evaluate):
    images, labels = examples.cells(30, seed=3)
    np.savez(terminal.folder / "blood.npz", test_images=images, test_labels=labels)
    np.savez(terminal.folder / "retina.npz", test_images=255 - images // 4, test_labels=labels)
    terminal.run(*evaluate.commands)
    assert "retina" in (terminal.folder / "report.html").read_text()


@runs(inspect=("inputs.md", "triagate inspect"), ct=("inputs.md", "CT, in tiles"))
def test_inspect(terminal, inspect, ct):
    (terminal.folder / "series").mkdir()
    for number, file in enumerate(ct_slices()):
        (terminal.folder / "series" / f"{number}.dcm").write_bytes(file)
    head = 'name = "ct"\ntask = "segmentation"\nclasses = ["background", "bone"]\n'
    rest = re.sub(r"\[input\].*?\n\n", ct.text, DESCRIPTION.text, flags=re.DOTALL)
    text = f"{head}{rest[rest.index('[model]') :]}[policy]\nmin_dice = 0.9\n"
    (terminal.folder / "model.toml").write_text(text)
    assert "Turned to   RAS" in terminal.run(*inspect.commands)
    assert (terminal.folder / "seen.png").exists()


@pytest.mark.parametrize("fragment", FRAGMENTS)
def test_a_part_of_model_toml_fits_the_schema(fragment):
    shown, more = FRAGMENTS[fragment]
    whole = tomllib.loads(DESCRIPTION.text) | more
    for key, value in tomllib.loads(shown.text).items():
        replaces = not isinstance(value, dict) or "kind" in value
        whole[key] = value if replaces else whole.get(key, {}) | value
    Spec.model_validate(whole)


@runs(
    sites=("monitoring.md", "[sites]"),
    dicom=("integration.md", "[[dicom.routes]]"),
    tls=("integration.md", "[dicom.tls]"),
)
def test_parts_of_the_site_file_fit_the_schema(sites, dicom, tls):
    site = Site.model_validate(tomllib.loads(sites.text + dicom.text + tls.text))
    assert site.sites.keys() == {"north", "south"}
    assert site.dicom.pacs.tls.ca == site.dicom.tls.ca


@runs(
    predict=("api.md", "Idempotency-Key"),
    review=("review.md", "/reviews/claim"),
    truth=("review.md", "/truths"),
    export=("review.md", "triagate export"),
    replay=("security.md", "triagate replay"),
    audit=("security.md", "triagate audit"),
)
def test_one_case_from_its_answer_to_the_trail(
    served, predict, review, truth, export, replay, audit
):
    first, again = replies(served.run(*predict.commands, *predict.commands))
    assert (first["decision"], first) == ("review", again)

    case_id, (claim, *rest) = first["case_id"], review.commands
    (claimed,) = replies(served.run(claim))
    (read,) = replies(served.run(*rest, CASE=claimed["case_id"], LEASE=claimed["lease"]))
    assert (read["case_id"], read["state"]) == (case_id, "reviewed")
    assert (served.folder / "case.png").read_bytes().startswith(b"\x89PNG")

    (served.folder / "truths.csv").write_text(f"case_id,truth\n{case_id},neutrophil\n")
    served.run(*truth.commands, CASE=case_id)
    assert "Wrote 1 case" in served.run(*export.commands)
    assert "neutrophil" in (served.folder / "round-2/labels.csv").read_text()

    shutil.copy(served.folder / "cell.png", served.folder / "scan.dcm")
    commands = [line.replace("CASE_ID", case_id) for line in replay.commands]
    assert served.run(*commands).count("Matches: review") == 2

    head, *rest = audit.commands
    noted = served.run(head).strip()
    assert "Intact" in served.run(*rest, HEAD=noted)
    trail = served.folder / "trail.jsonl"
    trail.write_bytes(trail.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")  # as Notepad may
    assert "Intact" in served.run(rest[-1], HEAD=noted)


@runs(keys=("security.md", "/keys"), pausing=("monitoring.md", "/pause"))
def test_keys_and_pausing(served, keys, pausing):
    (made,) = replies(served.run(*keys.commands))
    me = served.server.http.get("/me", headers={"Authorization": f"Bearer {made['key']}"})
    assert me.json()["roles"] == ["predict"]
    served.run(*pausing.commands)
    eventually(lambda: '"model.paused"' in served.server.http.get("/audit").text)


@runs(change=("models.md", "/promote"))
def test_changing_models(served, change):
    folder, http = served.folder, served.server.http
    (folder / "other.toml").write_text(DESCRIPTION.text.replace("blood-cells", "chest-xray"))
    version = build(folder / "other.toml", folder / "labelled", folder / "bundle-2").version
    before = http.get("/models").json()
    printed = served.run(*(line.replace('"..."', f'"{version}"') for line in change.commands))
    assert replies(printed)[0] == {"name": "chest-xray", "version": version}
    assert any("compared" in each for each in replies(printed))
    assert http.get("/models").json() == before


@runs(init=("runtimes.md", "triagate init"), export=("runtimes.md", "export_onnx"))
def test_init_and_export(terminal, init, export, monkeypatch):
    import torch

    monkeypatch.chdir(terminal.folder)
    monkeypatch.setattr(sys, "path", [*sys.path])
    layers = torch.nn.Flatten(), torch.nn.Dropout(), torch.nn.Linear(64, 2)
    given = {"model": torch.nn.Sequential(*layers), "example_batch": torch.zeros(2, 1, 8, 8)}
    exec(export.text, given)
    factory = "import torch\n\ndef build():\n    return torch.nn.Conv3d(1, 2, 1)\n"
    (terminal.folder / "net.py").write_text(factory)
    torch.save(torch.nn.Conv3d(1, 2, 1).state_dict(), "unet.pt")
    written = ""
    for command in filter(is_run, init.commands):
        (terminal.folder / "model.toml").unlink()
        terminal.run(command)
        written += (terminal.folder / "model.toml").read_text()
    assert 'method = "mc_dropout"' in written  # the export kept the dropout
    assert "size = [32, 48, 32]" in written


@runs(train=("training.md", "--method ensemble"))
def test_training(terminal, train):
    examples.write_class_folders(terminal.folder / "cells", 60, side=8)
    terminal.run(*train.commands)
    assert terminal.server.http.post("/predict", content=examples.strange_cell()).is_success
