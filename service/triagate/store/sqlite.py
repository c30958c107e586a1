"""The embedded store."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from triagate.errors import SetupError
from triagate.store.base import Change, Record, Store, unavailable

T = TypeVar("T")

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, version INTEGER, value TEXT);
CREATE TABLE IF NOT EXISTS events (cursor INTEGER PRIMARY KEY AUTOINCREMENT, event TEXT);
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
END;
"""


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        super().__init__()
        try:
            path.touch(mode=0o600)
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._db.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"Cannot open {path}: {error}.") from None
        self._thread = ThreadPoolExecutor(1, "sqlite")

    async def get(self, key: str) -> Record | None:
        rows = await self._select("SELECT version, value FROM records WHERE key = ?", key)
        return Record(*rows[0]) if rows else None

    async def count(self, index: str) -> int:
        rows = await self._select("SELECT size FROM sizes WHERE name = ?", index)
        return int(rows[0][0]) if rows else 0

    async def page(self, index: str, start: int, limit: int) -> list[tuple[str, float]]:
        query = "SELECT member, score FROM entries WHERE name = ? ORDER BY 2, 1 LIMIT ? OFFSET ?"
        return await self._select(query, index, limit, start)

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

        return await self._transact(hold_first)

    async def events(self, after: str | None, limit: int) -> list[tuple[str, str]]:
        query = "SELECT CAST(cursor AS TEXT), event FROM events WHERE cursor > ? ORDER BY cursor"
        return await self._select(query + " LIMIT ?", int(after or 0), limit)

    async def earlier(self, before: str | None, limit: int) -> list[tuple[str, str]]:
        query = "SELECT CAST(cursor AS TEXT), event FROM events WHERE cursor < ? ORDER BY cursor"
        return await self._select(query + " DESC LIMIT ?", before or 2**63 - 1, limit)

    async def close(self) -> None:
        await self._run(self._db.close)
        self._thread.shutdown()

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
        return await self._run(lambda: self._db.execute(query, values).fetchall())

    async def _transact(self, work: Callable[[], T]) -> T:
        def in_transaction() -> T:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                return work()

        return await self._run(in_transaction)

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.OperationalError as error:
            raise unavailable() from error
