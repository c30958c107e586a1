from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from triagate.cli.options import BlobsOption, RedisOption, StateOption
from triagate.errors import SetupError
from triagate.serving.settings import Settings

if TYPE_CHECKING:
    from triagate.audit.chain import Head

app = typer.Typer(
    help="Export the audit trail, and check it for tampering.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def head(
    state: StateOption = Settings.state, redis_url: RedisOption = None, blobs: BlobsOption = None
) -> None:
    """Print the chain's head, to keep where the store's administrators cannot write."""
    import asyncio

    from triagate.audit import Trail
    from triagate.review.ledger import open_ledger

    async def run() -> Head:
        async with open_ledger(state, redis_url, blobs, create=False) as ledger:
            return await Trail(ledger).head()

    print(asyncio.run(run()))


@app.command()
def export(
    out: Annotated[Path, typer.Option(help="A new file, for lines of JSON.")],
    after: Annotated[str | None, typer.Option(help="Only what came after this head.")] = None,
    state: StateOption = Settings.state,
    redis_url: RedisOption = None,
    blobs: BlobsOption = None,
) -> None:
    """Write who saw, decided and changed what."""
    import asyncio

    from triagate.audit import Trail
    from triagate.audit.chain import Head
    from triagate.audit.export import begin_export
    from triagate.cases.notes import local_user
    from triagate.review.ledger import open_ledger

    start = Head.parse(after) if after else Head()

    async def run() -> None:
        async with open_ledger(state, redis_url, blobs, create=False) as ledger:
            parts = await begin_export(Trail(ledger), local_user(), start)
            out.touch(0o600, exist_ok=False)
            with out.open("wb") as file:
                async for part in parts:
                    file.write(part)

    try:
        asyncio.run(run())
    except OSError as error:
        raise SetupError(f"Cannot write {out}: {error.strerror}.") from None
    print(f"Wrote {out}.")


@app.command()
def verify(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Exports, oldest first. Default: the store itself.")
    ] = None,
    heads: Annotated[
        list[str] | None, typer.Option("--head", help="A head noted earlier. Repeat it for more.")
    ] = None,
    state: StateOption = Settings.state,
    redis_url: RedisOption = None,
    blobs: BlobsOption = None,
) -> None:
    """Check that no entry was edited, dropped, inserted or reordered."""
    import asyncio

    from triagate.audit.chain import Head
    from triagate.audit.verify import Tampered, Verifier

    verifier = Verifier(map(Head.parse, heads or ()))

    async def take_store() -> None:
        from triagate.review.ledger import open_ledger

        async with open_ledger(state, redis_url, blobs, create=False) as ledger:
            await verifier.take_store(ledger.store)

    def take_line(line: bytes, path: Path, number: int) -> None:
        try:
            if line.strip():
                verifier.take(line)
        except Tampered as error:
            raise Tampered(
                f"{path}, line {number:,}: {error} Give the file as `audit export` wrote it: "
                "reformatting counts as a change."
            ) from None

    if not files:
        asyncio.run(take_store())
    for path in files or ():
        try:
            with path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    take_line(line, path, number)
        except OSError as error:
            raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    start, end = verifier.finish()
    print(f"Intact: {end.number - start.number:,} entries, up to the head {end}")
    if not heads:
        print("Without --head, a trail that was cut or rewritten, hashes and all, passes too.")
