"""What a number's histogram shows about it: whether it is whole, and whether it is a key.

A key is handed out, where an amount is drawn. So a key's values repeat less, or more evenly, than
draws would; or the rows of one value share a label that the next value's rows do not.
"""

import numpy as np

from igspark.counting.partial import REAL, PartialCounts, midpoints
from igspark.counting.schema import CountSchema
from igspark.counting.values import float_keys_reversed
from igspark.measures.arrays import Array, pair, ranks_within, ratio, records, renumber, run_starts

MANY_VALUES = 1000
NUMBER = np.dtype(
    [
        ("middle", "i8", 2),  # the keys of its two middle rows
        ("distinct", "i4"),  # its values or buckets
        *(("is_whole", "?"), ("is_exact", "?")),
        ("is_serial", "?"),  # handed out in order
        ("is_even", "?"),  # its values repeat about equally
        ("is_long", "?"),  # all its values have the same number of digits, and at least 8
        ("shares_label", "?"),
        ("hardly_repeats", "?"),
        ("stand_in", "f8"),  # a common value far beyond the others, such as -999; or NaN
    ]
)


def describe(numbers: PartialCounts, schema: CountSchema) -> Array:
    """A NUMBER for each table of merged histograms."""
    (size, table, _, _), heads = numbers.tables()
    known, table = numbers.where(numbers.known), table[numbers.known]
    levels, rows = known.levels, known.per_level("rows")

    def total(amounts: Array | None = None) -> Array:
        return np.bincount(table, amounts, size)

    features, place = np.unique(heads["feature"] * (not schema.vector_size), return_inverse=True)
    kinds = [schema.type_of(feature) for feature in features.tolist()]
    unit = np.array([10 ** min(kind.scale, 18) for kind in kinds], np.int64)[place][table]
    is_real = levels["scale"] == REAL
    low, high = (
        np.where(
            is_real,
            np.nan_to_num(float_keys_reversed(levels[end]), posinf=0.5, neginf=0.5),
            levels[end] / unit,
        )
        for end in ("low", "high")
    )
    has_fraction = np.where(is_real, (low % 1 != 0) | (high % 1 != 0), levels["low"] % unit != 0)
    could_be_whole = np.array([own.is_number or own.family == "string" for own in kinds], bool)
    facts = records(NUMBER, size, distinct=total(), is_exact=total(levels["shift"]) == 0)
    facts["is_whole"] = could_be_whole[place] & (total(has_fraction) == 0)

    is_thin = (facts["distinct"] > MANY_VALUES) & (total(rows) < 10 * total())
    is_thin |= 2 * total(rows == 1) >= np.maximum(total(), 10)
    facts["hardly_repeats"] = is_thin | ~facts["is_exact"]

    firsts, filled = np.flatnonzero(run_starts(table)), facts["distinct"] > 0
    middles = (np.cumsum(rows) - rows)[firsts, None] + (total(rows)[filled, None] - [1, 0]) // 2
    facts["middle"][filled] = midpoints(levels)[np.cumsum(rows).searchsorted(middles, "right")]
    least, most = low[firsts], high[firsts + facts["distinct"][filled] - 1]
    digits = np.floor(np.log10(np.maximum([least, most], 1)))
    facts["is_long"][filled] = (digits[0] == digits[1]) & (digits[0] >= 7)
    facts["is_long"] &= facts["is_whole"] & (~facts["is_exact"] | (total(rows) == total()))

    facts["stand_in"], is_wide = np.nan, facts["distinct"][filled] >= 10
    first, last = firsts[is_wide], (firsts + facts["distinct"][filled] - 1)[is_wide]
    is_common = (rows >= np.maximum(0.005 * total(rows)[table], 5)) & (low == high)
    for end, near, far in ((last, last - 1, first), (first, first + 1, last)):
        is_apart = np.abs(low[end] / 2 - low[near] / 2) > np.abs(low[near] / 4 - low[far] / 4)
        at = end[is_common[end] & is_apart & (low[end] % 1 == 0)]
        facts["stand_in"][table[at]] = low[at]

    wanted = (facts["is_whole"] & (facts["distinct"] >= 10))[table]
    if wanted.any():
        own = table[wanted], rows[wanted], size
        is_unique = _never_repeats(*own, low[wanted], high[wanted], facts["is_exact"])
        # An amount repeats evenly in snapshots too, but its values do not lie side by side.
        span = np.zeros(size)
        span[filled] = most - least
        is_dense = ~facts["is_exact"] | (span < 3 * facts["distinct"])
        facts["is_even"] = _is_too_even(*own)
        facts["is_serial"] = is_unique | (facts["is_even"] & is_dense)
    wanted &= (facts["distinct"] > MANY_VALUES)[table]
    if wanted.any():
        # No few values hold most of the rows, as they would in a category.
        is_even = total(rows**2) * total() <= np.where(facts["is_exact"], 2, 8) * total(rows) ** 2
        facts["shares_label"] = is_even & _shares_label(known.where(wanted), table[wanted], size)
    return facts


def _never_repeats(
    table: Array, rows: Array, size: int, low: Array, high: Array, is_exact: Array
) -> Array:
    """Whether values lie side by side so often that, if drawn, many would have repeated."""
    step = np.where(run_starts(table), np.inf, low - np.roll(high, 1))
    least_step = np.full(size, np.inf)
    np.minimum.at(least_step, table, step)
    width = high - low + 1
    beside = np.where(is_exact[table], step == least_step[table], (rows == width) & (width > 1))
    beside, repeats = (np.bincount(table, own, size) for own in (beside, rows > width))
    is_often = (beside >= 25) | (beside >= 0.85 * np.bincount(table, minlength=size))
    return is_often & (beside > 0) & (20 * repeats <= beside)


def _is_too_even(table: Array, rows: Array, size: int) -> Array:
    """Whether neighbouring levels differ in size much less than draws would make them."""
    at = np.flatnonzero((ranks_within(table) % 2 == 1) & (rows + np.roll(rows, 1) >= 8))
    before, after = rows[at - 1], rows[at]
    pairs = np.bincount(table[at], minlength=size)
    spread = np.bincount(table[at], np.minimum((after - before) ** 2 / (after + before), 9), size)
    return (2 * pairs > MANY_VALUES) & (spread < 0.9 * pairs - 5 * np.sqrt(2 * pairs))


def _shares_label(known: PartialCounts, table: Array, size: int) -> Array:
    """Whether neighbouring levels differ in their labels more than chance allows."""
    couple, cells = np.cumsum(ranks_within(table) % 2 == 0) - 1, known.cells
    rows, of_cell = known.per_level("rows"), couple[cells["level"]]
    keys, column = renumber(pair(of_cell, cells["label"]))
    expected = rows[cells["level"]] * np.bincount(column, cells["rows"])[column]
    both = np.bincount(couple, rows)
    chi_square = both * (np.bincount(of_cell, cells["rows"] ** 2.0 / expected) - 1)
    classes = np.bincount(keys // (int(cells["label"].max()) + 1))
    by_chance = (np.bincount(couple) - 1) * (classes - 1) * ratio(both, both - 1)
    # Capped, so that a few sharp steps in a real effect don't count for much.
    excess = np.minimum(chi_square - by_chance, 10 * np.sqrt(by_chance))
    owner = table[run_starts(couple)]
    excess, by_chance = np.bincount(owner, excess, size), np.bincount(owner, by_chance, size)
    return excess > np.maximum(6 * np.sqrt(2 * by_chance), 0.2 * by_chance)
