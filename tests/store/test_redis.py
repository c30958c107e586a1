"""Which Redis is taken, and how it is reached."""

import traceback
from urllib.parse import quote

import pytest

from loadtests.servers import REDIS_PROGRAMS, Redis, free_port
from tests.programs import certificate
from tests.support import need
from triagate.errors import SetupError
from triagate.store import Change, Write, open_store, redis
from triagate.store.archive import SEGMENT

pytestmark = pytest.mark.anyio

PASSWORD = "s3cr/et#@word"
# As docs/storage.md gives it.
RIGHTS = (
    "~triagate:* +@read +@write +@scripting +@transaction +@connection +info -flushall -flushdb"
)


async def works(state, url):
    store = await open_store(state, url)
    try:
        assert await store.commit(Change([Write("a", 0, "x")], events=["e"]))
        assert not await store.archive()
        assert [each async for patch in store.snapshot() for each in patch.records] == [("a", "x")]
    finally:
        await store.close()


async def refusal(state, url):
    with pytest.raises(SetupError) as refused:
        await open_store(state, url)
    told = "".join(traceback.format_exception(refused.value))
    assert "s3cr" not in told
    return str(refused.value)


@pytest.mark.parametrize("program", REDIS_PROGRAMS)
async def test_a_redis_that_could_lose_cases_is_refused(tmp_path, program):
    with Redis(tmp_path, program=need(program)) as server:
        for name, unsafe, safe in (
            ("maxmemory-policy", "allkeys-lru", "noeviction"),
            ("appendfsync", "no", "always"),
            ("no-appendfsync-on-rewrite", "yes", "no"),
            ("appendonly", "no", "no"),
        ):
            server.client.config_set(name, unsafe)
            assert f"--{name} " in await refusal(tmp_path, server.url)
            server.client.config_set(name, safe)


@pytest.mark.parametrize("program", REDIS_PROGRAMS)
async def test_without_config_each_commit_waits_for_the_disk(tmp_path, program):
    with Redis(tmp_path, "--rename-command", "CONFIG", "", program=need(program)) as server:
        await works(tmp_path, server.url)
        calls = server.client.info("commandstats")
        assert calls["cmdstat_waitaof"]["calls"] > calls["cmdstat_evalsha"]["calls"] == 2


async def test_without_config_a_redis_that_never_syncs_is_found_out(tmp_path, monkeypatch):
    monkeypatch.setattr(redis, "_SYNC_MILLISECONDS", 200)
    with Redis(tmp_path, "--rename-command", "CONFIG", "", "--appendfsync", "no") as server:
        assert "does not sync" in await refusal(tmp_path, server.url)


async def test_a_redis_that_syncs_every_second_is_waited_for(redis, tmp_path):
    redis.client.config_set("appendfsync", "everysec")
    store = await open_store(tmp_path, redis.url)
    redis.client.config_resetstat()
    assert await store.commit(Change([Write("a", 0, "x")]))
    assert redis.client.info("commandstats")["cmdstat_waitaof"]["calls"] == 1
    await store.close()


@pytest.mark.parametrize("program", REDIS_PROGRAMS)
async def test_tls_with_an_own_authority_and_a_user_of_few_rights(tmp_path, program):
    (own, key), (other, _), port = (
        certificate(tmp_path, "a"),
        certificate(tmp_path, "b"),
        free_port(),
    )
    tls = ["--tls-port", port, "--tls-cert-file", own, "--tls-key-file", key]
    with Redis(tmp_path, *tls, "--tls-auth-clients", "no", program=need(program)) as server:
        server.client.execute_command("ACL SETUSER gate on", f">{PASSWORD}", *RIGHTS.split())
        server.client.execute_command("ACL SETUSER default off")

        def url(password, authority=own, host="127.0.0.1"):
            return f"rediss://gate:{password}@{host}:{port}/0?ssl_ca_certs={authority}"

        right = quote(PASSWORD, safe="")
        await works(tmp_path, url(right))
        assert "password" in await refusal(tmp_path, url("s3cr-wrong"))
        assert "certificate" in await refusal(tmp_path, url(right, other))
        assert "certificate" in await refusal(tmp_path, url(right, host="localhost"))
        assert "Cannot use Redis" in await refusal(tmp_path, url(right, tmp_path / "absent"))
        assert "Percent-encode" in await refusal(tmp_path, url(PASSWORD))
        assert "must look like" in await refusal(tmp_path, url(right) + "&colour=red")


async def test_events_stay_in_redis_until_an_outside_consumer_has_them(redis, tmp_path):
    store, stream = await open_store(tmp_path, redis.url), "triagate:events"
    await store.commit(Change([], events=["e"] * (SEGMENT + 1)))
    redis.client.xgroup_create(stream, "registry", id=f"0-{SEGMENT - 1}")
    assert not await store.archive(live=1)
    redis.client.xreadgroup("registry", "me", {stream: ">"})
    assert not await store.archive(live=1)
    redis.client.xack(stream, "registry", f"0-{SEGMENT}")
    assert await store.archive(live=1)
    assert redis.client.xlen(stream) == 1
    await store.close()
