"""On the driver: the shards' summaries, put together as one table per feature and segment."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from igspark.counting.blocks import packed, unpacked
from igspark.counting.partial import POOLED, PartialCounts
from igspark.counting.passes import Counted, Passes
from igspark.counting.plan import CountPlan
from igspark.counting.totals import Totals
from igspark.counting.values import ValueType
from igspark.measures.arrays import Array, join_records
from igspark.measures.sums import missing_rates
from igspark.scoring.listing import Contingency, Listing
from igspark.scoring.summary import TABLE, ShardSummary, Summarizer, TableSums


@dataclass
class FeatureTables:
    """Tables go by number, in order of feature and then segment. Their classes are in order too."""

    plan: CountPlan
    summarizer: Summarizer
    totals: Totals
    measured: Array  # a TABLE for each
    listings: list[bytes]

    def __post_init__(self) -> None:
        self.classes = self.totals.classes
        self._listing: tuple[int, Listing] | None = None

    def __getitem__(self, field: str) -> Array:
        return self.measured[field]

    def __len__(self) -> int:
        return len(self.measured)

    def type_of(self, table: int) -> ValueType:
        return self.plan.schema.type_of(int(self["feature"][table]))

    def cuts(self, table: int) -> list[Any]:
        return self._listing_of(table).cuts(self.measured[table], self.type_of(table))

    def contingency(self, table: int, amount: str = "weight") -> Contingency:
        return self._listing_of(table).contingency(
            self.measured[table], self.type_of(table), amount
        )

    def in_quick_order(self, tables: Array) -> list[int]:
        """In an order in which each listing is unpacked only once."""
        return list(tables[np.argsort(self["listing"][tables], kind="stable")].tolist())

    def _listing_of(self, table: int) -> Listing:
        place = int(self["listing"][table])
        if self._listing is None or self._listing[0] != place:
            counts = unpacked(self.listings[place])
            self._listing = place, Listing(counts, self.classes, self.summarizer.listed_values)
        return self._listing[1]


def tabulate(passes: Passes, plan: CountPlan, summarizer: Summarizer) -> FeatureTables:
    counted = passes.count(plan, summarizer)
    summaries = _current(counted)
    if summarizer.spreads_missing and (rates := _rates_of_split_tables(summaries)):
        # No one share knew how many rows of these are missing, so none could share them out.
        again = {feature for feature, _ in rates}
        only = counted.plan.only(again, splits_tables=True)
        fresh = _current(passes.count(only, replace(summarizer, missing_rates=rates)))
        summaries = [*(summary.without(again) for summary in summaries), *fresh]

    parts, listings = [own.measured for own in summaries], [own.listing for own in summaries]
    if any(len(summary.split.feature) for summary in summaries):
        parts.append(summarizer.measured(TableSums.add([own.split for own in summaries])))
        listings.append(packed(PartialCounts.join([own.split_listing for own in summaries])))
    plan, totals = counted.plan, counted.totals
    del counted, summaries  # a million tables must not be held twice
    return FeatureTables(plan, summarizer, totals, _in_one_form(parts), listings)


def _in_one_form(parts: list[Array]) -> Array:
    """A segment's table may have come as values and as bins. The pooled one has only one form."""
    parts.append(np.zeros(0, TABLE))
    pooled = join_records([own[own["segment"] == POOLED] for own in parts])
    numeric, keys = (pooled["feature"][pooled[fact]] for fact in ("numeric", "is_key"))
    for place, own in enumerate(parts):
        own["listing"] = place
        if len(pooled):
            own["is_key"] = np.isin(own["feature"], keys)
            fits = own["numeric"] == np.isin(own["feature"], numeric)
            parts[place] = own[fits & (own["segment"] != POOLED)]
    measured = join_records(parts)
    parts.clear()
    return measured.take(np.lexsort((measured["segment"], measured["feature"])))


def _current(counted: Counted) -> list[ShardSummary]:
    return [
        summary.without(own.stale) if own.stale else summary
        for own in counted.rounds
        for summary in own.results
    ]


def _rates_of_split_tables(summaries: list[ShardSummary]) -> dict[tuple[int, int], Any]:
    if not summaries:
        return {}
    feature, segment, sums, classes = TableSums.add([summary.split for summary in summaries])
    rates = missing_rates(sums.margins, len(feature), len(classes))
    return {
        (int(feature[table]), int(segment[table])): dict(zip(classes, rates[table], strict=True))
        for table in np.flatnonzero(np.isin(feature, feature[rates.any(axis=1)]))
    }
