"""From stored values to the modality's units, and on to what a viewer first shows (PS3.3 C.11)."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from triagate.arrays import Array
from triagate.errors import BadInput
from triagate.inputs.dicom.file import first, group

if TYPE_CHECKING:
    from pydicom import Dataset

Mapping = Callable[[Array], Array]

GREY = ("MONOCHROME1", "MONOCHROME2")
_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_PHYSICAL = ("CT", "PT")  # their units mean the same, however they are shown
_ROWS_AT_ONCE = 16  # so that the indices stay in the cache
_SHORT = np.iinfo(np.int16)


def colour(stored: Array, dataset: Dataset) -> Array:
    from pydicom.pixels.processing import apply_color_lut

    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(stored, dataset)[..., :3]
    if dataset.PhotometricInterpretation not in _COLOUR or stored.shape[2:] != (3,):
        raise BadInput("The DICOM file's colour model is not supported.", "unsupported_encoding")
    if (bits := int(dataset.BitsStored)) == 8 * stored.itemsize <= 16:
        return stored
    return np.asarray(np.divide(stored, 2**bits - 1, dtype=np.float32))


class Grey:
    """The transforms of one grey frame."""

    def __init__(self, dataset: Dataset, frame: int) -> None:
        self._dataset, self._frame = dataset, frame
        self._inverted = (
            dataset.PhotometricInterpretation == "MONOCHROME1"
            or dataset.get("PresentationLUTShape") == "INVERSE"
        )
        self._table = (dataset.get("ModalityLUTSequence") or [None])[0]
        tags = group(dataset, frame, "PixelValueTransformationSequence")
        self._slope = first(tags, "RescaleSlope") or 1.0
        self._intercept = first(tags, "RescaleIntercept") or 0.0

    def measured(self, stored: Array) -> Array:
        """In the modality's units with white high: int16 where that is exact, or float32."""
        mirrored = self._inverted and self._dataset.get("Modality") not in _PHYSICAL
        if mirrored:
            total = self._ends(stored).sum()
            return _mapped(stored, lambda values: total - self._rescale(values))
        whole = stored.dtype.kind != "f" and self._slope == 1 and self._intercept.is_integer()
        if whole and self._table is None:
            low, high = self._rescale(np.array([stored.min(), stored.max()]))
            if _SHORT.min <= min(low, self._intercept) <= max(high, self._intercept) <= _SHORT.max:
                return np.asarray(
                    np.add(stored, int(self._intercept), dtype=np.int16, casting="unsafe")
                )
        return _mapped(stored, self._rescale)

    def shown(self, stored: Array, window: Mapping) -> Array:
        """As uint16, which is what a reader gets too, or as float32 in 0..1 if it is deeper."""

        def mapping(values: Array) -> Array:
            shown = window(self._rescale(values))
            return 1 - shown if self._inverted else shown

        if not is_short(stored):
            return _mapped(stored, mapping)
        return _mapped(stored, lambda values: _sixteen_bits(mapping(values)), np.uint16)

    def coded(self, stored: Array, window: Mapping) -> tuple[Array, Array, Array]:
        """Short stored values, and how each from the least on is shown and measured."""
        values = np.arange(int(stored.min()), int(stored.max()) + 1).astype(stored.dtype)[None]
        return stored, self.shown(values, window)[0], self.measured(values)[0]

    def window(self, stored: Callable[[], Array]) -> Mapping:
        """The first that the file gives, or else all that its bits can hold."""
        tags = group(self._dataset, self._frame, "FrameVOILUTSequence")
        centre, width = first(tags, "WindowCenter"), first(tags, "WindowWidth")
        if centre is None or not width or width < 0:
            if tags.get("VOILUTSequence"):
                item = tags.VOILUTSequence[0]
                return lambda values: _look_up(item, values).clip(max=_top(item)) / _top(item)
            low, high = self._ends(None if "PixelData" in self._dataset else stored())
            return lambda values: np.clip((values - low) / (high - low or 1), 0, 1)
        function = tags.get("VOILUTFunction")
        if function == "SIGMOID":
            return lambda values: (1 + np.tanh(2 * (values - centre) / width)) / 2
        # LINEAR assumes whole values, and would turn a map of fractions into black and white.
        if function != "LINEAR_EXACT" and width >= 1 and "PixelData" in self._dataset:
            centre, width = centre - 0.5, max(width - 1, 1e-9)
        return lambda values: np.clip((values - centre) / width + 0.5, 0, 1)

    def _rescale(self, stored: Array) -> Array:
        if self._table is not None:
            return _look_up(self._table, stored)
        return np.asarray(stored * self._slope + self._intercept)

    def _ends(self, stored: Array | None) -> Array:
        """The least and most that the values could be, in the modality's units."""
        if self._table is not None:
            return np.array([0, _top(self._table)])
        if stored is not None and stored.dtype.kind == "f":
            return np.sort(self._rescale(np.array([stored.min(), stored.max()])))
        bits = int(self._dataset.BitsStored)
        lowest = -(2 ** (bits - 1)) if self._dataset.PixelRepresentation else 0
        return np.sort(self._rescale(np.array([lowest, lowest + 2**bits - 1])))


def is_short(stored: Array) -> bool:
    return stored.dtype.kind != "f" and stored.itemsize <= 2


def _sixteen_bits(shown: Array) -> Array:
    return np.asarray(np.rint(finite(shown) * 65535))


def finite(values: Array) -> Array:
    if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
        raise BadInput("Some pixels are NaN or infinite.", "bad_value")
    return values


def _mapped(stored: Array, mapping: Mapping, dtype: DTypeLike = np.float32) -> Array:
    """Worked out once for each value, and not for each pixel, where that is less."""
    result = np.empty(stored.shape, dtype)
    strips = [slice(row, row + _ROWS_AT_ONCE) for row in range(0, len(stored), _ROWS_AT_ONCE)]
    if not is_short(stored):
        for strip in strips:
            result[strip] = mapping(stored[strip])
        return result
    values = np.arange(int(stored.min()), int(stored.max()) + 1)
    table = np.empty(2**16, dtype)
    table[values] = mapping(values)  # negative values count from the end, here and below
    stored = stored.view(np.uint16) if stored.dtype == np.int16 else stored
    for strip in strips:
        table.take(stored[strip], out=result[strip], mode="wrap")  # the default mode would buffer
    return result


def _look_up(item: Dataset, values: Array) -> Array:
    count, start, _ = item.LUTDescriptor
    data, count = item.LUTData, count % 2**16 or 2**16
    if isinstance(data, bytes):
        wide = "<u2" if item.original_encoding[1] else ">u2"
        data = np.frombuffer(data, wide if len(data) >= 2 * count else np.uint8)
    table = np.array(data, np.float64, ndmin=1)[:count]
    return np.asarray(table.take(values.astype(np.int64) - start, mode="clip"))


def _top(item: Dataset) -> int:
    return int(2 ** item.LUTDescriptor[2] - 1)
