"""Reading a feature's counts as categories or as numbers, and binning the numbers."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from igspark.counting.histogram import ROOM
from igspark.counting.tally import Tally
from igspark.counting.values import TEXT, float_keys_reversed
from igspark.measures.arrays import Array, join_records, ratio
from igspark.measures.binning import Binning, bin_starts
from igspark.measures.gain import measure
from igspark.measures.sums import summarize
from igspark.scoring.subject import Kinds

FEW_VALUES = 32
MANY_VALUES = 1000
EVEN_REPEATS = 3  # the commonest value of a key repeats at most this many times the mean
NEIGHBOURS = 8


def binned(numbers: Tally, binning: Binning, amounts: Array | None) -> Tally:
    """Merged histograms cut into bins. With weights, `amounts` are `Totals.by_segment`."""
    known = numbers.where(~numbers.levels["missing"])
    levels, cells = known.levels, known.cells
    if amounts is not None and binning.method == "mdl":
        # MDL weighs evidence, so scale the weights to sum to the effective number of rows.
        cells = cells.copy()
        cells["weight"] *= ratio(amounts[:, 1], amounts[:, 2])[levels["segment"]][cells["level"]]
    width = (levels["high"] - levels["low"]).view(np.uint64) + 1.0
    values = np.minimum(known.per_level("rows"), width)
    return _grouped(numbers, bin_starts(known.table_keys(), values, cells, binning))


def numeric_features(counts: Tally, kinds: Kinds, binning: Binning, amounts: Array | None) -> Array:
    """The features to bin. Whole numbers are not binned if they are few, or act as codes."""
    feature = counts.levels["feature"]
    is_open = ~np.isin(feature, [*kinds.categorical, *kinds.numeric])
    pooled = _pooled(counts.where(is_open))
    levels = pooled.levels[~pooled.levels["missing"]]
    size = int(feature.max(initial=-1)) + 1
    values = np.bincount(levels["feature"], minlength=size)
    inexact = levels["shift"] > 0
    in_vector = ~np.isin(levels["feature"], list(kinds.whole))
    numbers = float_keys_reversed(levels["low"][in_vector])
    inexact[in_vector] |= ~np.isfinite(numbers) | (numbers != np.floor(numbers))
    numeric = (np.bincount(levels["feature"], inexact, size) > 0) | (values > ROOM)

    doubtful = np.flatnonzero(~numeric & (values > FEW_VALUES))
    if len(doubtful):
        as_codes = pooled.where(np.isin(pooled.levels["feature"], doubtful))
        as_bins = binned(as_codes, binning, None if amounts is None else amounts.sum(axis=0)[None])
        # With enough rows MDL fences in the strongest codes one by one, and loses the rest.
        is_code = _outdoes(as_codes, as_bins, 2) | (
            _outdoes(as_codes, as_bins, 1.1) & _is_scattered(as_codes)
        )
        numeric[doubtful] = ~is_code
    return np.array([*np.flatnonzero(numeric), *kinds.numeric], np.int64)


def scattered_features(numbers: Tally, kinds: Kinds) -> Array:
    """Whole numbers that are keys: many, evenly repeated, and unrelated to their neighbours.

    Binning would find a customer's repeated label in such a column, and mistake it for signal.
    """
    pooled = _pooled(numbers.where(np.isin(numbers.levels["feature"], list(kinds.whole))))
    known = pooled.where(~pooled.levels["missing"])
    feature, rows = known.levels["feature"], known.per_level("rows")
    values, total = np.bincount(feature), np.bincount(feature, rows)
    bucketed = np.bincount(feature, known.levels["shift"]) > 0
    most = np.where(bucketed, total / 256, EVEN_REPEATS * ratio(total, values))
    even = np.bincount(feature, rows > most[feature]) == 0
    suspects = np.flatnonzero(even & (values > MANY_VALUES))
    if not len(suspects):
        return suspects
    return suspects[_is_scattered(known.where(np.isin(feature, suspects)))]


def _is_scattered(numbers: Tally) -> Array:
    """Per table: whether most of the gain is lost when values are joined with their neighbours."""
    feature = numbers.levels["feature"][~numbers.levels["missing"]]
    place = np.arange(len(feature)) - np.searchsorted(feature, feature)
    return _outdoes(numbers, _grouped(numbers, place % NEIGHBOURS == 0), 2)


def _outdoes(as_codes: Tally, as_bins: Tally, times: float) -> Array:
    """Per table: gain over twice chance's, and adjusted gain over `times` the binned one."""
    codes, bins = (measure(summarize(tally.tables()[0])) for tally in (as_codes, as_bins))
    return (codes["surviving"] > 0.5) & (codes["adjusted_gain"] > times * bins["adjusted_gain"])


def _pooled(merged: Tally) -> Tally:
    return replace(merged, segments=[()]) if len(merged.segments) <= 1 else merged.pooled().merged()


def _grouped(numbers: Tally, starts: Array) -> Tally:
    """Runs of known levels joined into one, with the missing levels as they were."""
    missing = numbers.levels["missing"]
    known, firsts = numbers.levels.compress(~missing), np.flatnonzero(starts)
    bins = known.take(firsts)
    bins["high"] = np.maximum.reduceat(known["high"], firsts)
    target = np.empty(len(missing), np.int32)
    target[~missing], target[missing] = np.cumsum(starts) - 1, len(bins) + np.arange(missing.sum())
    levels = join_records([bins, numbers.levels.compress(missing)])
    return numbers.regrouped(target, levels, pa.nulls(len(levels), TEXT))
