"""Where to cut ordered values: Fayyad–Irani MDL, the best single threshold, or quantiles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from igspark.measures.arrays import Array, ratio, run_starts, spans, sums_before
from igspark.measures.gain import ROUNDING
from igspark.measures.impurity import entropy_mass, gini_mass, log2

DENSE_CELLS = 1 << 18  # levels × classes worked on at once


class Binning(NamedTuple):
    method: str = "mdl"
    bins: int = 10
    least_side: int = 0  # the weight that a threshold must leave on each side
    by_gini: bool = False
    least_share: float = 0  # of the weight, in each monotone bin

    @property
    def uses_label(self) -> bool:
        return self.method != "quantile"


def bin_starts(table: Array, values: Array, cells: Array, binning: Binning) -> Array:
    """True for each level that begins a bin.

    Levels are in order within each `table`, and each stands for `values` distinct values.
    `cells` are in level order.
    """
    starts = run_starts(table)
    level = np.ascontiguousarray(cells["level"])
    if binning.method == "quantile":
        weight = np.bincount(level, cells["weight"], len(table))
        return run_starts(table, quantile_of(np.cumsum(starts) - 1, weight, binning.bins))

    classes = int(cells["label"].max(initial=0)) + 1
    firsts = np.flatnonzero(starts)
    chunk_firsts = firsts[run_starts(firsts * classes // DENSE_CELLS)].tolist()
    for first, end in zip(chunk_firsts, [*chunk_firsts[1:], len(table)], strict=False):
        begin, stop = np.searchsorted(level, np.array([first, end], level.dtype))
        part = cells[begin:stop]
        below = np.zeros((classes, end - first + 1))
        below[part["label"], part["level"] - first + 1] = part["weight"]
        np.cumsum(below, axis=1, out=below)
        low = np.flatnonzero(starts[first:end])
        high = np.append(low[1:], end - first)
        if binning.method == "mdl":
            cuts = _mdl_cuts(below, np.append(0, np.cumsum(values[first:end])), low, high)
        else:
            mass = gini_mass if binning.by_gini else entropy_mass
            cuts = _best_cuts(below, low, high, mass, binning.least_side)[1]
        starts[first + cuts] = True
    return starts


def quantile_of(table: Array, weight: Array, bins: int, by_middle: bool = False) -> Array:
    """The quantile in which each level's first row falls, or its middle one."""
    share = ratio(weight, np.bincount(table, weight)[table])
    place = sums_before(table, share) + share * by_middle / 2
    return np.minimum(place * bins + 1e-9, bins - 1).astype(np.int16)


def _best_cuts(
    below: Array, low: Array, high: Array, mass: Callable[[Array], Array], least_side: int = 0
) -> tuple[Array, Array, Array]:
    """The leftmost best cut of each interval of levels that has one, between its two ends.

    `below[c, i]` is the weight of class c in the levels before i.
    """
    low, high = low[high - low > 1], high[high - low > 1]
    choices = high - low - 1
    cut, interval = spans(low + 1, choices), np.repeat(np.arange(len(low)), choices)
    at_cut = below.take(cut, axis=1)
    left = at_cut - np.repeat(below[:, low], choices, axis=1)
    right = np.repeat(below[:, high], choices, axis=1) - at_cut
    cost = mass(left) + mass(right)
    if least_side:
        cost[np.minimum(left.sum(axis=0), right.sum(axis=0)) < least_side] = np.inf
    tolerance = ROUNDING * (below[:, high] - below[:, low]).sum(axis=0)
    lowest = np.minimum.reduceat(cost, np.cumsum(choices) - choices) + tolerance
    best = np.flatnonzero((cost <= lowest[interval]) & np.isfinite(cost))
    best = best[run_starts(interval[best])]
    return low[interval[best]], cut[best], high[interval[best]]


def _mdl_cuts(below: Array, values_below: Array, low: Array, high: Array) -> Array:
    kept = []
    while len(low):
        low, cut, high = _best_cuts(below, low, high, entropy_mass)
        left, right = below[:, cut] - below[:, low], below[:, high] - below[:, cut]
        parts = np.stack([left + right, left, right], axis=1)
        mass, present = entropy_mass(parts), (parts > 0).sum(axis=0)
        coding = present * ratio(mass, parts.sum(axis=0))
        # log2(3^k - 2), in a form that does not overflow with hundreds of classes
        class_sets = present[0] * np.log2(3) + log2(1 - 2 * 3.0 ** -present[0])
        price = log2(values_below[high] - values_below[low] - 1) + class_sets
        price -= coding[0] - coding[1] - coding[2]
        saving = mass[0] - mass[1] - mass[2]
        worth_it = (saving > ROUNDING * parts[:, 0].sum(axis=0)) & (saving > price)
        low, cut, high = low[worth_it], cut[worth_it], high[worth_it]
        kept.append(cut)
        low, high = np.append(low, cut), np.append(cut, high)
    return np.concatenate(kept)
