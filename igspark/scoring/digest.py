"""On the executors: a share of the counts becomes sums and small tables for the driver."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from igspark.counting.exchange import Share
from igspark.counting.histogram import Zones, with_edges
from igspark.counting.request import MAX_CLASSES, Request
from igspark.counting.tally import CATEGORY, TASK_CELLS, Tally
from igspark.counting.vectors import complete
from igspark.measures.arrays import Array, renumber, run_starts, stable_order
from igspark.measures.binning import Binning
from igspark.measures.sums import margins_of, missing_rates, summarize
from igspark.scoring.kinds import binned, numeric_features, scattered_features
from igspark.scoring.subject import Kinds

SHOWN_VALUES = 1000
DRIVER_CELLS = 1 << 21
# The share of rows at which a bucket is split, in each round. Few columns need a second.
CROWDED = (1 / 256, *[1 / 32] * 4)

# What binning knows about a numeric table that its sums no longer show.
FACT = np.dtype([("numeric", "?"), ("scattered", "?"), ("distinct", "i8"), ("middle", "i8", 2)])


@dataclass(frozen=True)
class Recipe:
    kinds: Kinds
    binning: Binning
    kind_binning: Binning
    spreads_missing: bool = False
    is_weighted: bool = False
    shown_values: int = SHOWN_VALUES
    shown_cells: int = DRIVER_CELLS
    returns_counts: bool = False
    crowded_share: float = CROWDED[0]
    is_sum_of_counts: bool = False  # then there are no rows to count again
    # (feature, segment) -> class -> rate, for tables whose values lie in several shares
    missing_rates: Mapping[tuple[int, Any], Mapping[Any, float]] = field(default_factory=dict)


def digest(request: Request, recipe: Recipe, share: Share) -> dict[str, Any] | None:
    if len(share.tally.classes) > MAX_CLASSES or len(share.tally.segments) > request.max_segments:
        return None  # the driver refuses these from the totals
    counts = merged_counts(request, share, recipe.is_sum_of_counts)
    raw = share.tally.levels
    bucketed = np.unique(raw["feature"][raw["low"] != raw["high"]])

    amounts = share.totals.by_segment(counts.segments) if recipe.is_weighted else None
    numeric = numeric_features(counts, recipe.kinds, recipe.kind_binning, amounts)
    is_numeric = np.isin(counts.levels["feature"], numeric)
    numbers = counts.where(is_numeric)
    scored = Tally.join([binned(numbers, recipe.binning, amounts), counts.where(~is_numeric)])
    tables, feature, segment = scored.tables()

    spread = None
    if recipe.spreads_missing:
        spread = missing_rates(margins_of(tables), tables.size, len(scored.classes))
        for table in np.flatnonzero(np.isin(feature, [f for f, _ in recipe.missing_rates])):
            rates = recipe.missing_rates.get((feature[table], scored.segments[segment[table]]), {})
            spread[table] = [rates.get(name, 0.0) for name in scored.classes]

    facts = np.zeros(tables.size, FACT)
    facts["numeric"] = np.isin(feature, numeric)
    facts["scattered"] = np.isin(feature, scattered_features(numbers, recipe.kinds))
    facts["distinct"][facts["numeric"]], facts["middle"][facts["numeric"]] = _middles(numbers)
    small, large = _by_size(counts, share) if recipe.returns_counts else (None, [])
    return {
        "feature": feature,
        "segment": segment,
        "sums": tuple(summarize(tables, spread)),
        "facts": facts,
        "shown": vars(
            _commonest(scored, ~np.isin(scored.levels["feature"], numeric), recipe, share)
        ),
        "zones": {} if recipe.is_sum_of_counts else counts.crowded_zones(recipe.crowded_share),
        "bucketed": bucketed.tolist(),
        "counts": small and vars(small),
        "too_large": large,
    }


def merged_counts(request: Request, share: Share, is_sum_of_counts: bool = False) -> Tally:
    parts = complete(share, request)
    counts = parts.merged()
    zones: Zones = {}
    for crowded in CROWDED if is_sum_of_counts else ():
        # The parts' own finer buckets stand in for the rows, ordered by their midpoints.
        more = counts.crowded_zones(crowded)
        if not more:
            break
        zones = with_edges(zones, more)
        counts = parts.zoned(zones).merged()
    return counts


def _middles(numbers: Tally) -> tuple[Array, Array]:
    """For each table, its number of known levels and the keys of its two middle rows."""
    table = numbers.tables()[0]
    known = np.flatnonzero(~table.missing)
    distinct = np.bincount(table.table[known], minlength=table.size)
    rows = numbers.per_level("rows")[known]
    total = np.bincount(table.table[known], rows, table.size)[distinct > 0]
    targets = (np.cumsum(total) - total)[:, None] + np.stack([(total - 1) // 2, total // 2], axis=1)
    at = known[np.searchsorted(np.cumsum(rows), targets, "right")]
    middles = np.zeros((table.size, 2), np.int64)
    middles[distinct > 0] = numbers.levels["low"][at] // 2 + numbers.levels["high"][at] // 2
    middles[distinct > 0] += numbers.levels["low"][at] & 1
    return distinct, middles


def _commonest(tally: Tally, is_category: Array, recipe: Recipe, share: Share) -> Tally:
    """All bins, and as many of each table's commonest values as the driver's budget allows."""
    at = np.flatnonzero(is_category & ~tally.levels["missing"])
    at = at[np.argsort(-tally.per_level("weight")[at], kind="stable")]
    table = renumber(tally.table_keys()[at])[1]
    order = stable_order(table)
    at, starts = at[order], run_starts(table[order])
    rank = np.arange(len(at)) - np.flatnonzero(starts)[np.cumsum(starts) - 1]

    cells = np.bincount(tally.cells["level"], minlength=len(tally.levels))[at]
    cells_by_rank = np.bincount(np.minimum(rank, recipe.shown_values), cells)
    affordable = np.searchsorted(
        np.cumsum(cells_by_rank), recipe.shown_cells * share.fraction, "right"
    )
    most = min(recipe.shown_values, max(int(affordable), 2))
    # Hashed values are spread over all shares, so each need only send its part, with a margin.
    most_hashed = min(most, 4 * most * share.fraction + 50)
    keep = np.ones(len(tally.levels), bool)
    keep[at] = rank < np.where(tally.levels["scale"][at] == CATEGORY, most_hashed, most)
    return tally.where(keep)


def _by_size(counts: Tally, share: Share) -> tuple[Tally, list[int]]:
    """The counts that fit the driver's budget, and the features that don't."""
    feature = counts.levels["feature"]
    cells = np.bincount(feature[counts.cells["level"]])
    order = np.argsort(cells, kind="stable")
    large = order[np.cumsum(cells[order]) > TASK_CELLS * share.fraction]
    return counts.where(~np.isin(feature, large)), large.tolist()
