"""What makes a start slow is imports, so these count modules and not seconds."""

import os
import subprocess
import sys

import pytest

from tests.support import write_project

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
    model, data = write_project(tmp_path, ('"left"', '"größe"'), count=600)
    command = [
        sys.executable,
        "-m",
        "triagate",
        "build",
        model,
        "--data",
        data,
        "--out",
        tmp_path / "b",
    ]
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    shown = subprocess.run(command, capture_output=True, env=os.environ | plain, check=True)
    assert rb"gr\xf6\xdfe" in shown.stdout
