from concurrent.futures import ThreadPoolExecutor

from loadtests.servers import Triagate
from tests.peers import eventually
from tests.support import clear_case, encode, strange_case
from triagate.runtime.device import core_count


def test_cases_outlive_their_workers(server):
    content, before = encode(clear_case()), server.children()
    with ThreadPoolExecutor(16) as threads:
        replies = [
            threads.submit(server.http.post, "/predict", content=content) for _ in range(400)
        ]
        replies[50].result()
        for worker in before:
            worker.kill()
        assert {reply.result().json()["decision"] for reply in replies} == {"accept"}
    assert not {worker.pid for worker in before} & {worker.pid for worker in server.children()}


def test_no_case_is_acknowledged_while_redis_is_down(bundle, redis, tmp_path):
    content = encode(strange_case())
    with Triagate([bundle.path], tmp_path / "state", "--redis-url", redis.url) as server:
        case_id = server.http.post("/predict", content=content).json()["case_id"]
        redis.kill()
        refusal = server.http.post("/predict", content=content)
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        statuses = [
            server.http.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")
        ]
        assert statuses == [200, 503, 200]
        redis.start()
        eventually(server.answers)
        assert server.http.post("/reviews/claim").json()["case_id"] == case_id
        assert server.http.post("/predict", content=content).status_code == 200


def test_a_full_redis_is_refused_before_any_body_and_needs_no_restart(bundle, redis, tmp_path):
    options = "--redis-url", redis.url, "--workers", 1
    with Triagate([bundle.path], tmp_path / "state", *options) as server:
        redis.client.config_set("maxmemory", 1)
        eventually(lambda: not server.answers())  # with no case to find it out
        assert server.http.get("/healthz").is_success
        for headers in ({}, {"Prefer": "respond-async"}):
            refusal = server.http.post("/predict", content=b"no image", headers=headers)
            assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        redis.client.config_set("maxmemory", 0)
        eventually(server.answers)
        headers = {"Prefer": "respond-async"}
        place = server.http.post("/predict", content=encode(clear_case()), headers=headers)
        case = eventually(lambda: server.http.get(place.headers["Location"]).json().get("decision"))
        assert case == "accept"
        eventually(lambda: server.http.get("/monitoring").json()["models"][0]["cases"] == 1)


def test_stopping_leaves_no_worker_behind(bundle, tmp_path, monkeypatch):
    monkeypatch.delenv("TRIAGATE_WORKERS")
    with Triagate([bundle.path], tmp_path / "state") as server:
        workers = server.children()
    assert len(workers) == core_count()
    assert server.process.returncode == 0
    assert not any(worker.is_running() for worker in workers)
