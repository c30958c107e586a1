import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from loadtests.servers import Triagate
from tests.review.readers import Reader, send
from tests.support import ROOT, clear_case, dicom, need, strange_case


@pytest.fixture
def site(audited, tmp_path):
    with Triagate([audited.path], tmp_path / "state", "--workers", 1) as server:
        yield server, *(Reader(server, name) for name in ("first", "second", "third"))


def types(case):
    return [each["type"].removeprefix("case.") for each in case["history"]]


def test_order_filter_wait_and_release(bundle, audited, tmp_path, store_options):
    def soon(minutes):
        return (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()

    with Triagate([bundle.path, audited.path], tmp_path / "state", *store_options) as server:
        reader = Reader(server, "reader")
        with ThreadPoolExecutor(1) as thread:
            waiting = thread.submit(reader.claim, wait=60, model="audited")
            other = send(server, strange_case(), model="bars")
            awaited = send(server, clear_case(), model="audited")
            assert waiting.result()["case_id"] == awaited

        wishes = [{"deadline": soon(90)}, {"urgency": "urgent"}, {"deadline": soon(5)}]
        wishes += [{"urgency": "emergency"}, {"deadline": soon(-999)}]
        sent = [send(server, strange_case(), model="bars", **wish) for wish in wishes]
        assert reader.http.get("/reviews").json() == {
            "waiting": 7,
            "models": {"bars": 6, "audited": 1},
        }
        assert reader.act("release", first := reader.claim()).status_code == 204
        assert reader.act("renew", first).status_code == 409
        order = [reader.claim()["case_id"] for _ in range(6)]
        assert order == [sent[3], sent[4], sent[2], sent[1], sent[0], other]
        for wish in ({"urgency": "soon"}, {"deadline": "2030-05-02T14:30"}):
            reply = server.http.post("/predict", params={"model": "bars", **wish}, content=b"x")
            assert reply.json()["code"] == "invalid_request"


def test_a_late_verdict_is_kept_as_the_draft(bundle, tmp_path):
    with Triagate([bundle.path], tmp_path / "state", "--lease-seconds", 0.1) as server:
        send(server, strange_case())
        slow, other = Reader(server, "slow"), Reader(server, "other")
        claim = slow.claim()
        time.sleep(0.2)
        assert slow.act("verdict", claim, label="right", note="faint").status_code == 409
        assert other.claim()["draft"] is None
        draft = slow.claim(wait=30)["draft"]
        assert (draft["label"], draft["note"]) == ("right", "faint")


def test_no_route_tells_a_reader_an_audit_from_a_deferred_case(site):
    server, reader, *_ = site
    for image in (clear_case(), strange_case()):
        send(server, image)
    seen = []
    for listed in reader.http.get("/cases").json()["cases"][::-1]:
        claim = reader.claim()
        replies = [
            reader.http.get(f"/cases/{claim['case_id']}{end}") for end in ("", "/fhir", "/files/x")
        ]
        text = json.dumps(
            [listed, claim, reader.act("renew", claim).json(), *(each.json() for each in replies)]
        )
        seen.append(re.sub(r'"(case_id|lease|input|\w+_at)": "[^"]*"', "", text))
    assert seen[0] == seen[1]
    assert not re.search('decision|prediction|reasons|audit"', seen[0])
    assert reader.http.get("/cases?decision=accept").status_code == 403
    assert reader.http.get("/cases?state=accepted").json()["cases"] == []


def test_an_amendment_stands_beside_the_blind_read(site):
    server, reader, other, _ = site
    case_id = send(server, strange_case())
    claim = reader.claim()
    assert reader.act("amendment", claim, label="left").status_code == 403
    revealed = reader.act("verdict", claim, label="right", note="<b>").json()
    assert revealed["reasons"] == ["unfamiliar_input"]
    statuses = [
        reader.act("amendment", claim, label=label).status_code
        for label in ("left", "left", "middle")
    ]
    assert statuses == [200, 200, 409]
    assert other.act("amendment", claim, label="left").status_code == 403
    case = server.http.get(f"/cases/{case_id}").json()
    (read,) = case["reads"]
    assert (read["label"], read["blind"], read["note"]) == ("right", True, "<b>")
    assert read["amendment"]["label"] == case["verdict"]["label"] == "left"
    report = server.http.get(f"/cases/{case_id}/fhir").text
    assert "corrected" in report
    assert "Finding: left" in report


def test_a_contradicted_audit_is_disputed_read_again_and_adjudicated(site):
    server, first, second, third = site
    case_id = send(server, clear_case())
    case = first.read(label="right")
    assert (case["state"], case["disputed"], case["verdict"]) == ("queued", True, None)
    assert "Finding: left" not in server.http.get(f"/cases/{case_id}/fhir").text
    assert first.claim() is None
    assert "reads" not in second.http.get(f"/cases/{case_id}").json()
    claim = second.claim()
    assert claim["reads"] == []
    assert second.act("verdict", claim, label="middle").json()["state"] == "queued"

    claim = third.claim()
    assert claim["reads"] == [
        {"outcome": "answered", "label": name} for name in ("middle", "right")
    ]
    assert third.act("verdict", claim, outcome="second_opinion").status_code == 422
    case = third.act("verdict", claim, label="left").json()
    assert (case["verdict"]["label"], case["disputed"]) == ("left", False)
    assert (
        " ".join(types(case)) == "opened claimed read disputed claimed read claimed read reviewed"
    )


def test_what_settles_a_case(site):
    server, first, second, _ = site
    send(server, clear_case())
    assert first.read(label="left")["state"] == "reviewed"
    send(server, clear_case())
    assert [reader.read(label="right")["state"] for reader in (first, second)] == [
        "queued",
        "reviewed",
    ]
    send(server, strange_case())
    assert first.read(outcome="second_opinion")["state"] == "queued"
    assert second.read(label="middle")["verdict"]["label"] == "middle"
    case_id = send(server, strange_case())
    assert (
        first.act("verdict", claim := first.claim(), outcome="poor_image", label="left").status_code
        == 422
    )
    assert (
        first.act("verdict", claim, outcome="poor_image").json()["verdict"]["outcome"]
        == "poor_image"
    )
    assert "poor image" in server.http.get(f"/cases/{case_id}/fhir").text


def test_a_site_with_one_reader_turns_second_reads_off(audited, tmp_path):
    with Triagate([audited.path], tmp_path / "state", "--no-second-reads") as server:
        send(server, clear_case())
        claim = server.http.post("/reviews/claim").json()
        body = {"lease": claim["lease"], "label": "right"}
        case = server.http.post(f"/reviews/{claim['case_id']}/verdict", json=body).json()
    assert (case["state"], claim["second_opinions"]) == ("reviewed", False)
    assert case["reads"][0]["blind"] is False  # an admin's key could have looked


def test_mistakes_are_refused_and_bare_curl_works(site):
    server, reader, *_ = site
    send(server, strange_case())
    assert reader.http.post("/reviews/claim?model=Audited").json()["code"] == "unknown_model"
    claim = reader.claim()
    assert "did you mean 'note'" in reader.act("verdict", claim, label="left", notes="x").text
    url, body = (
        f"{server.url}/reviews/{claim['case_id']}/verdict",
        {"lease": claim["lease"], "label": "left"},
    )
    curl = [
        need("curl"),
        "-s",
        "-H",
        f"Authorization: Bearer {reader.key}",
        url,
        "-d",
        json.dumps(body),
    ]
    assert json.loads(subprocess.check_output(curl))["state"] == "reviewed"


def test_a_state_folder_that_lacks_the_waiting_inputs_is_refused(bundle, redis, tmp_path):
    with Triagate([bundle.path], tmp_path / "state", "--redis-url", redis.url) as server:
        send(server, strange_case().repeat(20, axis=0).repeat(20, axis=1))
    for _ in range(2):
        with pytest.raises(RuntimeError, match="the same --state"):
            Triagate([bundle.path], tmp_path / "other", "--redis-url", redis.url).start()


def test_ground_truth_singly_and_as_a_table(server):
    ids = [send(server, clear_case()) for _ in range(3)]

    def truths():
        return [
            (server.http.get(f"/cases/{each}").json()["truth"] or {}).get("label") for each in ids
        ]

    server.http.post(f"/cases/{ids[0]}/truth", json={"label": "Right", "source": "pathology"})
    table = f"\ufeffFollow-up\r\n\r\nCase ID;Truth\r\n{ids[1]};LEFT\r\n{ids[2].upper()};middle\r\n"
    refusal = server.http.post(
        "/truths", content=f"{table}nobody;left\r\n{ids[1]};right".encode()
    ).json()
    assert re.search("Line 6: There is no such case.*Line 7: An earlier row", refusal["detail"])
    assert truths() == ["right", None, None]
    assert server.http.post("/truths", content=table.encode()).json() == {"recorded": 2}
    assert truths() == ["right", "left", "middle"]


def test_search_pages_newest_first(bundle, tmp_path, store_options):
    with Triagate([bundle.path], tmp_path / "state", *store_options) as server:
        sent = [send(server, strange_case() if n % 2 else clear_case()) for n in range(15)]
        found, page = [], {"cursor": ""}
        while page["cursor"] is not None:
            after = {"cursor": page["cursor"]} if page["cursor"] else {}
            page = server.http.get(
                "/cases", params={"decision": "review", "limit": 3, **after}
            ).json()
            found += page["cases"]
        assert [case["case_id"] for case in found] == sent[1::2][::-1]
        span = {
            "since": found[3]["created_at"],
            "until": found[0]["created_at"],
            "state": "accepted",
        }
        assert len(server.http.get("/cases", params=span).json()["cases"]) == 3


def test_the_documented_consumer_follows_the_stream(bundle, redis, tmp_path):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/review.md").read_text(), re.DOTALL
    )
    with Triagate([bundle.path], tmp_path / "state", "--redis-url", redis.url) as server:
        case_id = send(server, strange_case())
        Reader(server, "reader").read(label="left", note="PLANTED")
    environment = os.environ | {"TRIAGATE_REDIS_URL": redis.url}
    with subprocess.Popen(
        [sys.executable, "-c", example], env=environment, stdout=subprocess.PIPE
    ) as consumer:
        line = consumer.stdout.readline().decode()
        consumer.kill()
    assert line == f"{case_id} {{'label': 'left'}}\n"
    assert "PLANTED" not in str(redis.client.xrange("triagate:events"))


def test_a_reader_gets_the_values_that_a_dicom_window_hides(site):
    server, reader, *_ = site
    stored = np.arange(0, 2400, 2, dtype=np.uint16).reshape(30, 40)
    tags = {"RescaleIntercept": -1024, "RescaleSlope": 1, "WindowCenter": 40, "WindowWidth": 80}
    server.http.post("/predict", content=dicom(stored, PixelSpacing=[0.5, 1], **tags))
    reply = reader.http.get(f"/console/cases/{reader.claim()['case_id']}/input")
    about = json.loads(reply.headers["Triagate-Array"])
    assert np.array_equal(np.frombuffer(reply.content, "<i2"), stored.ravel().astype(int) - 1024)
    assert (about["windows"], about["spacing"]) == ([[2, 78]], [0.5, 1])
