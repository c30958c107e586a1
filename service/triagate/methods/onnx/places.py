"""What a layer reads and makes at a sample of places, a row for each place."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import NodeProto

from triagate.arrays import Array
from triagate.methods.onnx.graph import attribute

Places = tuple[Array, ...]  # an index for each axis of a layer's output, but for its channels


def is_plain(layer: NodeProto) -> bool:
    """Whether each output reads every channel of one unbroken window."""
    dense = attribute(layer, "group", 1) == 1 and max(attribute(layer, "dilations", [1])) == 1
    return bool(dense and attribute(layer, "auto_pad", b"NOTSET") == b"NOTSET")


def some_places(layer: NodeProto, made: Array, most: int, random: np.random.Generator) -> Places:
    shape = _channels_last(layer, made).shape[:-1]
    count = int(np.prod(shape))
    return np.unravel_index(random.choice(count, min(count, most), replace=False), shape)


def made_at(layer: NodeProto, made: Array, places: Places) -> Array:
    return np.asarray(_channels_last(layer, made)[places])


def read_at(layer: NodeProto, kernel: tuple[int, ...], read: Array, places: Places) -> Array:
    """Of a plain layer, in the order of one output channel's weights."""
    if not kernel:
        return np.asarray(read[places])
    axes = len(kernel)
    pads = np.reshape(attribute(layer, "pads", [0] * 2 * axes), (2, axes)).T
    padded = np.pad(read, [(0, 0), (0, 0), *pads])
    windows = sliding_window_view(padded, kernel, tuple(range(2, 2 + axes)))
    cases, *along = places
    starts = map(np.multiply, along, attribute(layer, "strides", [1] * axes), strict=True)
    return np.asarray(np.moveaxis(windows, 1, 1 + axes)[cases, *starts].reshape(len(cases), -1))


def _channels_last(layer: NodeProto, made: Array) -> Array:
    return np.moveaxis(made, 1, -1) if layer.op_type == "Conv" else made
