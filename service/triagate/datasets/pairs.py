"""A folder of inputs beside a folder of masks, in the Decathlon and nnU-Net layouts too."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from triagate import inputs
from triagate.arrays import Array
from triagate.datasets.files import by_case, files_under, is_table, stem
from triagate.datasets.join import case_name
from triagate.datasets.sample import Sample, from_files, read_file, refuse
from triagate.errors import BadInput
from triagate.inputs import nifti
from triagate.inputs.channels import CHANNEL_FILE
from triagate.spec import Spec

# Test folders come first: where they have labels, they are the part that is held out.
_LAYOUTS = [
    ("imagests", "labelsts"),
    ("imagestr", "labelstr"),
    ("images", "labels"),
    ("images", "masks"),
]
_MASK_WORD = re.compile(r"[_-](mask|label|seg|segmentation|annotation|gt)s?$", re.IGNORECASE)


def find(path: Path) -> tuple[Path, Path] | None:
    """The folder of inputs and the folder of masks, if `path` has them."""
    folders = {child.name.lower(): child for child in path.iterdir() if child.is_dir()}
    for images, masks in _LAYOUTS:
        if images in folders and masks in folders:
            return folders[images], folders[masks]
    return None


def read(images: Path, masks: Path, spec: Spec) -> list[Sample]:
    wanted = defaultdict(list)
    for mask in files_under(masks):
        if not is_table(mask):
            wanted[_name(mask, masks)].append(mask)
    found: dict[str, list[Path]] = defaultdict(list)
    for files in by_case(files_under(images), spec):
        name = _name(case_name(files), images)
        channel = None if name in wanted else CHANNEL_FILE.fullmatch(name)
        found[channel[1] if channel and channel[1] in wanted else name] += files

    samples, problems = [], []
    for name, (mask, *others) in wanted.items():
        files = found.pop(name, []) or found.pop(_MASK_WORD.sub("", name), [])
        if others:
            problems.append(f"{mask} and {others[0]} are masks of one case.")
        elif not files:
            problems.append(f"{mask} has no input in {images}.")
        else:
            samples.append(with_mask(from_files(files, spec), mask))
    problems += [f"{files[0]} has no mask in {masks}." for files in found.values()]
    refuse(problems, f"{len(problems):,} files cannot be paired by name:")
    return samples


def with_mask(sample: Sample, mask: Path) -> Sample:
    return replace(sample, label=partial(_mask, sample, mask))


def _mask(sample: Sample, path: Path) -> Array:
    content = read_file(path)
    like = sample.decode() if nifti.recognises(content) else None
    try:
        return inputs.decode_mask(content, like)
    except BadInput as error:
        raise BadInput(f"{path.name}: {error}", error.code) from None


def _name(path: Path, folder: Path) -> str:
    return stem(path.relative_to(folder).as_posix())
