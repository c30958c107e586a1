import re

import pytest

from loadtests.servers import Triagate
from tests.support import clear_case, encode, strange_case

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
}
CONSOLE = {  # these are left out of the API's docs
    "GET /console/cases/{case_id}/question": {"predict", "review"},
    "GET /console/cases/{case_id}/input": {"predict", "review"},
    "GET /console/cases/{case_id}/files/{name}": {"predict", "review"},
    "POST /console/cases/{case_id}/input": {"predict"},
    "POST /console/cases/{case_id}/mask": {"review"},
}


def new_key(server, name, *roles):
    key = server.http.post("/keys", json={"name": name, "roles": roles}).json()["key"]
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keys(server):
    return {role: new_key(server, role, role) for role in ("predict", "review", "monitor")}


def test_every_route_wants_its_role(server, keys):
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert routes == {*ROLES, "GET /healthz", "GET /readyz"}
    for route, allowed in (ROLES | CONSOLE).items():
        for wrong in ("", "Bearer wrong", "Basic abc"):
            reply = server.http.request(*route.split(), headers={"Authorization": wrong})
            assert reply.status_code == 401, route
        for role, headers in keys.items():
            reply = server.http.request(*route.split(), headers=headers)
            assert (reply.status_code == 403) == (role not in allowed), (route, role)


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


def test_a_revoked_key_stops_working(server):
    headers = new_key(server, "brief", "monitor")
    assert server.http.post("/keys", json={"name": "brief", "roles": ["admin"]}).status_code == 409
    assert server.http.get("/metrics", headers=headers).status_code == 200
    assert server.http.delete("/keys/brief").status_code == 204
    assert server.http.get("/metrics", headers=headers).status_code == 401


def test_the_first_admin_key_is_shown_once_and_stored_hashed(bundle, tmp_path):
    server = Triagate([bundle.path], tmp_path / "state", "--workers", 1, key="")
    for _ in range(2):
        with server:
            (key,) = re.findall(r"tg_\S+", server.log.read_text())
            listing = server.http.get("/keys", headers={"Authorization": f"Bearer {key}"}).json()
            assert [each["name"] for each in listing] == ["admin"]
    assert key.encode() not in (tmp_path / "state" / "triagate.sqlite").read_bytes()
