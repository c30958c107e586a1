"""Every way in over HTTP gives the answer that POST /predict gives."""

import base64
import gzip
import json
import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import tritonclient.http as triton
from fhir.resources.R4B.bundle import Bundle
from tritonclient.utils import InferenceServerException

from loadtests.servers import ADMIN_KEY
from tests.auth.callers import bearer, key_for
from tests.peers import eventually, files_holding
from tests.support import clear_case, dicom, encode, strange_case
from triagate.api import tensors
from triagate.client import Client, TriagateError
from triagate.inputs import decode
from triagate.spec import InputSpec

CLEAR, STRANGE = encode(clear_case()), encode(strange_case())
ASYNC = {"Prefer": "wait=5, Respond-Async"}
INFER = "/v2/models/bars/infer"


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url, ADMIN_KEY) as opened:
        yield opened


def claim_of(client, case_id):
    while (claim := client.claim()).case_id != case_id:
        pass
    return claim


def test_an_asynchronous_case_is_polled_and_its_original_deleted(server, client):
    content = dicom(clear_case(), PatientName="PLANTED")
    reply = server.http.post("/predict", content=content, headers=ASYNC)
    assert (reply.status_code, reply.headers["Preference-Applied"]) == (202, "respond-async")
    answer = client.wait(reply.json()["case_id"])
    assert answer.prediction == client.predict(CLEAR).prediction
    assert server.http.get(reply.headers["Location"]).json()["state"] == "accepted"
    eventually(lambda: not any(path.is_file() for path in server.log.parent.glob("*/inputs/*/*")))
    assert not files_holding(server.log.parent, b"PLANTED")


def test_a_pending_case_keeps_its_key_and_its_owner(server, client):
    workers = server.children()
    for worker in workers:
        worker.suspend()
    try:
        case_id = client.submit(CLEAR, key="held")
        assert (client.submit(CLEAR, key="held"), client.case(case_id).state) == (
            case_id,
            "pending",
        )
        for send in (client.submit, client.predict):
            with pytest.raises(TriagateError, match="another input"):
                send(STRANGE, key="held")
        other = bearer(key_for(server, "curious", "predict", "review"))
        assert server.http.get(f"/cases/{case_id}", headers=other).status_code == 404
    finally:
        for worker in workers:
            worker.resume()
    assert client.wait(case_id) == client.predict(CLEAR, key="held")


def test_a_failed_case_says_why_and_frees_its_key(client):
    with pytest.raises(TriagateError) as raised:
        client.wait(case_id := client.submit(b"hello", key="again"))
    assert (raised.value.code, client.case(case_id).state) == ("unknown_format", "failed")
    assert client.wait(client.submit(CLEAR, key="again")).case_id == case_id


def test_a_batch_has_a_result_or_an_error_for_each_item(server, client, tmp_path):
    (tmp_path / "scan").write_bytes(STRANGE)
    inputs = [CLEAR, b"hello", tmp_path / "scan", {"image": base64.b64encode(CLEAR).decode()}]
    first, bad, third, fourth = client.predict_many(inputs, key="batch")
    assert (first.decision, bad.status, third.decision) == ("accept", 415, "review")
    assert first.prediction["label"] == fourth.prediction["label"]
    assert first.case_id != fourth.case_id
    assert client.predict_many(inputs, key="batch")[2] == third

    results = server.http.post("/predict/batch", json={"inputs": [7, inputs[3]]}).json()["results"]
    assert ("error" in results[0], results[1]["decision"]) == (True, "accept")
    assert server.http.post("/predict/batch", json={"inputs": [7] * 1001}).status_code == 413
    assert server.http.post("/predict/batch", content=CLEAR).status_code == 422
    assert server.http.post("/predict/batch", content=b" " * 2**21).status_code == 413


