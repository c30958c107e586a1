"""The embedded store."""

import asyncio
import sqlite3
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from triagate.cases import Entry
from triagate.errors import SetupError, Unavailable
from triagate.store.base import Store
from triagate.store.blobs import Blobs
from triagate.store.changes import Change, Patch, Record

_PAGE = 1000
_LOCK_SECONDS, _HUNG_SECONDS = 5, 10
_LAST_EVENT = "SELECT coalesce(max(cursor), 0) FROM events"
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA journal_size_limit = 67108864;
CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, version INTEGER, value TEXT);
CREATE TABLE IF NOT EXISTS events (cursor INTEGER PRIMARY KEY, event TEXT);
CREATE TABLE IF NOT EXISTS entries (
    name TEXT, member TEXT, score REAL, held_until REAL, PRIMARY KEY (name, member)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS in_order ON entries (name, score, member);
CREATE INDEX IF NOT EXISTS by_hold ON entries (name, held_until, score, member);

-- COUNT(*) would read the whole index.
CREATE TABLE IF NOT EXISTS sizes (name TEXT PRIMARY KEY, size INTEGER);
CREATE TRIGGER IF NOT EXISTS grown AFTER INSERT ON entries BEGIN
    INSERT INTO sizes VALUES (new.name, 1) ON CONFLICT (name) DO UPDATE SET size = size + 1;
END;
CREATE TRIGGER IF NOT EXISTS shrunk AFTER DELETE ON entries BEGIN
    UPDATE sizes SET size = size - 1 WHERE name = old.name;
    DELETE FROM sizes WHERE name = old.name AND size = 0;
END;
"""


class SqliteStore(Store):
    def __init__(self, path: Path, blobs: Blobs) -> None:
        super().__init__(blobs)
        self._path = path
        try:
            if not path.exists():  # closing the file would drop the locks of other connections
                path.touch(mode=0o600)
            if path.stat().st_mode & 0o077:
                path.chmod(0o600)  # SQLite gives its other two files the same mode
            self._db = sqlite3.connect(
                path, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._db.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"Cannot open {path}: {error}.") from None
        self._thread = ThreadPoolExecutor(1, "sqlite")

    async def count(self, index: str) -> int:
        rows = await self._select("SELECT size FROM sizes WHERE name = ?", index)
        return int(rows[0][0]) if rows else 0

    async def page(self, index: str, start: int, limit: int) -> list[tuple[str, float]]:
        query = "SELECT member, score FROM entries WHERE name = ? ORDER BY 2, 1 LIMIT ? OFFSET ?"
        return await self._select(query, index, limit, start)

    async def page_down(
        self, index: str, top: float, start: int, limit: int
    ) -> list[tuple[str, float]]:
        query = (
            "SELECT member, score FROM entries WHERE name = ? AND score <= ?"
            " ORDER BY 2 DESC, 1 DESC LIMIT ? OFFSET ?"
        )
        return await self._select(query, index, top, limit, start)

    async def held(self, index: str, now: float) -> list[str]:
        query = "SELECT member FROM entries INDEXED BY by_hold WHERE name = ? AND held_until > ?"
        return [member for (member,) in await self._select(query, index, now)]

    async def lease(self, index: str, now: float, until: float, avoid: str = "") -> str | None:
        def hold_first() -> str | None:
            self._db.execute(
                "UPDATE entries SET held_until = 0"
                " WHERE name = ? AND held_until > 0 AND held_until <= ?",
                (index, now),
            )
            rows = self._db.execute(
                "UPDATE entries SET held_until = :until WHERE name = :name AND member = ("
                " SELECT member FROM entries INDEXED BY by_hold"
                " WHERE name = :name AND held_until = 0"
                " AND (:avoid = '' OR NOT instr(member, :avoid)) ORDER BY score, member LIMIT 1"
                ") RETURNING member",
                {"until": until, "name": index, "avoid": avoid},
            ).fetchall()
            return str(rows[0][0]) if rows else None

        if not self._health.writable:
            raise self._health.refusal()
        return await self._transact(hold_first)

    async def last_event(self) -> int:
        return int((await self._select(_LAST_EVENT))[0][0])

    async def snapshot(self) -> AsyncGenerator[Patch]:
        try:
            # A read transaction sees one moment, and does not hold up writers.
            with closing(sqlite3.connect(self._path, check_same_thread=False)) as db:
                db.execute("BEGIN")
                (last_event,) = db.execute(_LAST_EVENT).fetchone()
                records = db.execute("SELECT key, value FROM records")
                while rows := await asyncio.to_thread(records.fetchmany, _PAGE):
                    yield Patch(records=rows)
                entries = db.execute("SELECT * FROM entries")
                while rows := await asyncio.to_thread(entries.fetchmany, _PAGE):
                    yield Patch(put=[Entry(*row) for row in rows])
        except sqlite3.DatabaseError as error:
            raise SetupError(f"Cannot read {self._path}: {error}.") from None
        yield Patch(last_event=last_event)

    async def _get(self, keys: list[str]) -> list[Record | None]:
        query = (
            f"SELECT key, version, value FROM records WHERE key IN ({','.join('?' * len(keys))})"
        )
        found = {row[0]: Record(row[1], row[2]) for row in await self._select(query, *keys)}
        return [found.get(key) for key in keys]

    async def _live_events(self, first: int, limit: int) -> list[tuple[int, str]]:
        query = "SELECT cursor, event FROM events WHERE cursor >= ? ORDER BY cursor LIMIT ?"
        return await self._select(query, first, limit)

    async def _trim(self, last: int) -> None:
        await self._select("DELETE FROM events WHERE cursor <= ?", last)

    async def _disconnect(self) -> None:
        with suppress(Unavailable):
            await self._run(self._db.close)
        self._thread.shutdown(wait=False)

    async def _apply(self, changes: list[Change]) -> list[bool]:
        return await self._transact(lambda: [self._apply_one(change) for change in changes])

    def _apply_one(self, change: Change) -> bool:
        execute = self._db.execute
        for key, version, _ in change.writes:
            row = execute("SELECT version FROM records WHERE key = ?", (key,)).fetchone()
            if (row[0] if row else 0) != version:
                return False
        for key, version, value in change.writes:
            if value is None:
                execute("DELETE FROM records WHERE key = ?", (key,))
            else:
                execute("REPLACE INTO records VALUES (?, ?, ?)", (key, version + 1, value))
        for entry in (*change.drop, *change.put):
            execute("DELETE FROM entries WHERE name = ? AND member = ?", entry[:2])
        for entry in change.put:
            execute("INSERT INTO entries VALUES (?, ?, ?, ?)", entry)
        for event in change.events:
            execute("INSERT INTO events (event) VALUES (?)", (event,))
        return True

    async def _select(self, query: str, *values: object) -> list[Any]:
        if not self._health.readable:
            raise self._health.refusal()
        return await self._run(lambda: self._db.execute(query, values).fetchall())

    async def _transact[T](self, work: Callable[[], T]) -> T:
        def in_transaction() -> T:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                return work()

        return await self._run(in_transaction)

    async def _run[T](self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(_HUNG_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except TimeoutError:
            raise self._health.failed("its disk does not answer", readable=False) from None
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            # Behind a lock, reads would wait in line with the probe.
            readable = error.sqlite_errorcode != sqlite3.SQLITE_BUSY
            raise self._health.failed(str(error), readable) from None
