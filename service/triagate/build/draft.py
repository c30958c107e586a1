"""A folder that appears whole, or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from triagate.errors import SetupError


@contextmanager
def drafting(out: Path, replacing: bool = False) -> Iterator[Path]:
    """An empty folder that becomes `out` if all goes well. An OSError becomes a SetupError."""
    draft = out.resolve().with_name(f".draft-{uuid.uuid4().hex}")
    try:
        draft.mkdir(parents=True)
        yield draft
        if replacing:
            shutil.rmtree(out)
        draft.replace(out)
    except OSError as error:
        raise SetupError(f"Cannot use {error.filename or out}: {error.strerror}.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