def test_the_client_reviews_blind(server, client):
    client.predict(STRANGE)
    soon = datetime.now(UTC).replace(microsecond=0) + timedelta(minutes=30)
    case_id = client.predict(STRANGE, urgency="urgent", deadline=soon).case_id
    with Client(server.url, key_for(server, "reader", "review")) as reader:
        reader.release(reader.claim())
        claim = reader.claim("bars", wait=1)
        assert (claim.case_id, claim.urgency, claim.due_at) == (case_id, "urgent", soon)
        assert reader.renew(claim).expires_at > claim.expires_at
        assert reader.fetch(claim.input).startswith(b"\x89PNG")
        assert reader.case(case_id).prediction is None
        assert reader.settle(claim, label=claim.classes[1]).verdict["label"] == "middle"
        assert reader.amend(claim, label="left").verdict["label"] == "left"
        assert reader.settle(reader.claim(), "poor_image").verdict["outcome"] == "poor_image"
        with pytest.raises(TriagateError) as raised:
            reader.predict(CLEAR)
        assert raised.value.status == 403


def tensor(values, datatype, binary=True):
    made = triton.InferInput("input", list(values.shape), datatype)
    made.set_data_from_numpy(values, binary_data=binary)
    return [made]


def test_an_unmodified_triton_client_gets_decisions(server, client):
    peer, headers = triton.InferenceServerClient(f"127.0.0.1:{server.port}"), server.headers
    (version,) = peer.get_model_metadata("bars", headers=headers)["versions"]
    assert peer.is_server_live(headers)
    assert peer.is_server_ready(headers)
    assert peer.is_model_ready("bars", version, headers)
    assert not peer.is_model_ready("bars", "7", headers)
    assert "binary_tensor_data" in peer.get_server_metadata(headers)["extensions"]

    files, pixels = np.array([CLEAR, STRANGE], object), np.stack([clear_case(), strange_case()])
    texts = np.array([[base64.b64encode(file)] for file in files], object)
    mixed = [
        triton.InferRequestedOutput(name, name == "decision") for name in ("prediction", "decision")
    ]
    expected = client.predict(CLEAR).prediction["probabilities"]
    for inputs, options in [
        (tensor(files, "BYTES"), {"model_version": version}),
        (tensor(files, "BYTES"), {"request_compression_algorithm": "gzip", "outputs": mixed}),
        (tensor(texts, "BYTES", binary=False), {"request_compression_algorithm": "deflate"}),
        (tensor(pixels, "UINT8"), {}),
        (tensor(pixels, "UINT8", binary=False), {}),
        (tensor(pixels[:, None].astype(np.float32) / 255, "FP32"), {}),
    ]:
        result = peer.infer("bars", inputs, headers={**headers}, request_id="r1", **options)
        assert result.as_numpy("decision").tolist() == [b"accept", b"review"]
        prediction = json.loads(result.as_numpy("prediction")[0])
        assert prediction["probabilities"] == pytest.approx(expected, abs=1e-4)
        assert result.get_response()["id"] == "r1"
    assert client.case(result.as_numpy("case_id")[1].decode()).state == "queued"

    normalised = (pixels.astype(np.float32) - 128) / 64
    for inputs, message in [
        (tensor(np.array([CLEAR, b"hello"], object), "BYTES"), "Element 1: "),
        (tensor(normalised, "FP32"), "before normalisation"),
    ]:
        with pytest.raises(InferenceServerException, match=message):
            peer.infer("bars", inputs, headers={**headers})


