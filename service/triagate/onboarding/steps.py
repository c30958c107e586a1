"""`triagate init`, step by step."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from triagate.errors import SetupError
from triagate.onboarding.draft import Draft, write_draft
from triagate.onboarding.facts import Choices, Facts
from triagate.runtime.members import torch_extra

_SUFFIXES = (".onnx", ".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".tar")


def init(models: Sequence[str], toml: Path, choices: Choices, force: bool = False) -> Draft:
    """Write `toml`, and any converted model beside it. Several models make an ensemble."""
    if toml.exists() and not force:
        raise SetupError(f"{toml} exists. Choose another --out, or add --force.")
    name, out = choices.name or _name(models[0]), toml.parent
    try:
        out.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".draft-", dir=out) as temporary:
            folder = Path(temporary)
            stem = _name(name, from_path=False)
            stems = [f"{stem}-{n + 1}" for n in range(len(models))] if models[1:] else [stem]
            members = [
                _member(model, choices, folder / stem, out)
                for model, stem in zip(models, stems, strict=True)
            ]
            _check_alike(models, members)
            draft = write_draft(name, members, choices)
            (folder / toml.name).write_text("\n".join(draft.lines) + "\n", encoding="utf-8")
            _move(folder, out, force)
    except OSError as error:
        raise SetupError(f"Cannot use {error.filename or out}: {error.strerror}.") from None
    return draft


def _member(model: str, choices: Choices, stem: Path, out: Path) -> Facts:
    path = Path(model)
    # A mistyped path must not be sent to a hub as a name.
    is_path = path.suffix.lower() in _SUFFIXES or model.startswith(("/", ".", "~"))
    if not path.exists() and (is_path or (len(path.parts) > 1 and path.parent.is_dir())):
        raise SetupError(f"{model} does not exist.")
    if path.suffix.lower() == ".onnx":
        from triagate.onboarding.onnx_file import describe_onnx_file

        return describe_onnx_file(path, choices, out)
    with torch_extra():
        from triagate.onboarding.torch_model import prepare_torch_model

        return prepare_torch_model(model, choices, stem, out)


def _check_alike(models: Sequence[str], members: list[Facts]) -> None:
    for model, member in zip(models, members, strict=True):
        for what in ("input", "classes"):
            if getattr(member, what) != getattr(members[0], what):
                raise SetupError(f"{model} and {models[0]} differ in their {what}, and must not.")


def _move(folder: Path, out: Path, force: bool) -> None:
    files = list(folder.iterdir())
    for file in files:
        if (out / file.name).exists() and not force:
            raise SetupError(f"{out / file.name} exists. Choose another --name, or add --force.")
    for file in files:
        file.replace(out / file.name)


def _name(text: str, from_path: bool = True) -> str:
    if from_path:
        path = Path(text).resolve()
        text = path.stem if path.suffix.lower() in _SUFFIXES else path.name
    return re.sub(r"[^A-Za-z0-9._@-]+", "-", text).strip("._@-")[:64] or "model"
