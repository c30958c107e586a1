import base64
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import CLASSES, clear_case, dicom, encode, strange_case

CLEAR = encode(clear_case())


def test_raw_multipart_and_json_give_one_answer(server):
    bodies = [
        {"content": CLEAR},
        {"files": {"file": ("scan.bin", CLEAR)}, "data": {"note": "x"}},
        {"json": {"image": base64.b64encode(CLEAR).decode()}},
    ]
    replies = [server.http.post("/predict?model=bars", **body).json() for body in bodies]
    assert len({reply.pop("case_id") for reply in replies}) == 3
    assert replies[0] == replies[1] == replies[2]
    assert (replies[0]["decision"], replies[0]["prediction"]["label"]) == ("accept", "left")
    assert list(replies[0]["prediction"]["probabilities"]) == CLASSES


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        ({"content": b""}, 422, "empty_input"),
        ({"content": b"hello"}, 415, "unknown_format"),
        ({"content": CLEAR[:60]}, 422, "unreadable_input"),
        ({"content": b"0" * 2**21}, 413, "too_large"),
        ({"content": [b"0" * 2**19] * 3}, 413, "too_large"),
        ({"json": {"picture": 1}}, 422, "unreadable_input"),
        ({"files": {"a": ("a", CLEAR), "b": ("b", CLEAR)}}, 422, "bad_multipart"),
        ({"content": CLEAR, "headers": {"content-type": "multipart/x"}}, 422, "bad_multipart"),
        ({"content": CLEAR, "params": {"model": "other"}}, 404, "unknown_model"),
    ],
)
def test_a_bad_request_gets_a_problem_document(server, arguments, status, code):
    reply = server.http.post("/predict", **arguments)
    assert (reply.status_code, reply.json()["code"]) == (status, code)
    assert reply.headers["content-type"] == "application/problem+json"


def test_bad_files_do_not_harm_their_neighbours(server):
    contents = [CLEAR[:70] if n % 5 == 0 else CLEAR for n in range(300)]
    with ThreadPoolExecutor(32) as threads:
        replies = threads.map(lambda body: server.http.post("/predict", content=body), contents)
        assert [reply.status_code for reply in replies] == [422, 200, 200, 200, 200] * 60


def test_the_key_is_checked_before_the_body_is_read(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 999\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_metrics_count_what_happened(server):
    def read():
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    before = read()
    for content in (CLEAR, CLEAR, encode(strange_case()), b"bad"):
        server.http.post("/predict", content=content)
    after = read()
    expected = {
        ("triagate_predictions_total", "accept", "bars"): 2,
        ("triagate_predictions_total", "review", "bars"): 1,
        ("triagate_requests_total", "/predict", "415"): 1,
        ("triagate_request_duration_seconds_count", "/predict"): 4,
        ("triagate_uncertainty_count", "epistemic", "bars"): 3,
        ("triagate_review_queue_depth",): 1,
    }
    assert {key: after[key] - before.get(key, 0) for key in expected} == expected


def test_the_service_says_where_it_runs(server):
    (model,) = server.http.get("/models").json()
    assert f"on {model['device']} with the float32 ladder: certified" in server.log.read_text()
    assert server.http.get("/readyz").json()["device"] == model["device"]


def test_a_patient_name_goes_nowhere(server):
    content = dicom(strange_case(), PatientName="PLANTED^NAME", PatientID="PLANTED")
    headers = {"Idempotency-Key": "PLANTED"}
    replies = [
        server.http.post(
            "/predict?who=PLANTED", files={"f": ("PLANTED", content)}, headers=headers
        ),
        server.http.post("/predict", content=content[:-50]),
        server.http.post("/reviews/PLANTED/verdict", json={"lease": ["PLANTED"]}),
        server.http.get("/metrics"),
    ]
    assert [reply.status_code for reply in replies] == [200, 422, 422, 200]
    stored = [file.read_bytes() for file in server.log.parent.rglob("*") if file.is_file()]
    assert not any(b"PLANTED" in text for text in [*stored, *(reply.content for reply in replies)])


def test_requests_sent_ahead_are_answered_in_turn_and_a_close_is_honoured(server):
    def request(content, *fields):
        key, length = server.headers["Authorization"], len(content)
        head = ["POST /predict HTTP/1.1", f"Authorization: {key}", f"Content-Length: {length}"]
        return "\r\n".join([*head, "Host: x", *fields, "", ""]).encode() + content

    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(request(CLEAR) + request(b"?") + request(CLEAR, "Connection: close"))
        _, *replies = connection.makefile("rb").read().split(b"HTTP/1.1 ")
    assert [reply[:3] for reply in replies] == [b"200", b"415", b"200"]
    assert [b"connection: close" in reply for reply in replies] == [False, False, True]
