from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from triagate.cli.options import BlobsOption, RedisOption, StateOption
from triagate.errors import SetupError
from triagate.serving.settings import Settings

if TYPE_CHECKING:
    from collections.abc import Coroutine

    from triagate.store.backup_file import End


def backup(
    file: Annotated[Path, typer.Argument(help="The backup file to write.")],
    state: StateOption = Settings.state,
    redis_url: RedisOption = None,
    blobs: BlobsOption = None,
) -> None:
    """Copy everything that a service has stored, while it runs."""
    from triagate.review.ledger import open_ledger
    from triagate.store.backup import back_up

    async def run() -> End:
        async with open_ledger(state, redis_url, blobs, create=False) as ledger:
            await ledger.note_command("store.backed_up")
            return await back_up(ledger.store, file)

    if file.exists():
        raise SetupError(f"{file} exists. Choose another name.")
    print(f"Wrote {file}: {_run(run(), file)}. It is patient data, and is not encrypted.")


def restore(
    file: Annotated[Path, typer.Argument(help="A file that `triagate backup` wrote.")],
    state: StateOption = Settings.state,
    redis_url: RedisOption = None,
    blobs: BlobsOption = None,
    check: Annotated[bool, typer.Option("--check", help="Only check the file.")] = False,
) -> None:
    """Fill an empty store, of any kind, from a backup."""
    from triagate.cases.notes import entry, local_user
    from triagate.store import Change, backup, open_store

    async def run() -> End:
        end = backup.check(file)
        if not check:
            store = await open_store(state, redis_url, blobs)
            try:
                await backup.restore(store, file, end)
                event = entry(local_user(), "store.restored", copied_at=end.at)
                await store.commit(Change([], events=[event]))
            finally:
                await store.close()
        return end

    told = _run(run(), file)
    print(f"{file} is whole: {told}." if check else f"Restored {told}.")


def _run(work: Coroutine[None, None, End], file: Path) -> str:
    import asyncio

    from triagate.cases import moment

    try:
        end = asyncio.run(work)
    except OSError as error:
        raise SetupError(f"Cannot use {file}: {error.strerror}.") from None
    when = f"{moment(end.at):%Y-%m-%d %H:%M:%S} UTC"
    return f"the store as of {when}, with {end.events:,} events and {end.blobs:,} files"
