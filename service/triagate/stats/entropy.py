"""Probabilities and their entropy, in nats."""

import numpy as np

from triagate.arrays import Floats


def log_softmax(logits: Floats, axis: int = -1) -> Floats:
    shifted = logits - logits.max(axis=axis, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return result


def entropy(probabilities: Floats, axis: int = -1) -> Floats:
    """With 0 log 0 = 0. NaN stays NaN."""
    floor = np.finfo(probabilities.dtype).tiny
    result: Floats = 0.0 - (probabilities * np.log(np.maximum(probabilities, floor))).sum(axis=axis)
    return result


def decompose(total: Floats, mean_entropy: Floats) -> tuple[Floats, Floats]:
    """Split the entropy of the mean into aleatoric and epistemic parts that sum to it.

    Aleatoric is the mean entropy of the passes, and epistemic the rest: the mutual information
    between label and weights (Depeweg et al. 2018). Only rounding could make it negative.
    """
    aleatoric = np.minimum(mean_entropy, total)
    return aleatoric, total - aleatoric


def dirichlet_entropy(concentration: Floats) -> Floats:
    """The expected entropy of probabilities drawn from a Dirichlet, over the last axis."""
    from scipy.special import digamma

    strength = concentration.sum(axis=-1, keepdims=True)
    surprise = digamma(strength + 1) - digamma(concentration + 1)
    return np.asarray((concentration / strength * surprise).sum(axis=-1))
