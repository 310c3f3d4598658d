"""Entropy and Gini impurity of class counts."""

import numpy as np
from numpy.typing import ArrayLike

from igspark.errors import IgsparkError
from igspark.measures.arrays import Array, ratio

TINY = 5e-324  # keeps the logarithm of 0 finite, so that 0 · log 0 is 0


def entropy(counts: ArrayLike) -> float:
    """Entropy in bits of class counts or shares: `entropy([9, 6])` is 0.971."""
    return float(entropy_mass(_shares(counts)))


def gini(counts: ArrayLike) -> float:
    """Gini impurity of class counts or shares: `gini([0.6, 0.4])` is 0.48."""
    return float(gini_mass(_shares(counts)))


def log2(values: Array) -> Array:
    return np.log2(np.maximum(values, TINY, dtype=np.float64))


def xlog2x(values: Array) -> Array:
    return values * log2(values)


def entropy_mass(counts: Array) -> Array:
    """Rows times entropy, with classes along the first axis. Masses add up over a split."""
    return xlog2x(counts.sum(axis=0)) - xlog2x(counts).sum(axis=0)


def gini_mass(counts: Array) -> Array:
    """Rows times Gini impurity, with classes along the first axis."""
    total = counts.sum(axis=0)
    return total - (counts * ratio(counts, total)).sum(axis=0)


def _shares(counts: ArrayLike) -> Array:
    values = np.asarray(counts, dtype=np.float64)
    if values.ndim != 1 or not np.isfinite(values).all() or (values < 0).any():
        raise IgsparkError("Counts must be one list of finite numbers, none of them negative.")
    return ratio(values, values.sum())
