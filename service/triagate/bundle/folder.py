"""Sealing a bundle's folder, and opening it whole."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from triagate.arrays import Floats
from triagate.bundle.manifest import FORMAT, Ladder, Manifest
from triagate.bundle.seen import Seen
from triagate.errors import SetupError
from triagate.runtime.loading import NetworkPlan
from triagate.stats.guard import Familiar, Gaussian

MANIFEST = "bundle.json"


class Certified(NamedTuple):
    """A ladder, and what goes with it into files."""

    ladder: Ladder
    familiar: Familiar
    reference: dict[str, Floats]


@dataclass(frozen=True)
class Bundle:
    path: Path
    version: str  # a hash of the manifest, which holds the hash of every other file
    manifest: Manifest

    @property
    def name(self) -> str:
        return self.manifest.spec.name

    def familiar(self, ladder: str = "float32") -> Familiar:
        files = (self.path / f"guard-{ladder}-{view}.npz" for view in ("hidden", "outline"))
        return Familiar(*(Gaussian(**np.load(file)) for file in files))

    def reference(self, ladder: str = "float32") -> dict[str, Floats]:
        """What familiar traffic looks like: "total", "aleatoric", "epistemic" and "distance".

        Each is a sorted random sample of the certification split's finite values, as that
        ladder serves them. It is empty where the method cannot measure that kind.
        """
        return dict(np.load(self.path / f"reference-{ladder}.npz"))

    def seen(self) -> Seen:
        with np.load(self.path / "seen.npz") as stored:
            return Seen(int(stored["bits"]), stored["calibrated"], stored["trained"])


def seal(folder: Path, manifest: Manifest, ladders: list[Certified], seen: Seen) -> None:
    np.savez(folder / "seen.npz", **vars(seen))
    for ladder, familiar, reference in ladders:
        np.savez(folder / f"reference-{ladder.name}.npz", allow_pickle=False, **reference)
        for view, gaussian in vars(familiar).items():
            np.savez(folder / f"guard-{ladder.name}-{view}.npz", **vars(gaussian))
    files = {file.name: _digest(file) for file in sorted(folder.iterdir())}
    fields = json.loads(manifest.model_copy(update={"files": files}).model_dump_json())
    sealed = json.dumps({"version": _version(fields), **fields}, indent=2)
    (folder / MANIFEST).write_text(sealed + "\n", encoding="utf-8")


def open_bundle(path: Path) -> Bundle:
    try:
        fields = json.loads((path / MANIFEST).read_bytes())
        if fields["format"] > FORMAT:
            raise SetupError(f"{path} was built by a newer Triagate. Upgrade to serve it.")
        if (version := fields.pop("version")) != _version(fields):
            raise SetupError(
                f"{path / MANIFEST} was changed since the bundle was built, which voids its "
                "certificate. Change model.toml, and build again."
            )
        manifest = Manifest.model_validate(fields)
    except OSError:
        raise SetupError(f"{path} is not a bundle. `triagate build` makes one.") from None
    except ValidationError, ValueError, KeyError, TypeError:
        raise SetupError(f"{path / MANIFEST} is damaged. Copy or build the bundle again.") from None
    for name, digest in manifest.files.items():
        if not (path / name).is_file() or _digest(path / name) != digest:
            raise SetupError(f"{path / name} is missing or changed since the bundle was built.")
    # Any other file would be covered by no hash, and could lie outside the folder.
    if strays := _named_files(manifest.network) - manifest.files.keys():
        raise SetupError(f"{path} names {min(strays)[:80]!r}, which is not among its files.")
    return Bundle(path, version, manifest)


def _named_files(network: NetworkPlan) -> set[str]:
    names = set(network.posteriors)
    for plan in (*network.members, *network.int8):
        files = [plan.weights] if plan.runtime == "torch" else [plan.trunk, plan.head]
        names.update(filter(None, files))
    return names


def own_files(path: Path) -> set[str]:
    """The files that belong to a bundle at `path`, even one that no longer opens."""
    try:
        return {MANIFEST, *json.loads((path / MANIFEST).read_bytes())["files"]}
    except OSError, ValueError, KeyError, TypeError:
        return set()


def _version(fields: object) -> str:
    """Of the values and not the bytes, so that a change of line endings is no change."""
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
