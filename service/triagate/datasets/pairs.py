"""A folder of inputs beside a folder of masks, in the Decathlon and nnU-Net layouts too."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from triagate import inputs
from triagate.arrays import Array
from triagate.datasets.files import files_under, is_table, stem
from triagate.datasets.sample import Sample, from_file, read_file, refuse
from triagate.errors import BadInput, SetupError
from triagate.inputs.channels import combine
from triagate.spec import Spec

# Test folders come first: where they have labels, they are the part that is held out.
_LAYOUTS = [
    ("imagests", "labelsts"),
    ("imagestr", "labelstr"),
    ("images", "labels"),
    ("images", "masks"),
]
_CHANNEL = re.compile(r"(.+)_(\d{4})")
_MASK_WORD = re.compile(r"[_-](mask|label|seg|segmentation|annotation|gt)s?$", re.IGNORECASE)


def find(path: Path) -> tuple[Path, Path] | None:
    folders = {child.name.lower(): child for child in path.iterdir() if child.is_dir()}
    for images, masks in _LAYOUTS:
        if images in folders and masks in folders:
            return folders[images], folders[masks]
    return None


def read(images: Path, masks: Path, spec: Spec) -> list[Sample]:
    found, problems = _by_name(images), []
    names = _by_name(masks)
    for name in list(found):
        if (channel := _CHANNEL.fullmatch(name)) and name not in names and channel[1] in names:
            found[channel[1]] += found.pop(name)
    samples = []
    for name, (mask, *others) in names.items():
        files = found.pop(name, None) or found.pop(_MASK_WORD.sub("", name), None)
        if others:
            problems.append(f"{mask} and {others[0]} are masks of one case.")
        elif not files:
            problems.append(f"{mask} has no input in {images}.")
        else:
            samples.append(with_mask(from_files(files, spec), mask))
    problems += [f"{files[0]} has no mask in {masks}." for files in found.values()]
    refuse(problems, f"{len(problems):,} files cannot be paired by name:")
    return samples


def unlabelled(files: Sequence[Path], spec: Spec) -> list[Sample]:
    """A case for each file, or for each set of channel files if the model takes several."""
    cases = defaultdict(list)
    several = spec.input.kind == "volume" and spec.input.channels > 1
    for file in files:
        channel = _CHANNEL.fullmatch(stem(file.name)) if several else None
        cases[file.with_name(channel[1]) if channel else file].append(file)
    return [from_files(parts, spec) for parts in cases.values()]


def from_files(files: Sequence[Path], spec: Spec) -> Sample:
    if len(files) == 1:
        return from_file(files[0], spec)
    numbers = [match and int(match[2]) for match in map(_CHANNEL.fullmatch, _stems(files))]
    if numbers != list(range(len(files))):
        raise SetupError(
            f"{files[0]} and {files[1]} belong to one case, and its files are not channels "
            "numbered _0000, _0001 and so on."
        )
    parts = [from_file(file, spec).decode for file in files]
    return Sample(str(files[0]), lambda: combine([decode() for decode in parts]))


def with_mask(sample: Sample, mask: Path) -> Sample:
    return replace(sample, label=partial(_mask, sample, mask))


def _mask(sample: Sample, path: Path) -> Array:
    content, like = read_file(path), sample.decode()
    try:
        return inputs.decode_mask(content, like)
    except BadInput as error:
        raise BadInput(f"{path.name}: {error}", error.code) from None


def _stems(files: Sequence[Path]) -> list[str]:
    return [stem(file.name) for file in files]


def _by_name(folder: Path) -> defaultdict[str, list[Path]]:
    named = defaultdict(list)
    for file in files_under(folder):
        if not is_table(file):
            named[stem(file.relative_to(folder).as_posix())].append(file)
    return named
