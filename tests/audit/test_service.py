import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from loadtests.servers import ADMIN_KEY
from tests.auth.callers import new_key
from tests.programs import invoke
from tests.support import clear_case, dicom, encode, strange_case
from triagate.audit.verify import Tampered
from triagate.client import Client
from triagate.errors import NotFound, SetupError


def run(server, *arguments):
    state = server.command[server.command.index("--state") + 1]
    return invoke(*arguments, "--state", state)


def test_the_trail_says_who_saw_decided_and_changed_what(server, bundle, tmp_path):
    ward, reader = new_key(server, "ward", "predict"), new_key(server, "reader", "review")
    noted = run(server, "audit", "head").output.strip()
    case_id = server.http.post("/predict", content=encode(strange_case()), headers=ward).json()[
        "case_id"
    ]
    for _ in range(3):
        server.http.get(f"/cases/{case_id}", headers=ward)
    server.http.get("/cases", headers=reader)
    claim = server.http.post("/reviews/claim", headers=reader).json()
    server.http.get(f"/console/cases/{case_id}/input", headers=reader)
    verdict = {"lease": claim["lease"], "label": "left"}
    server.http.post(f"/reviews/{case_id}/verdict", json=verdict, headers=reader)
    server.http.get(f"/cases/{case_id}/fhir", headers=ward)
    server.http.delete("/keys/ward")
    for step in ("pause", "resume"):
        server.http.post(f"/models/bars/{step}")

    (file := tmp_path / "new").write_bytes(
        server.http.get("/audit", params={"after": noted}).content
    )
    events = [json.loads(line)["event"] for line in file.read_text().splitlines()[1:-1]]
    assert [(each["actor"], each["type"], each.get("part")) for each in events] == [
        ("ward", "case.opened", None),
        ("ward", "case.seen", "case"),
        ("reader", "cases.listed", None),
        ("reader", "case.claimed", None),
        ("reader", "case.seen", "input"),
        ("reader", "case.read", None),
        ("reader", "case.reviewed", None),
        ("ward", "case.seen", "fhir"),
        ("admin", "key.revoked", None),
        ("admin", "model.paused", None),
        ("admin", "model.resumed", None),
        ("admin", "trail.exported", None),
    ]
    assert "Intact: 12 entries" in run(server, "audit", "verify", file, "--head", noted).output
    run(server, "audit", "export", "--out", whole := tmp_path / "whole")
    for source in ([], [whole]):
        assert "Intact" in run(server, "audit", "verify", *source, "--head", noted).output
    whole.write_text(whole.read_text().replace('"left"', '"right"'))
    with pytest.raises(Tampered, match="was changed"):
        run(server, "audit", "verify", whole)


def test_the_client_pages_through_every_case_of_a_version(server, bundle):
    with Client(server.url, ADMIN_KEY) as client:
        before = [case["case_id"] for case in client.cases_of_version("bars", bundle.version)]
        sent = [answer.case_id for answer in client.predict_many([encode(clear_case())] * 250)]
        listed = [case["case_id"] for case in client.cases_of_version("bars", bundle.version)]
        assert sorted(listed) == sorted(before + sent)
        assert [case.case_id for case in client.cases(model="bars")] == listed[::-1]
    assert server.http.get("/models/bars/versions/other/cases").status_code == 404


def test_replay_from_the_kept_input_or_the_original(server, bundle, tmp_path):
    deep = dicom(strange_case().astype(np.uint16) * 9, WindowCenter=1500, WindowWidth=3000)
    kept = server.http.post("/predict", content=deep).json()["case_id"]
    assert run(server, "replay", kept).output.startswith("Matches: review")

    (file := tmp_path / "sent.png").write_bytes(encode(clear_case()))
    accepted = server.http.post("/predict", content=file.read_bytes()).json()["case_id"]
    with pytest.raises(NotFound, match="--input"):
        run(server, "replay", accepted)
    found = run(server, "replay", accepted, "--input", file, "--bundle", bundle.path)
    assert found.output.startswith("Matches: accept")
    file.write_bytes(deep)
    with pytest.raises(SetupError, match="digest differs"):
        run(server, "replay", accepted, "--input", file)

    state = Path(server.command[server.command.index("--state") + 1])
    with closing(sqlite3.connect(state / "triagate.sqlite", timeout=60)) as db, db:
        edit = """replace(value, '"decision":"review"', '"decision":"accept"')"""
        db.execute(f"UPDATE records SET value = {edit} WHERE key = ?", [f"case:{kept}"])
    found = run(server, "replay", kept)
    assert found.exit_code == 1
    assert "decision: stored 'accept', recomputed 'review'" in found.output
