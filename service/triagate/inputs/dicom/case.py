"""One case from its instances: an image, or a volume from a series or from frames."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput, TooLarge
from triagate.inputs import series
from triagate.inputs.decoded import (
    MAX_PARTS,
    Decoded,
    check_bytes,
    check_size,
    without_spare_channels,
)
from triagate.inputs.dicom import file
from triagate.inputs.dicom.display import GREY, Grey, Mapping, colour, finite, is_short
from triagate.inputs.dicom.frames import stored_frames
from triagate.inputs.scope import Tags
from triagate.spec import InputSpec

if TYPE_CHECKING:
    from pydicom import Dataset

_SCOPE_KEYWORDS = ("Modality", "BodyPartExamined", "ViewPosition")
_ALIKE = (
    "Rows",
    "Columns",
    "SamplesPerPixel",
    "BitsAllocated",
    "PhotometricInterpretation",
    "PatientID",
)


@file.plain_errors()
def decode(contents: Iterable[bytes], spec: InputSpec | None) -> Decoded:
    datasets, instances = _images(contents)
    one, count = datasets[0], sum(map(file.frame_count, datasets))
    if count > 1 and spec and spec.kind == "image":
        parts = "frames" if len(datasets) == 1 else "images"
        raise BadInput(
            f"The model takes one image, and the DICOM input has {count} {parts}. Send one.",
            "wrong_shape",
        )
    if count > MAX_PARTS:
        raise TooLarge(f"The DICOM input has {count:,} frames, and the limit is {MAX_PARTS:,}.")
    if one.SamplesPerPixel not in (1, 3):
        raise BadInput("The DICOM image is neither grey nor colour.", "unsupported_encoding")
    check_size(one.Rows * one.Columns)
    grey = one.PhotometricInterpretation in GREY and one.SamplesPerPixel == 1
    measured = grey and spec is not None and spec.intensity != "file"
    check_bytes([count, one.Rows, one.Columns], 2 if grey else 3)
    decoded = Decoded(
        np.empty(0),
        file.text(one, "PatientID") or None,
        stacked=count > 1,
        measured=measured,
        spacing=series.pixel_spacing(one),
        tags=Tags(*(frozenset(file.text(d, key) for d in datasets) for key in _SCOPE_KEYWORDS)),
    )
    if count > 1:
        if spec:
            series.check_whole(one, count, instances)
        return _volume(decoded, datasets, spec, grey)
    (stored,) = stored_frames(one)
    if not grey:
        return decoded._replace(values=without_spare_channels(colour(stored, one)))
    frame = Grey(one, 0)
    window = frame.window(lambda: stored)
    shown = partial(frame.shown, stored, window)
    if is_short(stored):
        decoded = decoded._replace(coded=partial(frame.coded, stored, window))
    if measured:
        return decoded._replace(values=finite(frame.measured(stored)), shown=shown)
    return decoded._replace(values=finite(shown()), unwindowed=partial(frame.measured, stored))


def _images(contents: Iterable[bytes]) -> tuple[list[Dataset], int]:
    """Without the reports and localisers beside a series, and the count with the localisers."""
    images, total = [], 0
    for content in contents:
        dataset, size = file.read(content)
        check_bytes([total := total + size])
        if any(keyword in dataset for keyword in file.PIXEL_KEYWORDS):
            images.append(dataset)
        elif file.is_image(dataset):
            raise BadInput("The DICOM file holds no image, or is cut short.")
    if not images:
        raise BadInput("The DICOM input holds no image.")
    return [each for each in images if not file.is_localiser(each)] or images, len(images)


def _volume(
    decoded: Decoded, datasets: list[Dataset], spec: InputSpec | None, grey: bool
) -> Decoded:
    if spec is None and len(datasets) == 1:  # to be looked at, whatever the frames mean
        order, affine = list(range(file.frame_count(datasets[0]))), None
    else:
        order, affine = series.stack(datasets)
    if affine is None and spec and spec.orientation != "file":
        raise BadInput(
            "The DICOM frames have no positions, so they cannot be oriented. If the model takes "
            'frames as they are stored, set [input] orientation = "file".',
            "bad_series",
        )
    for keyword in _ALIKE:
        if len({file.text(dataset, keyword) for dataset in datasets}) > 1:
            raise BadInput(f"The slices differ in {keyword}.", "bad_series")
    window = _middle_window(datasets, order) if grey and not decoded.measured else None
    values = np.empty(0)
    for place, frame in zip(np.argsort(order), _frames(datasets, grey, window), strict=True):
        if not values.size or not np.can_cast(frame.dtype, values.dtype):
            check_bytes([len(order), *frame.shape], frame.itemsize)
            shape = (len(order), *frame.shape)
            values = values.astype(frame.dtype) if values.size else np.zeros(shape, frame.dtype)
        values[place] = finite(frame)
    spacing = None if affine is None else tuple(np.linalg.norm(affine[:3, :3], axis=0).tolist())
    return decoded._replace(values=values, affine=affine, spacing=spacing)


def _middle_window(datasets: Sequence[Dataset], order: list[int]) -> Mapping:
    """Scanners may window each slice differently, which would put stripes in a volume."""
    middle = order[len(order) // 2]
    dataset, frame = (datasets[0], middle) if len(datasets) == 1 else (datasets[middle], 0)
    return Grey(dataset, frame).window(lambda: np.array(list(stored_frames(dataset))))


def _frames(datasets: list[Dataset], grey: bool, window: Mapping | None) -> Iterator[Array]:
    while datasets:
        dataset = datasets.pop(0)  # its memory goes as the volume's comes
        for number, stored in enumerate(stored_frames(dataset)):
            if grey:
                frame = Grey(dataset, number)
                yield frame.shown(stored, window) if window else frame.measured(stored)
            else:
                yield colour(stored, dataset)
