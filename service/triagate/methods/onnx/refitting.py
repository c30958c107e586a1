"""Refitting each layer of a reduced network to what the float32 one computes (arXiv 1505.06798).

A layer is fitted on what the reduced layers before it really give, so it makes up for their errors.
Matching only its mean would do harm: noise shrinks a signal, and a shift then silences more of it.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from triagate.arrays import Array, Floats
from triagate.methods.onnx.lessons import Lesson
from triagate.methods.onnx.places import is_plain, made_at, read_at, some_places
from triagate.methods.onnx.rounding import round_weights

_MOST_INPUTS = 1200  # of one output; the work grows with their cube, and the gain shrinks
_PLACES, _PLACES_AN_INPUT = (8192, 16384), 100
_DAMPING = 0.01  # of each input's variance
_ROUNDS, _MOMENTUM = 6, 0.8
_PRIOR_PLACES = 20  # a channel's gain moves half-way once it is active in so many


class Fit(NamedTuple):
    whole: Array  # the weights, with the output channels first
    steps: Floats
    bias: Floats


def has_few_inputs(layer: NodeProto, weights: Floats) -> bool:
    """If not, only its gain and bias are fitted."""
    return is_plain(layer) and weights[0].size <= _MOST_INPUTS


def places_for(inputs: int) -> int:
    """How many a layer is fitted on, if one of its outputs has so many inputs."""
    return int(np.clip(_PLACES_AN_INPUT * inputs * (inputs <= _MOST_INPUTS), *_PLACES))


def fit(
    layer: NodeProto,
    weights: Floats,
    bias: Floats,
    least_steps: Floats,
    lesson: Lesson | None,
    runs: Iterable[Sequence[Floats]],
    feeds: int,
) -> Fit:
    """Each run has what the layer reads, what it makes with these weights, and the goal."""
    random, parts, few = np.random.default_rng(0), [], has_few_inputs(layer, weights)
    for turn, (read, *made) in enumerate(runs):
        most = -(-places_for(weights[0].size) // feeds)
        at = lesson.places[turn] if lesson else some_places(layer, made[0], most, random)
        patches = read_at(layer, weights.shape[2:], read, at) if few else np.empty((0, 1))
        parts.append((patches, *(made_at(layer, each, at) for each in made)))
    patches, own, got = map(np.concatenate, zip(*parts, strict=True))
    wanted, rectified = (lesson.wanted, lesson.rectified) if lesson else (own, False)
    rest, own = got - own, own - bias

    rows = weights.reshape(len(weights), -1)
    # With fewer places it would fit their accidents, and could spell them out.
    if len(patches) >= 2 * rows.shape[1]:
        centred = patches - patches.mean(axis=0)
        squares = (centred.T @ centred).astype(np.float64)
        change = _change(centred, squares, got, wanted, rectified).T if lesson else 0
        whole, steps = round_weights(rows + change, least_steps, squares)
    else:
        whole, steps = round_weights(rows, least_steps)
    if few:
        own = patches @ (whole.T * steps)
    gain, bias = _gain_and_bias(own, rest, wanted, rectified)
    return Fit(whole.reshape(weights.shape), steps * gain, bias)


def _change(
    patches: Floats, squares: Array, got: Floats, wanted: Floats, rectified: bool
) -> Floats:
    """What to add to the weights, by ridge regression on `patches` of mean zero."""
    spread = squares.diagonal()
    damping = spread * (_DAMPING + len(spread) / len(patches)) + 1e-6 * (spread.mean() or 1)
    inverse = np.linalg.inv(squares + np.diag(damping)).astype(np.float32)
    missing = wanted - got
    for left in reversed(range(1, _ROUNDS if rectified else 1)):
        now = got + patches @ (inverse @ (patches.T @ missing)) + missing.mean(axis=0)
        aim = np.where(wanted > 0, wanted, np.minimum(now, 0))
        missing = aim - got + _MOMENTUM * (left > 1) * (aim - now)
    return np.asarray(inverse @ (patches.T @ missing))


def _gain_and_bias(
    own: Floats, rest: Floats, wanted: Floats, rectified: bool
) -> tuple[Floats, Floats]:
    """For each channel, the line that takes `own` nearest to what `rest` leaves wanting."""
    shift = (wanted - rest - own).mean(axis=0)
    gain = np.ones_like(shift)
    for _ in range(_ROUNDS if rectified else 1):
        heeded = (wanted > 0) | (gain * own + shift + rest > 0) | (not rectified)
        missing = (np.maximum(wanted, 0) if rectified else wanted) - rest - own
        count = heeded.sum(axis=0, dtype=np.float32)
        own_mean, mean = ((heeded * each).sum(axis=0) / count.clip(1) for each in (own, missing))
        centred = heeded * (own - own_mean)
        prior = _PRIOR_PLACES * own.var(axis=0) + 1e-30
        slope = (centred * missing).sum(axis=0) / (np.square(centred).sum(axis=0) + prior)
        gain = (1 + slope).clip(0.5, 2)
        shift = np.where(count > 0, mean - (gain - 1) * own_mean, shift)
    return gain, shift
