"""Histograms in about a hundred cells, for counts that are added up many times over.

A cell is a run of keys that share their leading bits. So the cells of two histograms are nested or
apart, and their sum is exact in the wider ones. Their edges are round numbers, not values.
"""

from collections.abc import Sequence

import numpy as np

from igspark.counting.histogram import FIRST_ZONE, differing_bits
from igspark.counting.marks import Marks, marked
from igspark.counting.partial import BINS, PartialCounts, midpoints
from igspark.counting.schema import CountSchema
from igspark.measures.arrays import Array, ratio, renumber, run_starts
from igspark.scoring.readable import grouped

CELL_SHARE, STEP_BITS = 1 / 64, 8  # a cell is halved if it holds more, or if that would save more
WIDEST_SHARE = 1 / 20  # of a sum's rows. A cell that spans more is from an unusual histogram


def thinned(numbers: PartialCounts, schema: CountSchema, marks: Sequence[Marks]) -> PartialCounts:
    """Merged histograms in cells. A common value, and each of the user's marks, stays exact."""
    known = numbers.where(numbers.known)
    if not len(known.levels):
        return numbers
    table, middle = np.cumsum(run_starts(known.table_keys())) - 1, midpoints(known.levels)
    gap = np.where(run_starts(table), 65, differing_bits(middle, np.roll(middle, 1)))
    starts, floor, ceiling = _halved(known, table, gap), *key_limits(known.levels, schema)
    for (_, keys, are_cuts), at in marked(known, marks):
        edges = keys + 1 if are_cuts else np.union1d(keys, keys + 1)
        side = edges.searchsorted(middle[at], "right")
        starts[at] |= run_starts(side)
        floor[at] = np.maximum(floor[at], np.append(floor.min(), edges)[side])
        ceiling[at] = np.minimum(ceiling[at], np.append(edges - 1, ceiling.max())[side])

    made, firsts = grouped(numbers, starts), np.flatnonzero(starts)
    cells, table = made.levels[: len(firsts)], table[firsts]
    lasts, rows = np.append(firsts[1:], len(starts)) - 1, made.per_level("rows")[: len(firsts)]
    # As wide as its neighbours allow, unless it lies far out.
    widest = np.minimum(np.minimum(gap[firsts], np.roll(gap[firsts], -1)) - 1, 62)
    usual = (np.bincount(table, widest) / np.bincount(table)).astype(int)[table] + 2
    needed = np.minimum(differing_bits(middle[firsts], middle[lasts]), 62)
    usual = np.maximum(usual, differing_bits(cells["low"], cells["high"]))
    bits = np.maximum(needed, np.minimum(widest, usual)).astype(np.int64)
    is_open = (cells["low"] < cells["high"]) | ~is_common(rows, np.bincount(table, rows)[table])
    for end, edge in (
        ("low", np.maximum(middle[firsts] >> bits << bits, floor[firsts])),
        ("high", np.minimum(middle[lasts] | (1 << bits) - 1, ceiling[firsts])),
    ):
        cells[end] = np.where(is_open, edge, cells[end])
    cells["shift"], cells["zone"], cells["tie"] = 1, FIRST_ZONE, cells["tie"] * ~is_open
    return made


def without_overlaps(counts: PartialCounts) -> PartialCounts:
    """A merged sum of thinned histograms, with each cell joined to those that it spans."""
    at = np.flatnonzero(counts.known & (counts.levels["form"] == BINS))
    levels, table = counts.levels.take(at), renumber(counts.table_keys()[at])[1]
    keys = np.stack([levels["low"], midpoints(levels), levels["high"]])
    ranks = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    low, middle, high = ranks + table * keys.size
    first, end = middle.searchsorted(low), middle.searchsorted(high, "right")
    first, end = np.minimum(first, np.arange(len(at))), np.maximum(end, np.arange(len(at)) + 1)
    below = np.append(0, np.cumsum(rows := counts.per_level("rows")[at]))
    joins = below[end] - below[first] <= WIDEST_SHARE * np.bincount(table, rows)[table]
    joins &= levels["shift"] > 0
    opened, closed = (np.bincount(own[joins], minlength=len(at) + 1) for own in (first + 1, end))
    starts = np.ones(len(counts.levels), bool)
    starts[at] = np.cumsum(opened - closed)[:-1] == 0
    firsts = np.flatnonzero(starts)
    joined = counts.levels.take(firsts)
    joined["low"] = np.minimum.reduceat(counts.levels["low"], firsts)
    joined["high"] = np.maximum.reduceat(counts.levels["high"], firsts)
    return counts.regrouped(np.cumsum(starts) - 1, joined)


def is_common(rows: Array, of_all: Array) -> Array:
    """Such a value, as 0 often is, is nobody's own."""
    return rows >= np.maximum(10, of_all / 200)


def key_limits(levels: Array, schema: CountSchema) -> Array:
    features, place = np.unique(levels["feature"], return_inverse=True)
    limits = [schema.type_of(feature, BINS).key_limits for feature in features.tolist()]
    least, most = np.array(limits, np.int64).reshape(-1, 2)[place].T
    return np.array([np.minimum(least, levels["low"]), np.maximum(most, levels["high"])])


def _halved(known: PartialCounts, table: Array, gap: Array) -> Array:
    """For each level, whether it begins a cell."""
    cells, starts = known.cells, run_starts(table)
    place = known.class_places()[cells["label"]]
    rows, sums, squares = (
        np.append(0, np.cumsum(np.bincount(cells["level"], cells["rows"] * own)))
        for own in (1, place, place**2.0)
    )
    of_table, before = np.bincount(table, np.diff(rows)), rows[:-1][starts]
    by_gap = gap.astype(np.int64) * len(gap) + np.arange(len(gap))
    while True:
        by_gap[starts] = 0
        first = np.flatnonzero(starts)
        end, half = np.append(first[1:], len(gap)), np.maximum.reduceat(by_gap, first) % len(gap)
        first, half, end = (own[half > 0] for own in (first, half, end))
        left, right = rows[half] - rows[first], rows[end] - rows[half]
        both, total = left + right, of_table[table[first]]
        quantile = (rows[first] - before[table[first]] + both / 2) / total
        most = CELL_SHARE * total * np.minimum(1, 4 * np.sqrt(quantile * (1 - quantile)))
        step = (sums[half] - sums[first]) / left - (sums[end] - sums[half]) / right
        spread = squares[end] - squares[first] - (sums[end] - sums[first]) ** 2 / both
        saving = ratio(step**2 * left * right, spread) / np.log(4)
        if not len(half := half[(both > most) | (saving > STEP_BITS)]):
            return starts
        starts[half] = True
