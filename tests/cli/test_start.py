"""What makes a start slow is imports, so these count modules and not seconds."""

import asyncio
import os
import subprocess
import sys

import pytest

from triagate.review.ledger import open_ledger

NEVER = {"fastapi", "jinja2", "pydicom", "rich", "scipy", "onnx", "onnxruntime", "httpx", "torch"}


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["-m", "triagate", "--help"], NEVER | {"numpy", "pydantic", "asyncio", "msgspec"}),
        (["-c", "import triagate.api.server"], NEVER | {"numpy", "pydantic", "uvicorn"}),
        (["-c", "import triagate.api.listening"], NEVER),
    ],
    ids=["help", "before the workers start", "before the first answer"],
)
def test_heavy_libraries_wait_until_they_are_needed(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "triagate" in imported
    assert not imported & unwanted


def test_text_that_the_locale_lacks_is_escaped(tmp_path):
    async def create():
        async with open_ledger(tmp_path, None):
            pass

    asyncio.run(create())
    command = [sys.executable, "-m", "triagate", "audit", "export", "--state", tmp_path]
    plain = os.environ | {"PYTHONUTF8": "1", "PYTHONIOENCODING": "ascii"}
    shown = subprocess.check_output([*command, "--out", tmp_path / "größe"], env=plain)
    assert rb"gr\xf6\xdfe" in shown
