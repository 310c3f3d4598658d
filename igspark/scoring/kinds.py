"""Reading a feature's counts as categories or as numbers, and binning the numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from igspark.counting.columns import Names
from igspark.counting.partial import REAL, PartialCounts
from igspark.counting.schema import CountSchema
from igspark.counting.values import float_keys_reversed
from igspark.errors import IgsparkError
from igspark.measures.arrays import Array, join_records, ranks_within, ratio, renumber
from igspark.measures.binning import Binning, bin_starts
from igspark.measures.gain import measure
from igspark.measures.sums import summarize
from igspark.scoring.options import KINDS, Options

FEW_VALUES = 32
MANY_VALUES = 1000
EVEN_REPEATS = 3  # the commonest value of a key repeats at most this many times the mean
NEIGHBOURS = 8


class Kinds(NamedTuple):
    """Features by number. One in neither `categorical` nor `numeric` is judged by its values."""

    categorical: Sequence[int]
    numeric: Sequence[int]
    named: frozenset[int] = frozenset()  # categorical on the user's word, so never an identifier

    @staticmethod
    def settled(features: Array, is_numeric: Array) -> "Kinds":
        return Kinds(features[~is_numeric].tolist(), features[is_numeric].tolist())

    @staticmethod
    def of(schema: CountSchema, options: Options, among: Names | None = None) -> "Kinds":
        """As far as types and options settle them. Options may name any column `among` these."""
        named, numeric = dict[int, bool](), dict[int, bool]()
        for kind, found in zip(KINDS, (named, numeric), strict=True):
            if patterns := getattr(options, kind):
                names = schema.names
                (among or names).match(patterns, f"The {kind} column")
                found |= names.match(patterns, "", required=False)
        for number in named.keys() & numeric.keys():  # a name outweighs a pattern
            if named[number] == numeric[number]:
                name = schema.features[number].name
                raise IgsparkError(f"{name!r} is in both categorical and numeric. Keep it in one.")
            del (numeric if named[number] else named)[number]
        categorical, binned = [*named], [*numeric]
        for number, (name, own) in enumerate(() if schema.vector_size else schema.features):
            if own.family == "string" and numeric.get(number):
                raise IgsparkError(f"{name!r} holds text, so it can't be numeric. Cast it first.")
            if number in named or number in numeric or own.is_whole:
                continue
            (categorical if own.family in ("string", "boolean") else binned).append(number)
        return Kinds(categorical, binned, frozenset(named))


def binned(numbers: PartialCounts, binning: Binning) -> PartialCounts:
    """Merged histograms cut into bins."""
    # MDL weighs evidence, so scale each table's weights to sum to its effective number of rows.
    table, cells = renumber(numbers.table_keys())[1], numbers.cells.copy()
    if binning.method == "mdl":
        weight, squares = (np.bincount(table, numbers.per_level(f)) for f in ("weight", "squares"))
        cells["weight"] *= ratio(weight, squares)[table][cells["level"]]
    known = numbers._replace(cells=cells).where(numbers.known)
    width = (known.levels["high"] - known.levels["low"]).view(np.uint64) + 1.0
    values = np.minimum(known.per_level("rows"), width)
    return _grouped(numbers, bin_starts(known.table_keys(), values, known.cells, binning))


def forms(
    numbers: PartialCounts, kinds: Kinds, binning: Binning, pools: bool
) -> tuple[Array, Array, Array]:
    """For each table of histograms: whether to give it as values, as bins, and if it is a key.

    A feature's kind is decided on all its rows, so a segment's table may be needed both ways.
    """
    (size, table, _, _), heads = numbers.tables()
    levels, known, rows = numbers.levels, numbers.known, numbers.per_level("rows") * numbers.known
    value = float_keys_reversed(levels["low"])
    fractional = (levels["scale"] == REAL) & (~np.isfinite(value) | (value != np.floor(value)))
    values, total = np.bincount(table, known, size), np.bincount(table, rows, size)
    bucketed = np.bincount(table, levels["shift"], size) > 0
    is_open = ~np.isin(heads["feature"], [*kinds.categorical, *kinds.numeric])
    as_values = is_open & ~bucketed & (np.bincount(table, fractional & known, size) == 0)
    decides = (numbers.segments[heads["segment"]] == -1) | (not pools)

    doubtful = as_values & decides & (values > FEW_VALUES)
    if doubtful.any():
        codes = numbers.where(doubtful[table])
        bins = binned(codes, binning)
        # With enough rows MDL fences in the strongest codes one by one, and loses the rest.
        is_scattered = _outdoes(codes, bins, 1.1) & _is_scattered(codes)
        as_values[doubtful] = _outdoes(codes, bins, 2) | is_scattered
    as_values |= np.isin(heads["feature"], kinds.categorical)
    as_bins = ~as_values | (is_open & ~decides)

    # Binning would find a customer's repeated label in its key, and mistake that for signal.
    most = np.where(bucketed, total / 256, EVEN_REPEATS * ratio(total, values))
    is_key = (np.bincount(table, rows > most[table], size) == 0) & (values > MANY_VALUES)
    is_key &= is_open & decides & ~as_values & (heads["scale"] != REAL)
    if is_key.any():
        is_key[is_key] = _is_scattered(numbers.where(is_key[table] & known))
    return as_values, as_bins, is_key


def _is_scattered(numbers: PartialCounts) -> Array:
    """Per table: whether most of the gain is lost when values are joined with their neighbours."""
    place = ranks_within(numbers.table_keys()[numbers.known])
    return _outdoes(numbers, _grouped(numbers, place % NEIGHBOURS == 0), 2)


def _outdoes(as_codes: PartialCounts, as_bins: PartialCounts, times: float) -> Array:
    """Per table: gain over twice chance's, and adjusted gain over `times` the binned one."""
    codes, bins = (measure(summarize(own.tables()[0])) for own in (as_codes, as_bins))
    return (codes["surviving"] > 0.5) & (codes["adjusted_gain"] > times * bins["adjusted_gain"])


def _grouped(numbers: PartialCounts, starts: Array) -> PartialCounts:
    """Runs of known levels joined into bins, with the other levels as they were."""
    other, firsts = ~numbers.known, np.flatnonzero(starts)
    known = numbers.levels.compress(~other)
    bins = known.take(firsts)
    bins["high"] = np.maximum.reduceat(known["high"], firsts)
    target = np.empty(len(other), np.int32)
    target[~other], target[other] = np.cumsum(starts) - 1, len(bins) + np.arange(other.sum())
    levels = join_records([bins, numbers.levels.compress(other)])
    levels["is_bin"] = True
    return numbers.regrouped(target, levels)
