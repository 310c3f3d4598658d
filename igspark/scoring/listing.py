"""The part of each table that reaches the driver: all its bins, or its commonest values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.partial import CATEGORY, MISSING, REST, VALUE, PartialCounts
from igspark.counting.plan import TEXT_BYTES
from igspark.counting.values import ValueType
from igspark.measures.arrays import Array, ranks_within, renumber, spans, stable_order


class Contingency(NamedTuple):
    """One table, with classes along the last axis. `rest` sums the values that are not listed."""

    values: list[Any]  # commonest first; for a numeric feature, the cuts between its bins
    counts: Array
    rest: Array
    missing: Array


def shortened(
    counts: PartialCounts, values: int, cells: int, fraction: float, is_split: bool
) -> PartialCounts:
    """With at most so many `values` for a table, and fewer if all shares would pass `cells`."""
    at = np.flatnonzero(counts.known & ~counts.levels["is_bin"])
    at = at[np.argsort(-counts.per_level("weight")[at], kind="stable")]
    table = renumber(counts.table_keys()[at])[1]
    order = stable_order(table)
    at, rank = at[order], ranks_within(table[order])

    sizes = np.bincount(counts.cells["level"], minlength=len(counts.levels))[at]
    spent = np.cumsum(np.bincount(np.minimum(rank, values), sizes))
    most = min(values, max(int(spent.searchsorted(cells * fraction, "right")), 2))
    # A split table's values are in all the shares, so each sends its part, with a margin.
    part = int(min(most, 4 * most * fraction + 50)) if is_split else most
    limit = np.where(counts.levels["scale"][at] == CATEGORY, part, most)
    target = np.arange(len(counts.levels))
    target[at] = at[np.arange(len(at)) - np.maximum(rank - limit, 0)]
    kept, target = renumber(target)
    levels = counts.levels.take(kept)
    levels["role"][target[at[rank == limit]]] = REST
    return counts.regrouped(target, levels).with_texts_within(max(4 * TEXT_BYTES * fraction, 1e5))


class Listing:
    """Finds a table among shortened counts."""

    def __init__(self, counts: PartialCounts, classes: Sequence[Any], most_values: int) -> None:
        self.counts, self.most_values, self.classes = counts, most_values, len(classes)
        self._label = np.array(
            [classes.index(name) if name in classes else 0 for name in counts.classes]
        )
        self._segment = {key: place for place, key in enumerate(counts.segments.tolist())}
        self._order = np.argsort(keys := counts.table_keys(), kind="stable")
        self._keys, self._texts = keys[self._order], counts.texts.of(counts.identities)
        self._first_cell = counts.cells["level"].searchsorted(np.arange(len(keys) + 1, dtype="i4"))
        self._weights = counts.per_level("weight")

    def cuts(self, table: np.void, kind: ValueType) -> list[Any]:
        bins = self.counts.levels.take(self._levels_of(table))
        return kind.cuts_between(bins[bins["role"] == VALUE])

    def contingency(self, table: np.void, kind: ValueType, amount: str) -> Contingency:
        at, first = self._levels_of(table), self._first_cell
        cells = self.counts.cells.take(spans(first[at], first[at + 1] - first[at]))
        counts, levels = np.zeros((len(at), self.classes)), self.counts.levels.take(at)
        counts[at.searchsorted(cells["level"]), self._label[cells["label"]]] = cells[amount]
        shown, is_missing = np.flatnonzero(levels["role"] == VALUE), levels["role"] == MISSING
        if table["numeric"]:
            values = self.cuts(table, kind)
        else:
            text = self._texts.take(at[shown])
            if kind.family == "string":  # a rare value's text may not have been kept
                shown, text = shown[text.is_valid().to_numpy(False)], text.drop_null()
            found, weights = kind.to_python(levels["low"][shown], text), self._weights[at[shown]]
            order = sorted(range(len(found)), key=lambda row: (-weights[row], found[row]))
            order = order[: self.most_values]
            values, shown = [found[row] for row in order], shown[order]
        is_rest = ~is_missing
        is_rest[shown] = False
        return Contingency(values, counts[shown], is_rest @ counts, is_missing @ counts)

    def _levels_of(self, table: np.void) -> Array:
        key = int(table["feature"]) * len(self._segment) + self._segment[table["segment"]]
        first, end = self._keys.searchsorted([key := key * 2 + table["numeric"], key + 1])
        return self._order[first:end]
