"""Deciding a stored case again, and comparing the two results."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import to_builtins

from triagate import inputs
from triagate.bundle import Bundle
from triagate.cases import INPUT, Case
from triagate.cases.digest import input_digest
from triagate.errors import NotFound, SetupError
from triagate.inputs.kept import reopen
from triagate.pipeline import Gate
from triagate.review import Ledger
from triagate.runtime.device import Device
from triagate.spec import InputSpec

TOLERANCE = 1e-3  # absolute and relative; for a mask, the share of its pixels


class Replayed(NamedTuple):
    ladder: str
    differences: list[str]


async def replay(
    ledger: Ledger, case: Case, bundle: Bundle, original: bytes | None, device: Device
) -> Replayed:
    """Without `original`, from the copy that was kept for a reader."""
    then, spec = case.result, bundle.manifest.spec.input
    if bundle.version != then.model.version:
        raise SetupError(
            f"The case was decided by {then.model.name} {then.model.version}, and this bundle is "
            f"{bundle.name} {bundle.version}."
        )
    if original is None:
        prepared = inputs.prepare(await _kept(ledger, case, spec), spec)
        # The copy has no tags, so what they said is taken from the record.
        prepared = prepared._replace(in_scope="out_of_scope" not in then.reasons)
    elif input_digest(original) == case.digest:
        prepared = inputs.prepare(inputs.decode(original, spec), spec)
    else:
        raise SetupError("This is not the file that the case was made from: its digest differs.")
    gate = Gate(bundle, device, ladder=then.ladder)
    if gate.ladder.name != then.ladder:
        raise SetupError(
            f"The case ran on the {then.ladder} ladder, which does not hold on this processor. "
            "Replay it on the kind of machine that served it."
        )
    ((now, files),) = gate.decide([prepared])
    stored = to_builtins(then)
    if stored["reasons"][:1] == ["paused"]:  # the service's doing, and not the bundle's
        stored["reasons"] = stored["reasons"][1:]
        stored["decision"] = "review" if stored["reasons"] else "accept"
    differences = list(_differences("", stored, to_builtins(now)))
    if (name := now.files.get("mask")) and name in case.files:
        masks = [reopen(mask, spec).values for mask in (await ledger.file(case, name), files[name])]
        share = np.mean(masks[0] != masks[1]) if masks[0].shape == masks[1].shape else 1
        differences += [f"mask: {share:.2%} of its pixels differ"] if share > TOLERANCE else []
    return Replayed(then.ladder, differences)


async def _kept(ledger: Ledger, case: Case, spec: InputSpec) -> inputs.Decoded:
    if INPUT not in case.files:
        raise NotFound(
            "This case's input is not kept. Give the file that was sent, as --input.",
            "input_not_kept",
        )
    decoded = reopen(await ledger.file(case, INPUT), spec)
    return decoded if decoded.shown else decoded._replace(measured=spec.intensity == "window")


def _differences(place: str, then: Any, now: Any) -> Iterator[str]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then | now:
            yield from _differences(f"{place}.{key}".lstrip("."), then.get(key), now.get(key))
    elif not _close(then, now):
        yield f"{place}: stored {then!r}, recomputed {now!r}"


def _close(then: Any, now: Any) -> bool:
    if isinstance(then, list | tuple) and isinstance(now, list | tuple):
        return len(then) == len(now) and all(map(_close, then, now, strict=True))
    if isinstance(then, int | float) and isinstance(now, int | float):
        return math.isclose(then, now, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return bool(then == now)
