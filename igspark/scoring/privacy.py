"""Counts as they are stored: with no identifier, and with nobody's own value as an edge."""

from typing import NamedTuple

import numpy as np

from igspark.counting.histogram import differing_bits
from igspark.counting.partial import BINS, VALUES, PartialCounts
from igspark.counting.plan import CountPlan
from igspark.counting.schema import CountSchema
from igspark.counting.texts import NO_TEXTS
from igspark.measures.arrays import Array, ranks_within, renumber, run_starts
from igspark.scoring.flags import identifiers
from igspark.scoring.readable import grouped
from igspark.scoring.tables import FeatureTables
from igspark.scoring.thinning import is_common, key_limits, thinned

JOINED = 4
NONE = np.zeros(0, int)


class Privacy(NamedTuple):
    """Features by number. By default it keeps everything."""

    left_out: Array = NONE
    private: Array = NONE  # whose values hardly repeat
    numbers: Array = NONE  # those of them that are read as numbers, even if they are text
    thins: bool = False

    @staticmethod
    def of(tables: FeatureTables, thins: bool = False) -> "Privacy":
        own = tables.overall
        own = own[own["hardly_repeats"] & (own["numeric"] | ~own["is_exact"])]
        return Privacy(identifiers(tables), own["feature"], own["feature"][own["numeric"]], thins)

    def keeps(self, feature: Array, form: Array) -> Array:
        spells_number = np.isin(feature, self.numbers) & (form == VALUES)
        return ~np.isin(feature, self.left_out) & ~spells_number

    def __call__(self, counts: PartialCounts, plan: CountPlan) -> PartialCounts:
        counts = counts.where(self.keeps(counts.levels["feature"], counts.levels["form"]))
        is_private = np.isin(counts.levels["feature"], self.private)
        is_private &= counts.levels["form"] == BINS
        if not is_private.any():
            return counts
        own = counts.where(is_private)._replace(texts=NO_TEXTS)
        own = thinned(own, plan.schema, plan.marks) if self.thins else _blurred(own, plan.schema)
        return PartialCounts.join([counts.where(~is_private), own])


def _blurred(numbers: PartialCounts, schema: CountSchema) -> PartialCounts:
    """Each level reaches out to round numbers short of its neighbours, so their order is kept."""
    table, rows = (
        renumber(numbers.table_keys()[numbers.known])[1],
        numbers.per_level("rows")[numbers.known],
    )
    # Rare whole numbers that lie side by side have no room between them, and are joined.
    is_rare = (rows < JOINED) & (np.bincount(table) > 100)[table]
    starts = _has_room(numbers.levels[numbers.known], table) | ~(is_rare & np.roll(is_rare, 1))
    numbers = grouped(numbers, starts | (ranks_within(np.cumsum(starts)) % JOINED == 0))

    levels = numbers.levels[: int(numbers.known.sum())]
    table, rows = (
        renumber(numbers.table_keys()[: len(levels)])[1],
        numbers.per_level("rows")[: len(levels)],
    )
    low, high, is_first = levels["low"].copy(), levels["high"].copy(), run_starts(table)
    has_room, is_last = _has_room(levels, table), np.roll(is_first, -1)
    bits = np.maximum(differing_bits(np.roll(high, 1) + 1, low - 1) - 1, 0).astype(np.int64)
    usual = (np.bincount(table, bits * ~is_first) / np.maximum(np.bincount(table) - 1, 1)).astype(
        np.int64
    )
    below = np.where(is_first, usual[table], np.minimum(bits, usual[table]))
    above = np.where(is_last, usual[table], np.roll(below, -1))
    is_private = (low < high) | ~is_common(rows, np.bincount(table, rows)[table])
    least, most = key_limits(levels, schema)
    moves_down, moves_up = (
        is_private & has_room & (low > least),
        is_private & np.roll(has_room, -1) & (high < most),
    )
    levels["low"] = np.where(moves_down, np.maximum((low - 1) >> below << below, least), low)
    levels["high"] = np.where(moves_up, np.minimum((high + 1) | ((1 << above) - 1), most), high)
    levels["shift"], levels["tie"] = (
        np.maximum(levels["shift"], is_private),
        levels["tie"] * ~is_private,
    )
    return numbers


def _has_room(levels: Array, table: Array) -> Array:
    """Whether two keys lie free below each level: one for its edge, and one for its neighbour's."""
    return run_starts(table) | ((levels["low"] - np.roll(levels["high"], 1)).view(np.uint64) >= 3)
