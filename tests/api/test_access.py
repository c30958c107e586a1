import re
from contextlib import suppress

import pytest
from fastapi.routing import iter_route_contexts

from loadtests.servers import ADMIN_KEY
from tests.auth.callers import connect, new_key
from tests.support import clear_case, encode, strange_case
from triagate.api.app import is_public
from triagate.api.routes import fastapi_app

ANYONE = {"predict", "review", "monitor"}
ROLES = {
    "POST /predict": {"predict"},
    "POST /predict/batch": {"predict"},
    "POST /dicomweb/studies": {"predict"},
    "POST /dicomweb/studies/{study}": {"predict"},
    "POST /v2/models/{name}/infer": {"predict"},
    "POST /v2/models/{name}/versions/{version}/infer": {"predict"},
    "GET /v2": ANYONE,
    "GET /v2/health/live": ANYONE,
    "GET /v2/health/ready": ANYONE,
    "GET /v2/models/{name}": ANYONE,
    "GET /v2/models/{name}/ready": ANYONE,
    "GET /v2/models/{name}/versions/{version}": ANYONE,
    "GET /v2/models/{name}/versions/{version}/ready": ANYONE,
    "GET /cases/{case_id}/fhir": {"predict"},
    "GET /cases/{case_id}": {"predict", "review"},
    "GET /cases/{case_id}/input": {"predict", "review"},
    "GET /cases/{case_id}/files/{name}": {"predict", "review"},
    "GET /cases": {"predict", "review"},
    "POST /cases/{case_id}/truth": {"predict"},
    "POST /truths": {"predict"},
    "GET /me": ANYONE,
    "GET /reviews": {"review"},
    "POST /reviews/claim": {"review"},
    "POST /reviews/{case_id}/renew": {"review"},
    "POST /reviews/{case_id}/release": {"review"},
    "POST /reviews/{case_id}/amendment": {"review"},
    "POST /reviews/{case_id}/verdict": {"review"},
    "GET /keys": set(),
    "POST /keys": set(),
    "DELETE /keys/{name}": set(),
    "GET /models": ANYONE,
    "GET /metrics": {"monitor"},
    "GET /monitoring": {"monitor"},
    "POST /models/{name}/pause": set(),
    "POST /models/{name}/resume": set(),
    "POST /models": set(),
    "DELETE /models/{name}": set(),
    "POST /models/{name}/shadow": set(),
    "DELETE /models/{name}/shadow": set(),
    "POST /models/{name}/promote": set(),
    "POST /models/{name}/rollback": set(),
    "GET /models/{name}/shadow": {"monitor"},
    "GET /models/{name}/versions": {"monitor"},
    "PUT /keys/{name}": set(),
    "POST /keys/{name}/rotate": set(),
    "GET /audit": set(),
    "GET /docs/oauth2-redirect": set(),  # unused, and a route that names no role is for admins
    "GET /audit/head": set(),
    "GET /models/{name}/versions/{version}/cases": set(),
    "GET /console/cases/{case_id}/question": {"predict", "review"},
    "GET /console/cases/{case_id}/input": {"predict", "review"},
    "GET /console/cases/{case_id}/files/{name}": {"predict", "review"},
    "POST /console/cases/{case_id}/input": {"predict"},
    "POST /console/cases/{case_id}/mask": {"review"},
}
PUBLIC = {
    "GET /healthz",
    "GET /readyz",
    "GET /docs",
    "GET /docs/static",
    "GET /openapi.json",
    "GET /console",
    "GET /console/static/{name:path}",
}


@pytest.fixture(scope="module")
def keys(server):
    return {role: new_key(server, role, role) for role in ANYONE}


def test_every_route_is_classified():
    found = {
        f"{method} {route.path}"
        for route in iter_route_contexts(fastapi_app().routes)
        for method in (route.methods or {"GET"}) - {"HEAD"}
    }
    assert found | {"POST /predict"} == ROLES.keys() | PUBLIC
    assert {route for route in found if is_public(route.split()[1])} == PUBLIC - {
        "GET /docs/static"
    }


