from pathlib import Path
from typing import Annotated

import typer

from triagate.cli.options import BlobsOption, DeviceOption, RedisOption, StateOption
from triagate.serving.settings import Settings


def replay(
    case_id: Annotated[str, typer.Argument(help="The case to decide again.")],
    bundle: Annotated[
        Path | None, typer.Option(help="Default: the copy that the service keeps.")
    ] = None,
    original: Annotated[
        Path | None,
        typer.Option("--input", help="The file that was sent. Default: the reader's copy."),
    ] = None,
    state: StateOption = Settings.state,
    redis_url: RedisOption = None,
    blobs: BlobsOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Recompute a stored case, and say whether it matches."""
    import asyncio

    from triagate.audit import Trail
    from triagate.audit.replay import Replayed, replay
    from triagate.bundle import open_bundle
    from triagate.cases import Case
    from triagate.cases.notes import local_user
    from triagate.datasets.sample import read_file
    from triagate.review.ledger import open_ledger
    from triagate.serving.shelf import Shelf

    async def run() -> tuple[Case, Replayed]:
        content = read_file(original) if original else None
        async with open_ledger(state, redis_url, blobs, create=False) as ledger:
            case = await ledger.get(case_id)
            version, shelf = case.result.model.version, Shelf(ledger.blobs, state)
            opened = open_bundle(bundle) if bundle else await shelf.get(version)
            replayed = await replay(ledger, case, opened, content, device)
            matches = not replayed.differences
            await Trail(ledger).note(
                local_user(), "case.replayed", case_id=case.id, matches=matches
            )
            return case, replayed

    case, replayed = asyncio.run(run())
    result, source = case.result, "the original file" if original else "the kept input"
    how = f"{source}, by {result.model.name} {result.model.version} ({replayed.ladder})"
    if not replayed.differences:
        print(f"Matches: {result.decision}, recomputed from {how}.")
        return
    print(f"DIFFERS, recomputed from {how}:", *replayed.differences, sep="\n  ")
    if not original:
        print("The kept input is a decoded copy. To rule that out, give the original as --input.")
    raise typer.Exit(1)
