from pathlib import Path
from typing import Annotated

import typer

from triagate.cli.options import BlobsOption, RedisOption, StateOption
from triagate.serving.settings import Settings


def export(
    model: Annotated[str, typer.Argument(help="The name of the model whose cases to write.")],
    out: Annotated[Path, typer.Option(help="The folder to write them to.")],
    limit: Annotated[int | None, typer.Option(min=1, help="Only this many, from the top.")] = None,
    state: StateOption = Settings.state,
    redis_url: RedisOption = None,
    blobs: BlobsOption = None,
) -> None:
    """Write reviewed cases as training data, ranked by epistemic uncertainty."""
    import asyncio

    from triagate.errors import SetupError
    from triagate.review.export import export
    from triagate.review.ledger import open_ledger

    async def run() -> int:
        async with open_ledger(state, redis_url, blobs, create=False) as ledger:
            return await export(ledger, model, out, limit)

    try:
        count = asyncio.run(run())
    except OSError as error:
        raise SetupError(f"Cannot write {error.filename}: {error.strerror}.") from None
    print(
        f"Wrote {count:,} case{'s' * (count != 1)} to {out / 'labels.csv'}. It is patient data. "
        "Train on it; it cannot certify, since it holds mostly the hard cases."
    )
