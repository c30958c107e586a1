import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from loadtests.servers import Triagate
from tests.support import clear_case, encode, strange_case


def test_a_case_survives_a_kill_and_takes_one_verdict(bundle, tmp_path, store_options):
    images = [strange_case(), np.kron(strange_case(1), np.ones((20, 20), np.uint8))]
    with Triagate([bundle.path], tmp_path / "state", *store_options) as server:
        http = server.http
        made = [http.post("/predict", content=encode(image)).json() for image in images]
        server.kill()
        server.start()
        for image, case in zip(images, made, strict=True):
            claim = http.post("/reviews/claim").json()
            assert claim["case_id"] == case["case_id"]
            assert np.array_equal(Image.open(io.BytesIO(http.get(claim["input"]).content)), image)

            def settle(label, lease=claim["lease"], case=case):
                body = {"lease": lease, "label": label}
                return http.post(f"/reviews/{case['case_id']}/verdict", json=body).status_code

            assert (settle("sideways"), settle("left", "stolen")) == (422, 409)
            assert (settle("Left"), settle("left"), settle("right")) == (200, 200, 409)
            stored = http.get(f"/cases/{case['case_id']}").json()
            assert (stored["state"], stored["verdict"]["label"]) == ("reviewed", "left")
            assert case.items() <= stored.items()
        assert http.post("/reviews/claim").status_code == 204


def test_an_expired_lease_passes_to_the_next_reader(bundle, tmp_path, store_options):
    options = [*store_options, "--lease-seconds", 0.2, "--workers", 1]
    with Triagate([bundle.path], tmp_path / "state", *options) as server:
        server.http.post("/predict", content=encode(strange_case()))
        first = server.http.post("/reviews/claim").json()
        time.sleep(0.3)
        body = {"lease": first["lease"], "label": "left"}
        late = server.http.post(f"/reviews/{first['case_id']}/verdict", json=body)
        assert (late.status_code, late.json()["code"]) == (409, "lease_lost")
        assert server.http.post("/reviews/claim").json()["case_id"] == first["case_id"]


def test_retries_make_one_case(bundle, tmp_path, store_options):
    with Triagate([bundle.path], tmp_path / "state", *store_options) as server:

        def send(seed=0, **headers):
            content = encode(strange_case(seed))
            return server.http.post(
                "/predict", content=content, headers={"Idempotency-Key": "k", **headers}
            )

        with ThreadPoolExecutor(16) as threads:
            (case_id,) = {reply.json()["case_id"] for reply in threads.map(send, [0] * 32)}
        assert send(seed=1).json()["code"] == "idempotency_key_reused"
        assert [server.http.post("/reviews/claim").status_code for _ in range(2)] == [200, 204]
        other = server.http.post("/keys", json={"name": "other", "roles": ["predict"]}).json()
        assert send(Authorization=f"Bearer {other['key']}").json()["case_id"] != case_id


def test_accepted_cases_are_audited_at_random_and_look_like_any_other(variant, tmp_path):
    with Triagate(
        [variant(("audit_rate = 0.0", "audit_rate = 0.5")).path], tmp_path / "state"
    ) as server:
        server.http.post("/predict", content=encode(strange_case()))
        for _ in range(200):
            reply = server.http.post("/predict", content=encode(clear_case()))
            assert reply.json()["decision"] == "accept"
        claims = []
        while (claim := server.http.post("/reviews/claim")).status_code == 200:
            claims.append(claim.json())
        assert 55 < len(claims) < 145
        assert claims[0].keys() == claims[1].keys()
        assert server.http.get(claims[1]["input"]).status_code == 200
