"""Where a DICOM volume's slices lie, from their headers alone."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput
from triagate.inputs.dicom.file import first, frame_count, group, numbers, plain_errors, text

if TYPE_CHECKING:
    from pydicom import Dataset

_POSITION, _DIRECTIONS = "ImagePositionPatient", "ImageOrientationPatient"
_SAME_PLACE = 0.01  # mm
_SAME_DIRECTION = 0.005
_EVEN_WITHIN = 0.1  # of the step between slices
_MOST_ECHOES = 8
_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # from DICOM's left, posterior, superior


class Stack(NamedTuple):
    order: list[int]  # of the frames of all the instances, along the slice normal
    affine: Array | None  # from (slice, row, column) to RAS+ mm


def in_order(datasets: Sequence[Dataset]) -> list[Dataset]:
    """A series' instances, as the slices of its decoded volume. Raises BadInput."""
    if len(datasets) == 1:
        return list(datasets)
    return [datasets[place] for place in stack(datasets).order]


def frame_order(dataset: Dataset) -> list[int]:
    """The frame, from 0, that each slice of a multi-frame instance's volume is."""
    return stack([dataset]).order


def pixel_spacing(dataset: Dataset) -> tuple[float, ...] | None:
    """Between rows, then between columns."""
    tags = group(dataset, 0, "PixelMeasuresSequence")
    spacing = numbers(tags, "PixelSpacing") or numbers(dataset, "ImagerPixelSpacing")
    valid = len(spacing) == 2 and all(0 < side < np.inf for side in spacing)
    return tuple(spacing) if valid else None


@plain_errors()
def stack(datasets: Sequence[Dataset]) -> Stack:
    """InstanceNumber plays no part: it may be absent, repeated or reversed."""
    if (count := len({text(dataset, "SeriesInstanceUID") for dataset in datasets})) > 1:
        raise _refusal(f"The input has {count} series. Send one.")
    frames = [(each, frame) for each in datasets for frame in range(frame_count(each))]
    if len(frames) > len(datasets) > 1:
        raise _refusal("The input has several multi-frame instances. Send one.")
    positions = [numbers(group(*at, "PlanePositionSequence"), _POSITION) for at in frames]
    directions = [numbers(group(*at, "PlaneOrientationSequence"), _DIRECTIONS) for at in frames]
    spacings = [pixel_spacing(dataset) for dataset in datasets]
    placed = all(positions) and all(directions) and all(spacings)
    one = datasets[0]
    if len(datasets) == 1 and not (placed and "PerFrameFunctionalGroupsSequence" in one):
        return Stack(list(range(len(frames))), None)
    if not placed:
        raise _refusal("Some slices lack their position, orientation or pixel spacing.")
    if np.ptp(np.array(directions), axis=0).max() > _SAME_DIRECTION:
        raise _refusal("The slices are not parallel.")
    if np.ptp(np.array(spacings), axis=0).max() > _SAME_DIRECTION:
        raise _refusal("The slices differ in pixel spacing.")

    across, down = np.reshape(directions[0], (2, 3))
    normal = np.cross(across, down)
    order = np.argsort(np.array(positions) @ normal, kind="stable")
    places = np.array(positions)[order]
    thickness = first(group(one, 0, "PixelMeasuresSequence"), "SliceThickness") or 1
    step = _step(places, normal) if len(places) > 1 else normal * thickness
    affine = np.eye(4)
    affine[:3] = np.column_stack([step, down, across, places[0]])
    affine[:3, 1:3] *= np.array(spacings[0])
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise _refusal("The slices' tags do not place them in space.")
    return Stack(order.tolist(), _TO_RAS @ affine)


def check_whole(one: Dataset, slices: int, instances: int) -> None:
    """Geometry cannot show that slices are missing from an end, but some scanners state a count."""
    if "ConcatenationUID" in one:
        raise _refusal("The file is one part of a concatenation. Send the volume as one instance.")
    acquired = 0
    # Elsewhere it counts what was scanned, and not what was reconstructed from that.
    if text(one, "Modality") == "MR" and "ORIGINAL" in (one.get("ImageType") or ()):
        acquired = _count(one, "ImagesInAcquisition")
        repeats = max(_MOST_ECHOES, _count(one, "NumberOfTemporalPositions"))
        if acquired % slices == 0 and acquired <= repeats * slices:
            acquired = 0  # one echo or phase of several
    for stated, has in (
        (_count(one, "NumberOfSlices"), slices),
        (acquired, max(slices, instances)),
        (_count(one, "NumberOfSeriesRelatedInstances"), instances),
    ):
        if stated > has:
            raise _refusal(f"The series has {has} of the {stated} images that its tags state.")


def _count(dataset: Dataset, keyword: str) -> int:
    return int(first(dataset, keyword) or 0)


def _step(places: Array, normal: Array) -> Array:
    """From one slice to the next. With a tilted gantry, that is not along the normal."""
    steps = np.diff(places, axis=0)
    gaps = steps @ normal
    if gaps.min() < _SAME_PLACE:
        raise _refusal("Two slices lie at one position. Send one phase or echo, each slice once.")
    step = (places[-1] - places[0]) / len(steps)
    if np.linalg.norm(steps - step, axis=1).max() > _EVEN_WITHIN * np.linalg.norm(step):
        raise _refusal(
            f"The slices are {gaps.min():.2f} to {gaps.max():.2f} mm apart, or out of line. Some "
            "may be missing. Send an evenly spaced series."
        )
    return np.asarray(step)


def _refusal(message: str) -> BadInput:
    return BadInput(message, "bad_series")
