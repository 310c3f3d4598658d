"""On the driver: the shards' summaries, put together as one table per feature and segment."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.partial import MISSING, NO_COUNTS, POOLED, VALUE, PartialCounts
from igspark.counting.passes import Counted, Passes
from igspark.counting.plan import CountPlan
from igspark.counting.totals import Totals
from igspark.counting.values import ValueType
from igspark.measures.arrays import Array, join_records, spans, stable_order
from igspark.measures.sums import missing_rates
from igspark.scoring.summary import TABLE, ShardSummary, Summarizer, TableSums


class Contingency(NamedTuple):
    """One table, with classes along the last axis. `rest` sums the values that are not listed."""

    values: list[Any]  # commonest first; for a numeric feature, the cuts between its bins
    counts: Array
    rest: Array
    missing: Array


@dataclass
class FeatureTables:
    """Tables go by number, in order of feature and then segment. Their classes are in order too."""

    plan: CountPlan
    summarizer: Summarizer
    totals: Totals
    measured: Array  # a TABLE for each
    listed: PartialCounts

    def __getitem__(self, field: str) -> Array:
        return self.measured[field]

    def __len__(self) -> int:
        return len(self.measured)

    def type_of(self, table: int) -> ValueType:
        return self.plan.schema.type_of(int(self["feature"][table]))

    def cuts(self, table: int) -> list[Any]:
        bins = self.listed.levels.take(self._levels_of(table))
        return self.type_of(table).cuts_between(bins[bins["role"] == VALUE])

    def contingency(self, table: int, amount: str = "weight") -> Contingency:
        at, first, kind = self._levels_of(table), self._first_cell, self.type_of(table)
        cells = self.listed.cells.take(spans(first[at], first[at + 1] - first[at]))
        counts = np.zeros((len(at), len(self.listed.classes)))
        counts[np.searchsorted(at, cells["level"]), cells["label"]] = cells[amount]
        levels = self.listed.levels.take(at)
        shown, is_missing = np.flatnonzero(levels["role"] == VALUE), levels["role"] == MISSING
        if self["numeric"][table]:
            values = self.cuts(table)
        else:
            text = self._texts.take(at[shown])
            if kind.family == "string":  # a rare value's text may not have been kept
                shown, text = shown[text.is_valid().to_numpy(False)], text.drop_null()
            found = kind.to_python(levels["low"][shown], text)
            weights = self._weights[at[shown]].tolist()
            order = sorted(range(len(found)), key=lambda row: (-weights[row], found[row]))
            order = order[: self.summarizer.listed_values]
            values, shown = [found[row] for row in order], shown[order]
        is_rest = ~is_missing
        is_rest[shown] = False
        return Contingency(values, counts[shown], is_rest @ counts, is_missing @ counts)

    def _levels_of(self, table: int) -> Array:
        order, firsts = self._level_index
        return order[firsts[table] : firsts[table + 1]]

    @cached_property
    def _level_index(self) -> tuple[Array, Array]:
        levels, segments = self.listed.levels, np.unique(self["segment"])

        def keys(feature: Array, segment: Array) -> Array:
            return feature.astype(np.int64) * len(segments) + segments.searchsorted(segment)

        own = keys(levels["feature"], self.listed.segments[levels["segment"]])
        table = keys(self["feature"], self["segment"]).searchsorted(own)
        return stable_order(table), _firsts(table, len(self))

    @cached_property
    def _first_cell(self) -> Array:
        return _firsts(self.listed.cells["level"], len(self.listed.levels))

    @cached_property
    def _weights(self) -> Array:
        return self.listed.per_level("weight")

    @cached_property
    def _texts(self) -> Any:
        return self.listed.texts.of(self.listed.identities)


def tabulate(passes: Passes, plan: CountPlan, summarizer: Summarizer) -> FeatureTables:
    counted = passes.count(plan, summarizer)
    summaries = _current(counted)
    if summarizer.spreads_missing and (rates := _rates_of_split_tables(summaries)):
        # No one share knew how many rows of these are missing, so none could share them out.
        again = {feature for feature, _ in rates}
        plan = counted.plan.only(again, splits_tables=True)
        fresh = _current(passes.count(plan, replace(summarizer, missing_rates=rates)))
        summaries = [*(summary.without(again) for summary in summaries), *fresh]

    parts = [np.zeros(0, TABLE), *(summary.measured for summary in summaries)]
    if any(len(summary.split.feature) for summary in summaries):
        parts.append(summarizer.measured(TableSums.add([own.split for own in summaries])))
    listed = [summary.listed for summary in summaries]
    if plan.pools:  # each segment's table may come in two forms, of which the pooled one has one
        pooled = join_records([own[own["segment"] == POOLED] for own in parts])
        numeric, keys = (pooled["feature"][pooled[fact]] for fact in ("numeric", "is_key"))
        for place, own in enumerate(parts):
            own = parts[place] = own[
                (own["numeric"] == np.isin(own["feature"], numeric)) & (own["segment"] != POOLED)
            ]
            own["is_key"] = np.isin(own["feature"], keys)
        listed = [
            own.where(own.levels["is_bin"] == np.isin(own.levels["feature"], numeric))
            for own in listed
        ]
    measured = join_records(parts)
    return FeatureTables(
        counted.plan,
        summarizer,
        counted.totals,
        measured.take(np.lexsort((measured["segment"], measured["feature"]))),
        PartialCounts.join([NO_COUNTS._replace(classes=counted.totals.classes), *listed]),
    )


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


def _firsts(codes: Array, size: int) -> Array:
    return np.append(0, np.cumsum(np.bincount(codes, minlength=size)))
