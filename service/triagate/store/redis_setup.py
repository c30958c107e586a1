"""Reaching Redis, and refusing one that could lose an acknowledged case."""

from contextlib import suppress
from urllib.parse import urlsplit

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ResponseError

from triagate.errors import SetupError

TIMEOUT = 5
FIX = "Start it with: --appendonly yes --appendfsync always --maxmemory-policy noeviction"
UNSYNCED = f"it does not sync writes to disk before it confirms them. {FIX}"


def connect(url: str) -> Redis:
    """Opens no connection yet. No message quotes the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        # With a bare / or # in the password, what precedes it would be taken for the host.
        if "@" in parts.path or parts.fragment or ("@" in parts.query and "@" not in parts.netloc):
            raise ValueError
        if parts.scheme != "unix" and not parts.hostname:
            raise ValueError
        pool = BlockingConnectionPool.from_url(
            url,
            protocol=2,
            timeout=TIMEOUT,
            socket_timeout=TIMEOUT,
            socket_connect_timeout=TIMEOUT,
            retry=Retry(NoBackoff(), 0),  # a commit sent twice would say that it had failed
        )
        pool.make_connection()  # type: ignore[no-untyped-call]  # raises on an unknown option
    except ValueError, TypeError:
        raise SetupError(
            "The Redis URL must look like redis://HOST:PORT/0 or, with TLS, "
            "rediss://USER:PASSWORD@HOST:PORT/0?ssl_ca_certs=FILE. Percent-encode the password."
        ) from None
    return Redis.from_pool(pool)


def explain(error: Exception, client: Redis) -> str:
    """Without the password, or the arguments that Redis quotes when it refuses a command."""
    text = str(error).partition(", with args")[0] or type(error).__name__
    password = client.connection_pool.connection_kwargs.get("password")
    return text.replace(password, "(password)") if password else text


async def syncs_always(client: Redis) -> bool:
    """Whether Redis syncs each write unasked. If not, or if it will not say, commits must ask.

    Raises SetupError if it could lose data either way.
    """
    info = await client.info()
    if int(str(info["redis_version"]).partition(".")[0]) < 7:
        raise SetupError("it is older than version 7.")
    if info.get("cluster_enabled") or info.get("role") != "master":
        raise SetupError("it is a replica, or part of a cluster. Give the address of one primary.")
    if not info.get("aof_enabled"):
        raise SetupError(f"it has no append-only file, so a restart would lose cases. {FIX}")
    if info.get("maxmemory_policy") != "noeviction":
        raise SetupError(f"it may evict cases when its memory is full. {FIX}")
    settings = {}
    with suppress(ResponseError):  # managed services hide CONFIG
        settings = await client.config_get("*appendfsync*")
    if settings.get("no-appendfsync-on-rewrite") == "yes":
        raise SetupError(f"{UNSYNCED} --no-appendfsync-on-rewrite no")
    if settings.get("appendfsync") == "always":
        return True
    with suppress(ResponseError):  # WAITAOF came with Redis 7.2
        if settings.get("appendfsync") != "no" and await client.waitaof(1, 0, 1):
            return False
    raise SetupError(UNSYNCED)
