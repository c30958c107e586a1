"""Schemathesis, seeded by the suite's profile. TRIAGATE_TEST_LONG=1 runs ten times as much."""

import json
import math
import os
from itertools import product

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error

from tests.support import encode, strange_case
from triagate.api.routes import fastapi_app

schemathesis.serializer.alias("application/zip", "application/octet-stream")

EXAMPLES = 50 if os.environ.get("TRIAGATE_TEST_LONG") else 5
SCHEMA = schemathesis.openapi.from_dict(fastapi_app().openapi())
# Those that take something away come last.
OPERATIONS = sorted(
    (found.ok() for found in SCHEMA.get_all_operations()), key=lambda each: each.method == "delete"
)


@pytest.fixture(scope="module")
def real(server):
    """Made-up names all end at 404, so half the requests get these."""
    made = server.http.post("/predict", content=encode(strange_case())).json()
    server.http.post("/keys", json={"name": "bars", "roles": ["review"]})
    lease = server.http.post("/reviews/claim").json()["lease"]
    return {"case_id": made["case_id"], "model": "bars", "lease": lease, **made["model"]}


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_no_request_gets_a_5xx(server, real, operation):
    modes = [schemathesis.GenerationMode.POSITIVE]
    if operation.definition.raw.keys() & {"parameters", "requestBody"}:
        modes.append(schemathesis.GenerationMode.NEGATIVE)

    @settings(
        max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    @given(st.one_of([operation.as_strategy(mode) for mode in modes]), st.booleans())
    def send(case, made_up):
        for part in (case.path_parameters, case.query, case.body):
            if isinstance(part, dict) and not made_up:
                part.update({name: real[name] for name in real.keys() & part.keys()})
        if case.query and case.query.get("wait"):
            case.query["wait"] = 0.01
        case.call_and_validate(server.url, headers=server.headers, checks=[not_a_server_error])

    send()


def test_nor_does_what_a_schema_cannot_express(server):
    case_id = server.http.post("/predict", content=encode(strange_case())).json()["case_id"]
    paths = [
        "/keys",
        f"/cases/{case_id}/truth",
        f"/reviews/{case_id}/verdict",
        "/models/bars/promote",
    ]
    usual = [{"name": "x", "roles": ["review"]}, {"label": "left"}]
    usual += [{"lease": "x", "label": "left"}, {"version": "x"}]
    more = [["rate_limit"], ["source", "value", "mask"], ["note"], []]
    for path, body, extra in zip(paths, usual, more, strict=True):
        texts = [b"[" * 30_000, b"\xff", json.dumps(body | {"\ud800": 1})]
        for key, odd in product([*body, *extra], ["\ud800", "\0", "é", math.nan, 10**400]):
            texts.append(json.dumps(body | {key: odd}))
        for text in texts:
            assert server.http.post(path, content=text).status_code < 500, (path, text[:99])
    for path in [
        "/cases/%00",
        "/cases/%ed%a0%80",
        "/cases?until=0001-01-01T00:00:00%2B23:00&since=9999-12-31T23:59:59-23:00",
        "/cases?cursor=999999999999999999",
        f"/audit?after={'9' * 18}:{'0' * 64}",
    ]:
        assert server.http.get(path).status_code < 500, path
