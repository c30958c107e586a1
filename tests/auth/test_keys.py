import asyncio
import re
import time

import pytest

from loadtests.servers import Triagate
from tests.auth.callers import bearer, key_for, new_key
from tests.support import clear_case, encode
from triagate.auth import Caller, Keys
from triagate.auth.callers import Pace
from triagate.auth.keys import CACHE_SECONDS
from triagate.client import Client
from triagate.errors import Overloaded, Unauthenticated, Unavailable
from triagate.store import open_store


def test_a_bucket_gives_its_rate_however_often_it_is_asked():
    pace, admitted = Pace(), 0
    for step in range(10_000):
        try:
            pace.spend("ward", 20, step / 1000)
            admitted += 1
        except Overloaded:
            pass
    assert admitted in (219, 220)  # ten seconds at 20, and the full bucket
    pace.spend("another", 20, 10)


def test_a_change_reaches_another_replica_once_its_cache_runs_out(tmp_path, redis, monkeypatch):
    def wait(seconds):
        for clock in (time.time, time.monotonic):
            monkeypatch.setattr(f"time.{clock.__name__}", lambda clock=clock: clock() + seconds)

    async def run():
        stores = [await open_store(tmp_path, redis.url) for _ in range(2)]
        here, there = (Keys(store, None) for store in stores)
        keys = {
            name: (await here.create(Caller(name, ["monitor"]), "admin")).encode()
            for name in ("revoked", "rotated", "graced", "watcher")
        }
        keys["sender"] = (await here.create(Caller("sender", ["predict"]), "admin")).encode()
        for key in keys.values():
            await here.admit(key), await there.admit(key)
        await here.revoke("revoked", "admin")
        await here.rotate("rotated", 0, "admin")
        await here.rotate("graced", 1000, "admin")
        wait(CACHE_SECONDS)
        for name in ("revoked", "rotated"):
            with pytest.raises(Unauthenticated):
                await there.admit(keys[name])
        assert (await there.admit(keys["graced"])).name == "graced"
        monkeypatch.undo()
        wait(1000)
        with pytest.raises(Unauthenticated):
            await there.admit(keys["graced"])

        redis.kill()
        assert (await there.admit(keys["watcher"])).name == "watcher"
        with pytest.raises(Unavailable):
            await there.admit(keys["sender"])
        for store in stores:
            await store.close()

    asyncio.run(run())


def test_a_name_keeps_its_cases_through_rotation_and_is_never_given_out_again(server):
    def status(headers):
        return server.http.get(f"/cases/{case_id}", headers=headers).status_code

    old = new_key(server, "ward", "predict")
    case_id = server.http.post("/predict", content=encode(clear_case()), headers=old).json()[
        "case_id"
    ]
    with Client(server.url, server.headers["Authorization"].split()[1]) as admin:
        new = bearer(admin.rotate_key("ward"))
        assert (status(old), status(new)) == (401, 200)
        assert server.http.put("/keys/ward", json={"roles": ["monitor"]}).status_code == 204
        assert status(new) == 403
        admin.revoke_key("ward")
        assert status(new) == 401
    assert server.http.post("/keys", json={"name": "ward", "roles": ["predict"]}).status_code == 409
    assert [each["revoked"] for each in server.http.get("/keys").json()] == [True]


def test_the_client_waits_out_a_rate_limit(server):
    key = key_for(server, "paced", "predict", rate_limit=1)
    with Client(server.url, key) as client:
        sent = [client.predict(encode(clear_case())).case_id for _ in range(2)]
    listed = server.http.get("/cases", params={"limit": 2}).json()["cases"]
    assert [case["case_id"] for case in listed] == sent[::-1]


def test_the_first_admin_key_is_shown_once_and_can_be_replaced(bundle, tmp_path):
    options = [bundle.path], tmp_path / "state", "--workers", 1
    with Triagate(*options, "--rate-limit", 0.001, key="") as server:
        (lost,) = re.findall(r"tg_\S+", server.log.read_text())
        statuses = [server.http.get("/keys", headers=bearer(lost)).status_code for _ in range(2)]
        assert statuses == [200, 429]
    with Triagate(*options) as server:
        assert "tg_" not in server.log.read_text()
        found = server.http.post("/keys/admin/rotate").json()["key"]
        assert server.http.get("/keys", headers=bearer(lost)).status_code == 401
        assert server.http.get("/keys", headers=bearer(found)).status_code == 200
    stored = (tmp_path / "state" / "triagate.sqlite").read_bytes()
    assert lost.encode() not in stored
    assert found.encode() not in stored
