"""A convolution as two thinner ones, along rows and then along columns (arXiv 1511.06067).

Its weights are a matrix from (channel, column) to (output channel, row). A low rank keeps what
that matrix does to real inputs, so the directions that they rarely take are the ones dropped.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import NodeProto

from triagate.arrays import Array, Floats
from triagate.methods.onnx.graph import Graph, attribute
from triagate.methods.onnx.places import is_plain

_DAMPING = 1e-3  # of the mean square: no direction is taken to be impossible
_STORING = 32  # the multiplications that take as long as storing one value between the two


def is_separable(layer: NodeProto, weights: Array) -> bool:
    return is_plain(layer) and weights.ndim == 4 and min(weights.shape[2:]) > 1


class Moments:
    """Sums of products of what a layer reads, pooled over cases and places."""

    def __init__(self, weights: Floats) -> None:
        self._height, self._width = weights.shape[2:]
        self.down = np.zeros((self._height,) * 2)
        self.count = 0
        self._across: list[Floats] = []
        self._random = np.random.default_rng(0)

    def add(self, values: Floats, most: int) -> None:
        """At `most` places of `values` (cases x channels x rows x columns)."""
        self.size = values.shape[2:]
        edges = [(0, 0), (0, 0), *((side // 2,) * 2 for side in (self._height, self._width))]
        views = sliding_window_view(np.pad(values, edges), (self._height, self._width), (2, 3))
        places = len(values), *self.size
        count = int(np.prod(places))
        chosen = self._random.choice(count, min(count, most), replace=False)
        cases, rows, columns = np.unravel_index(chosen, places)
        upright = views[cases, :, rows, columns, :, self._width // 2]
        upright = (upright - upright.mean(axis=(0, 2), keepdims=True)).reshape(-1, self._height)
        self.down += upright.T @ upright
        self._across.append(views[cases, :, rows, columns, self._height // 2])
        self.count += len(chosen)

    def roots(self) -> tuple[Floats, Floats]:
        """Of the moments across (channel, column), and down the rows."""
        rows = np.concatenate(self._across).reshape(self.count, -1)
        return _root(rows.T @ rows), _root(self.down)


@dataclass(frozen=True)
class Factors:
    """Their components are in order, the strongest first."""

    layer: NodeProto
    first: Floats  # components x channels x 1 x width
    second: Floats  # output channels x components x height x 1
    lost: Floats  # by rank: the share of the output's weighted square that is dropped
    ranks: Array  # those that suit the kernels, and save work
    savings: Floats  # for each of them, in multiplications a case

    def apply(self, graph: Graph, rank: int) -> None:
        # Mixed, the components are alike in size, and so share one integer range well.
        mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(rank, rank)))[0].astype("f")
        first = np.tensordot(mixing, self.first[:rank], 1)
        second = np.moveaxis(np.tensordot(mixing, self.second[:, :rank], (1, 1)), 0, 1)
        down, across = attribute(self.layer, "strides", [1, 1])
        top, left, bottom, right = attribute(self.layer, "pads", [0] * 4)
        source, _, *bias = self.layer.input
        thin = graph.add("Conv", source, first, strides=[1, across], pads=[0, left, 0, right])
        options = {"strides": [down, 1], "pads": [top, 0, bottom, 0]}
        graph.add("Conv", thin, second, *bias, name=self.layer.output[0], **options)


def work(layer: NodeProto, weights: Floats, moments: Moments) -> float:
    """Multiplications a case."""
    return float(weights.size * np.prod(moments.size) / np.prod(attribute(layer, "strides", 1)))


def factorise(layer: NodeProto, weights: Floats, moments: Moments, heeded: Floats) -> Factors:
    """`heeded` weighs the squared error of each output channel."""
    from scipy.linalg import eigh

    outputs, channels, height, width = weights.shape
    across, down = moments.roots()
    scales = np.sqrt(heeded + 0.01 * (heeded.mean() or 1)).astype(np.float32)
    matrix = np.einsum("o,hk,ochw->okcw", scales, down, weights, optimize=True)
    matrix = matrix.reshape(outputs * height, -1)
    whitened = matrix @ across
    squares, axes = eigh(whitened @ whitened.T, driver="evd")
    squares, axes = np.maximum(squares[::-1], 0), axes[:, ::-1]
    squares = squares / (squares.sum() or 1)

    stride = attribute(layer, "strides", [1, 1])
    places = np.prod(moments.size) / stride[1]
    each = places * (channels * width + _STORING + outputs * height / stride[0])
    # The fast kernel reads 4 channels and writes 16 at a time, and suits no other input.
    step = 4 if channels % 4 else 16
    # With more places than twice the rank, the factors cannot spell out any one of them.
    ranks = np.arange(step, min(len(squares), moments.count // 2 + 1), step)
    savings = work(layer, weights, moments) - each * ranks
    ranks, savings = ranks[savings > 0], savings[savings > 0]

    most = ranks.max(initial=1)
    axes, balance = axes[:, :most], (squares[:most] + 1e-6) ** 0.125
    first = (axes / balance).T @ matrix
    second = np.linalg.inv(down.T) @ (axes * balance).reshape(outputs, height, most)
    return Factors(
        layer,
        first.reshape(most, channels, 1, width),
        (second / scales[:, None, None]).transpose(0, 2, 1)[..., None],
        squares[::-1].cumsum()[::-1],
        ranks,
        savings,
    )


def _root(moments: Floats) -> Floats:
    scaled = moments.astype(np.float64) / (moments.diagonal().mean() or 1)
    return np.linalg.cholesky(scaled + _DAMPING * np.eye(len(scaled))).astype(np.float32)