def status_before_body(server, route, authorization):
    """100 if the service asks for the body, which is never sent."""
    with connect(server) as link:
        link.sendall(
            f"{route} HTTP/1.1\r\nHost: x\r\nAuthorization: {authorization}\r\n"
            "Content-Length: 2\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        return int(link.recv(12)[9:])


@pytest.mark.parametrize("route", ROLES)
def test_key_and_role_are_checked_before_the_body(server, keys, route):
    for asked in {route, route.replace("GET ", "HEAD ")}:
        for wrong in ("", "Bearer", "Bearer wrong", "Basic abc", f"Basic {ADMIN_KEY}"):
            assert status_before_body(server, asked, wrong) == 401
        for role, headers in keys.items():
            status = status_before_body(server, asked, headers["Authorization"])
            assert (status == 403) == (role not in ROLES[route]), role
            assert status < 500
            assert status != 401


def test_the_rate_is_checked_before_the_body(server, keys):
    headers = new_key(server, "hasty", "admin", rate_limit=0.001)
    assert server.http.get("/me", headers=headers).json()["rate_limit"] == 0.001
    for route in ROLES:
        assert status_before_body(server, route, headers["Authorization"]) == 429, route
    reply = server.http.post("/predict", headers=headers)
    assert reply.json()["code"] == "rate_limited"
    assert 500 < int(reply.headers["Retry-After"]) <= 1000
    assert status_before_body(server, "POST /predict", keys["predict"]["Authorization"]) == 100


def test_another_callers_case_is_unknown_on_every_route(server, keys):
    image, stranger = encode(strange_case()), new_key(server, "stranger", "predict")
    same_key = {"Idempotency-Key": "order-1"}
    case_id = server.http.post(
        "/predict", content=image, headers=keys["predict"] | same_key
    ).json()["case_id"]
    routes = [each for each in ROLES if "{case_id}" in each and "predict" in ROLES[each]]
    assert len(routes) >= 9
    for route in routes:
        method, path = route.format(case_id=case_id, name="input").split()
        body = b'{"label": "left"}' if path.endswith("truth") else image
        for headers, status in (stranger, 404), (keys["predict"], 200):
            reply = server.http.request(method, path, content=body, headers=headers)
            assert reply.status_code == status, route
            assert reply.headers["Cache-Control"] == "no-store"
    table = f"case_id,truth\n{case_id},right\n"
    assert "no such case" in server.http.post("/truths", content=table, headers=stranger).text
    assert server.http.get("/cases", headers=stranger).json()["cases"] == []
    own = server.http.post("/predict", content=image, headers=stranger | same_key).json()
    assert own["case_id"] != case_id


def test_endless_headers_are_refused(server):
    with connect(server) as link, suppress(ConnectionError):
        link.sendall(
            b"GET /healthz HTTP/1.1\r\nHost: x\r\n" + b"X-More: yes\r\n" * 100_000 + b"\r\n"
        )
        assert link.recv(12) == b"HTTP/1.1 400"


def test_the_api_docs_are_public_and_need_no_other_host(server):
    page = server.http.get("/docs", headers={"Authorization": ""}).text
    assert "//" not in "".join(links := re.findall(r'(?:src|href)="([^"]+)"', page))
    assert all(server.http.get(link, headers={"Authorization": ""}).is_success for link in links)


def test_a_case_is_hidden_from_other_callers_and_its_answer_from_its_reader(server, keys):
    def look(image, headers):
        made = server.http.post("/predict", content=encode(image), headers=keys["predict"]).json()
        return server.http.get(f"/cases/{made['case_id']}", headers=headers).json()

    assert look(strange_case(), keys["predict"])["decision"] == "review"
    assert look(strange_case(), new_key(server, "other", "predict"))["status"] == 404
    assert look(clear_case(), keys["review"])["status"] == 404
    blind = {"case_id", "model", "state", "created_at", "urgency", "due_at", "verdict"}
    assert set(look(strange_case(), keys["review"])) == blind
