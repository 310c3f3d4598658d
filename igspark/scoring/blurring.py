"""Moving the edges of a histogram off the values in it, so that stored counts hold nobody's own."""

import numpy as np

from igspark.counting.histogram import differing_bits
from igspark.counting.partial import BINS, PartialCounts
from igspark.counting.schema import CountSchema
from igspark.measures.arrays import Array, ranks_within, renumber, run_starts
from igspark.scoring.readable import grouped

COMMON_ROWS, COMMON_SHARE = 10, 0.005  # a value with both, such as 0, is nobody's own
JOINED = 4


def blurred(numbers: PartialCounts, schema: CountSchema) -> PartialCounts:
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
    is_private = (low < high) | (
        rows < np.maximum(COMMON_ROWS, COMMON_SHARE * np.bincount(table, rows)[table])
    )

    features, place = np.unique(levels["feature"], return_inverse=True)
    limits = [schema.type_of(feature, BINS).key_limits for feature in features.tolist()]
    least, most = np.array(limits, np.int64).reshape(-1, 2)[place].T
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
