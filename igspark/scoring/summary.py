"""On the executors: a share of the counts becomes measures and short listings for the driver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.blocks import packed
from igspark.counting.partial import CATEGORY, NO_COUNTS, POOLED, PartialCounts, midpoints
from igspark.counting.plan import CountPlan
from igspark.measures.arrays import (
    Array,
    records,
    renumber,
    unify,
)
from igspark.measures.binning import Binning
from igspark.measures.catalogue import CATALOGUE
from igspark.measures.gain import measure
from igspark.measures.sums import Sums, add_sums, margins_of, missing_rates, summarize
from igspark.scoring.kinds import Kinds, binned, forms
from igspark.scoring.listing import shortened

LISTED_VALUES = 1000
DRIVER_CELLS = 1 << 21
LEAK_ROWS = 30
TABLE = np.dtype(
    [
        *(("segment", "i8"), ("feature", "i4"), ("numeric", "?"), ("is_key", "?")),
        ("gives_away", "?"),  # whether values of nearly one class hold half of the rarer of two
        ("distinct", "i4"),  # a number's values or buckets, before they were binned
        ("branches", "i4"),  # levels with at least `Binning.least_side` rows
        ("commonest", "i8"),  # the rows of its commonest value
        ("middle", "i8", 2),  # the keys of a number's two middle rows
        ("listing", "i4"),  # its place among the driver's listings
        ("chance", "f8"),
        *((name, own.type) for name, own in CATALOGUE.items()),
    ]
)


class TableSums(NamedTuple):
    """The sums of tables whose other values may be in other shares."""

    feature: Array
    segment: Array  # keys
    sums: Sums
    classes: Sequence[Any]

    @staticmethod
    def add(parts: Sequence["TableSums"]) -> "TableSums":
        """In order of feature, then segment."""
        classes, labels = unify([part.classes for part in parts])
        segments = np.unique(np.concatenate([part.segment for part in parts]))
        keys = [
            p.feature * np.int64(len(segments)) + segments.searchsorted(p.segment) for p in parts
        ]
        distinct, table = renumber(np.concatenate(keys))
        tables = np.split(table, np.cumsum([len(own) for own in keys])[:-1])
        sums = [part.sums for part in parts]
        added = add_sums(list(zip(sums, tables, labels, strict=True)), len(distinct))
        feature, segment = np.divmod(distinct, max(1, len(segments)))
        return TableSums(feature, segments[segment], added, classes)

    def where(self, keep: Array) -> "TableSums":
        return TableSums(
            self.feature[keep], self.segment[keep], self.sums.where(keep), self.classes
        )


class ShardSummary(NamedTuple):
    measured: Array  # a TABLE for each table that is whole here
    listing: bytes  # of those tables, packed until one is asked for
    split: TableSums
    split_listing: PartialCounts

    def without(self, features: set[int]) -> "ShardSummary":
        measured = self.measured[~np.isin(self.measured["feature"], [*features])]
        split = self.split.where(~np.isin(self.split.feature, [*features]))
        return ShardSummary(measured, self.listing, split, self.split_listing.without(features))


@dataclass(frozen=True)
class Summarizer:
    kinds: Kinds
    binning: Binning
    spreads_missing: bool = False
    kind_binning: Binning | None = None  # if kinds are not decided by `binning`
    adjusts: bool = True  # adjusted gain costs more than all the other measures
    listed_values: int = LISTED_VALUES
    listed_cells: int = DRIVER_CELLS
    # (feature, segment) -> class -> rate, for split tables
    missing_rates: Mapping[tuple[int, int], Mapping[Any, float]] = field(default_factory=dict)

    def __call__(
        self, plan: CountPlan, counts: PartialCounts, fraction: float
    ) -> tuple[ShardSummary, PartialCounts]:
        is_category = counts.levels["scale"] == CATEGORY
        numbers = counts.where(~is_category)
        of_level = numbers.tables()[0].table
        as_values, as_bins, is_key = forms(
            numbers, self.kinds, self.kind_binning or self.binning, plan.pools
        )
        values, numbers = numbers.where(as_values[of_level]), numbers.where(as_bins[of_level])
        scored = PartialCounts.join(
            [counts.where(is_category), values, binned(numbers, self.binning)]
        )._replace(texts=counts.texts)
        tables, heads = scored.tables()
        feature, segment = heads["feature"], scored.segments[heads["segment"]]

        spread = None
        if self.spreads_missing:
            spread = missing_rates(margins_of(tables), tables.size, len(scored.classes))
            for table in np.flatnonzero(np.isin(feature, [f for f, _ in self.missing_rates])):
                rates = self.missing_rates.get((feature[table], segment[table]), {})
                spread[table] = [rates.get(name, 0.0) for name in scored.classes]
        sums = TableSums(feature, segment, summarize(tables, spread), scored.classes)

        may_be_split = plan.splits_tables and fraction < 1 and not plan.schema.vector_size
        is_split = (heads["scale"] == CATEGORY) & may_be_split
        measured = self.measured(sums.where(~is_split))
        numeric = measured["numeric"] = heads["is_bin"][~is_split]
        measured["is_key"][numeric] = is_key[as_bins]
        measured["distinct"][numeric], measured["middle"][numeric] = _middles(numbers)
        listed = scored.where(scored.segments[scored.levels["segment"]] != POOLED)
        listed = shortened(listed, self.listed_values, self.listed_cells, fraction, may_be_split)
        of_split = (listed.levels["scale"] == CATEGORY) & may_be_split
        whole, split = packed(listed.where(~of_split)), listed.where(of_split)
        return ShardSummary(measured, whole, sums.where(is_split), split), NO_COUNTS

    def measured(self, whole: TableSums) -> Array:
        margins, sizes, size = whole.sums.margins, whole.sums.sizes, len(whole.feature)
        measures = measure(whole.sums, self.spreads_missing, self.adjusts)
        table, rows, pure = margins["table"], margins["rows"], margins["pure_rows"]
        telling = (2 * rows <= measures["rows"][table]) & (2 * pure >= rows) & (pure >= LEAK_ROWS)
        large_enough = sizes["times"] * (sizes["size"] >= self.binning.least_side)
        return records(
            TABLE,
            size,
            feature=whole.feature,
            segment=whole.segment,
            commonest=whole.sums.commonest,
            branches=np.bincount(sizes["table"], large_enough, size),
            gives_away=(np.bincount(table, telling, size) > 0)
            & (np.bincount(table, None, size) == 2),
            **{name: own for name, own in measures.items() if name != "surviving"},
        )


def _middles(numbers: PartialCounts) -> tuple[Array, Array]:
    """For each table, its number of known levels and the keys of its two middle rows."""
    (size, table, _, _), known = numbers.tables()[0], np.flatnonzero(numbers.known)
    distinct, rows = np.bincount(table[known], minlength=size), numbers.per_level("rows")[known]
    total = np.bincount(table[known], rows, size)[distinct > 0]
    targets = (np.cumsum(total) - total)[:, None] + np.stack([(total - 1) // 2, total // 2], axis=1)
    middles = np.zeros((size, 2), np.int64)
    middles[distinct > 0] = midpoints(numbers.levels)[
        known[np.cumsum(rows).searchsorted(targets, "right")]
    ]
    return distinct, middles