@pytest.mark.parametrize(
    "given",
    [
        {"shape": [1, 2], "datatype": "UINT8", "data": [0.5, 1]},
        {"shape": [1, 2], "datatype": "UINT8", "data": [300, 1]},
        {"shape": [1, 2], "datatype": "FP32", "data": [[1], [2, 3]]},
        {"shape": [1, 2], "datatype": "FP32", "data": ["1", None]},
        {"shape": [1, 3], "datatype": "FP32", "data": [1]},
        {"shape": [1, -1], "datatype": "FP32", "data": [1]},
        {"shape": [1, 1], "datatype": "BF16", "data": [1]},
        {"shape": [1], "datatype": "BYTES", "data": [1]},
        {"shape": [2], "datatype": "BYTES", "data": ["a"]},
        {"shape": [1], "datatype": "BYTES", "parameters": {"binary_data_size": 9}},
        {"shape": [1], "datatype": "BYTES", "parameters": {"binary_data_size": 0}},
    ],
)
def test_a_tensor_that_is_not_what_it_says_is_refused(server, given):
    reply = server.http.post(INFER, json={"inputs": [{"name": "x", **given}]})
    assert (reply.status_code, reply.json()["code"]) == (422, "invalid_request")


def test_rows_come_as_numbers_or_as_text():
    spec, rows = InputSpec(kind="table", columns=["a", "b"]), np.float32([[0.1, 2], [-3, 4e-9]])
    texts = np.array([b'{"b": 2, "a": 0.1}', b"a,b\n-3,4e-9"], object)
    for sent in (tensor(rows, "FP32"), tensor(rows, "FP32", False), tensor(texts, "BYTES", False)):
        body, header_length = triton.InferenceServerClient.generate_request_body(sent)
        _, contents = tensors.read(body, header_length, spec)
        assert np.array_equal([decode(content, spec).values for content in contents], rows)


@pytest.mark.parametrize(
    ("data", "status"),
    [(b"1," * 2500 + b'"' + b"x" * 10_000 + b'"', 422), (b"[]," * 2**22 + b"[]", 413)],
    ids=["a long text among numbers", "too many values"],
)
def test_a_json_tensor_is_refused_before_it_fills_memory(data, status):
    body = b'{"inputs": [{"shape": [1, 2501], "datatype": "FP32", "data": [%s]}]}' % data
    tracemalloc.start()
    try:
        with pytest.raises(TriagateError) as raised:
            tensors.read(body, None, InputSpec(kind="table", columns=["a"]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (raised.value.status, peak < 2**21) == (status, True)


def test_a_compressed_body_is_held_to_the_upload_limit(server):
    body, headers = gzip.compress(b" " * 2**23), {"Content-Encoding": "gzip"}
    assert server.http.post(INFER, content=body, headers=headers).status_code == 413
    assert server.http.post(INFER, content=body[:99], headers=headers).status_code == 422


def test_fhir_shows_no_finding_until_there_is_one(server, client):
    def resources(case_id):
        reply = server.http.get(f"/cases/{case_id}/fhir?subject=Patient/PLANTED")
        assert reply.headers["content-type"] == "application/fhir+json"
        Bundle.model_validate(reply.json())
        return reply.text, *(entry["resource"] for entry in reply.json()["entry"])

    answer = client.predict(CLEAR)
    _, device, observation, report, task = resources(answer.case_id)
    assert observation["valueCodeableConcept"]["text"] == "left"
    assert observation["device"]["reference"] == f"Device/{device['id']}"
    assert device["version"] == [{"value": answer.model.version}]
    assert (report["status"], report["subject"]["reference"]) == ("final", "Patient/PLANTED")

    case_id = client.predict(STRANGE).case_id
    text, _, observation, report, task = resources(case_id)
    assert not any(name in text for name in ("left", "middle", "right", "valueCodeableConcept"))
    assert (observation["status"], task["status"]) == ("registered", "requested")
    both = bearer(key_for(server, "both", "predict", "review"))
    assert server.http.get(f"/cases/{case_id}/fhir", headers=both).status_code == 404

    client.settle(claim_of(client, case_id), label="right")
    _, _, observation, report, task = resources(case_id)
    assert (report["status"], task["status"]) == ("final", "completed")
    assert observation["valueCodeableConcept"]["text"] == "right"
    assert "device" not in observation
    assert not files_holding(server.log.parent, b"PLANTED")
