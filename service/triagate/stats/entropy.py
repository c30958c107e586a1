"""Probabilities and their entropy, in nats."""

import numpy as np

from triagate.arrays import Floats

_TINY = {size: float(np.finfo(f"f{size}").tiny) for size in (4, 8)}  # by the size of a value


def log_softmax(logits: Floats, axis: int = -1) -> Floats:
    shifted = logits - logits.max(axis=axis, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return result


def softmax_with_entropy(logits: Floats, axis: int) -> tuple[Floats, Floats]:
    """Of logits that are finite or NaN, with one `exp` a value and one `log` a distribution."""
    shifted = logits - logits.max(axis=axis, keepdims=True)
    probabilities = np.exp(shifted)
    total = probabilities.sum(axis=axis, keepdims=True)
    probabilities /= total
    shifted *= probabilities
    return probabilities, np.log(total.squeeze(axis)) - shifted.sum(axis=axis)


def entropy(probabilities: Floats, axis: int = -1) -> Floats:
    """With 0 log 0 = 0. NaN stays NaN."""
    terms = np.maximum(probabilities, _TINY[probabilities.itemsize])
    np.log(terms, out=terms)
    terms *= probabilities
    result: Floats = 0.0 - terms.sum(axis=axis)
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
