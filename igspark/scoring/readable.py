"""Bins for people to read, and what follows from them: information value and trend."""

import numpy as np

from igspark.counting.partial import REST, VALUE, PartialCounts
from igspark.measures.arrays import Array, join_records, ranks_within, ratio, renumber, run_starts
from igspark.measures.binning import quantile_of
from igspark.measures.evidence import weights_of_evidence

RARE_ROWS, RARE_SHARE = 30, 0.01  # a category with less than both is pooled
TRENDS = (None, "rises", "falls", "mixed")
RISES, FALLS, MIXED = 1, 2, 3
TREND_BINS = 12


def grouped(numbers: PartialCounts, starts: Array) -> PartialCounts:
    """Runs of known levels joined into bins, with the other levels as they were."""
    other, firsts = ~numbers.known, np.flatnonzero(starts)
    known = numbers.levels.compress(~other)
    bins = known.take(firsts)
    bins["high"] = np.maximum.reduceat(known["high"], firsts)
    target = np.empty(len(other), np.int32)
    target[~other], target[other] = np.cumsum(starts) - 1, len(bins) + np.arange(other.sum())
    return numbers.regrouped(target, join_records([bins, numbers.levels.compress(other)]))


def joined_down(bins: PartialCounts, most: int) -> PartialCounts:
    """Ordered bins, with neighbours joined in any table that has more than `most`."""
    table = renumber(bins.table_keys()[bins.known])[1]
    quantile = quantile_of(table, bins.per_level("rows")[bins.known], most, by_middle=True)
    return grouped(bins, run_starts(table, quantile) | (np.bincount(table) <= most)[table])


def are_rare(rows: Array, of_all: Array) -> Array:
    return rows < np.minimum(RARE_ROWS, RARE_SHARE * of_all)


def rare_pooled(values: PartialCounts) -> PartialCounts:
    table, rows = renumber(values.table_keys())[1], values.per_level("rows")
    is_rare = (values.known & are_rare(rows, np.bincount(table, rows)[table])) | (
        values.levels["role"] == REST
    )
    pool = np.empty(len(table), np.intp)
    pool[table[is_rare]] = np.flatnonzero(is_rare)
    kept, target = renumber(np.where(is_rare, pool[table], np.arange(len(table))))
    levels = values.levels.take(kept)
    levels["role"][is_rare[kept]] = REST
    return values.regrouped(target, levels)


def information_values(bins: PartialCounts) -> Array:
    """For each table. It means something only where there are two classes."""
    (size, table, _, cells), amounts = bins.tables()[0], np.zeros((2, len(bins.levels)))
    in_use = np.unique(cells["label"])
    is_first = cells["label"] == (in_use[0] if len(in_use) else 0)
    for side, own in zip(amounts, (is_first, ~is_first), strict=True):
        side += np.bincount(cells["level"], cells["weight"] * own, len(table))
    terms = weights_of_evidence(table, amounts[0], amounts[1], bins.per_level("rows"))[1]
    return np.bincount(table, terms, size)


def trends(bins: PartialCounts) -> Array:
    """For each table, how the mean place of a row's class among the sorted classes moves."""
    size, table = bins.tables()[0][:2]
    known = bins.where(bins.levels["role"] == VALUE)
    table, cells = table[bins.known], known.cells
    crowding = np.maximum(np.bincount(table) / TREND_BINS, 1)[table]
    starts = run_starts(table, (ranks_within(table) / crowding).astype(int))
    group, table = (np.cumsum(starts) - 1)[cells["level"]], table[starts]
    place = bins.class_places()[cells["label"]]
    weight, rows = (np.bincount(group, cells[own]) for own in ("weight", "rows"))
    mean, square = (
        ratio(np.bincount(group, cells["weight"] * own), weight) for own in (place, place**2)
    )
    overall = [
        ratio(np.bincount(table, own * weight), np.bincount(table, weight))
        for own in (mean, square)
    ]
    variance = np.maximum(overall[1] - overall[0] ** 2, 0)[table]

    # The greatest rise and fall between any two bins, in standard errors.
    rise, fall = np.zeros((2, size))
    for lag in range(1, min(TREND_BINS, len(table))):
        at = np.flatnonzero(table[lag:] == table[:-lag])
        error = np.sqrt(variance[at] * (1 / rows[at] + 1 / rows[at + lag]))
        change = ratio(mean[at + lag] - mean[at], error)
        np.maximum.at(rise, table[at], change)
        np.maximum.at(fall, table[at], -change)
    lesser, greater = np.minimum(rise, fall), np.maximum(rise, fall)
    is_mixed = (lesser > greater / 2) | ((lesser > 3) & (lesser > greater / 5))
    return np.where(is_mixed, MIXED, np.where(rise > fall, RISES, FALLS)) * (greater > 2)
