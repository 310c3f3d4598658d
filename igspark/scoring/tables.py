"""On the driver: the shards' summaries, put together as one table per feature and segment."""

import ctypes
import platform
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from igspark.counting.blocks import packed, unpacked
from igspark.counting.partial import BINS, VALUE, VALUES, PartialCounts
from igspark.counting.passes import Counted, Passes
from igspark.counting.plan import CountPlan
from igspark.counting.totals import Totals
from igspark.counting.values import ValueType
from igspark.measures.arrays import Array, join_records, ratio
from igspark.measures.heldout import FOLDS
from igspark.measures.sums import missing_rates
from igspark.scoring.forms import in_one_form
from igspark.scoring.listing import Contingency, Listing, contingency_of
from igspark.scoring.readings import OPTION_BINS
from igspark.scoring.summary import KEYED_READING, ShardSummary, Summarizer
from igspark.scoring.table_sums import TableSums

MANY_TABLES = 100_000


@dataclass
class FeatureTables:
    """Tables go by number, in order of feature and then segment. Their classes are in order too."""

    plan: CountPlan
    summarizer: Summarizer
    totals: Totals
    measured: Array  # a TABLE for each
    overall: Array  # a TABLE for each feature, over all the segments
    listings: list[bytes]
    readings: Array  # KEYED_READINGs, if the summarizer kept them
    days: int = 0  # if held-out gain is the mean of so many days'
    least_design_effect: float = 1
    known_identifiers: Array | None = None  # if these counts can no longer show them

    def __post_init__(self) -> None:
        self.classes = self.totals.classes
        self.design_effect = max(self.totals.design_effect, self.least_design_effect)
        self._listing: tuple[int, Listing] | None = None
        for own in (self.measured, self.overall):
            if self.plan.schema.weight_col and len(self.classes) > 1:
                self._credit_weights(own)
            scale, bits = own["scale"], np.maximum(self.evidence(own), 0) * self.design_effect
            own["heldout_gain"] = ratio(bits * (bits > 1e-9), own["rows"]) * scale
            own["heldout_error"] = own["error"] * np.sqrt(self.design_effect) * scale
            if len(self.classes) != 2:
                own["information_value"] = np.nan

    def __getitem__(self, field: str) -> Array:
        return self.measured[field]

    def __len__(self) -> int:
        return len(self.measured)

    def evidence(self, tables: Array) -> Array:
        """The bits that each table saves on all its rows, counting an entity's rows as one."""
        return (
            tables["saving"] / self.design_effect - np.log2(np.maximum(tables["readings"], 1.0)) / 2
        )

    def _credit_weights(self, tables: Array) -> None:
        """A column may matter only where the rows are heavy, which their counts can't show.

        Then it gets its weighted gain, less a generous allowance for luck.
        """
        weight, squares = (
            np.array([*self.totals.rows_by_class(n).values()]) for n in ("weight", "squares")
        )
        share = weight / max(weight.sum(), 1e-300)
        # How many rows tell as much as one would without weights, if the heavy ones are anywhere.
        unevenness = (
            self.totals.rows * (share * (1 - share) @ ratio(squares, weight**2)) / (len(share) - 1)
        )
        worth = tables["rows"] / max(unevenness, 1) / self.design_effect
        freedom = np.maximum(tables["levels"] + (tables["missing"] > 0) - 1, 0)
        price = len(share) - 1 + tables["numeric"] * np.log2(np.maximum(tables["distinct"], 1))
        gain = tables["info_gain"] - ratio(3 * freedom * price + 10, worth)
        counted = ratio(tables["saving"], tables["rows"]) * tables["scale"]
        at = np.flatnonzero((gain > 2 * np.maximum(counted, 0)) & (gain > 0))
        tables["saving"][at], tables["scale"][at] = (gain * tables["rows"])[at], 1
        tables["error"][at] = np.sqrt(3 * gain[at] / worth[at] / self.design_effect)
        tables["reading"][at], tables["by_weight"][at] = tables["numeric"][at] * OPTION_BINS, True
        tables["shows_best"][at], tables["best_form"][at] = False, BINS

    def type_of(self, table: int) -> ValueType:
        """Of the values or cuts in its contingency table."""
        return self.plan.schema.type_of(int(self["feature"][table]), self._form(table))

    def cuts(self, table: int) -> list[Any]:
        if own := self._own_cuts(table):
            return [*own]
        bins = self._listing_of(table).levels(*self._key(table), BINS)
        return self.type_of(table).cuts_between(bins[bins["role"] == VALUE])

    def contingency(self, table: int, amount: str = "weight") -> Contingency:
        """The table that Weka's measures are taken from."""
        most = None if self["numeric"][table] else self.summarizer.listed_values
        counts = self.counts(table, self._form(table))
        return contingency_of(
            counts, self.type_of(table), self.classes, amount, most, self._own_cuts(table)
        )

    def counts(self, table: int, form: int) -> PartialCounts:
        return self._listing_of(table).table(*self._key(table), form)

    def in_quick_order(self, tables: Array) -> list[int]:
        """In an order in which each listing is unpacked only once."""
        return list(tables[np.argsort(self["listing"][tables], kind="stable")].tolist())

    def _own_cuts(self, table: int) -> list[Any] | None:
        return self.summarizer.kinds.cuts.get(int(self["feature"][table]))

    def _key(self, table: int) -> tuple[int, int]:
        return int(self["feature"][table]), int(self["segment"][table])

    def _form(self, table: int) -> int:
        return BINS if self["numeric"][table] else VALUES

    def _listing_of(self, table: int) -> Listing:
        place = int(self["listing"][table])
        if self._listing is None or self._listing[0] != place:
            self._listing = place, Listing(unpacked(self.listings[place]))
        return self._listing[1]


def tabulate(passes: Passes, plan: CountPlan, summarizer: Summarizer) -> FeatureTables:
    schema = plan.schema
    is_plain = not (
        schema.weight_col or schema.count_col or plan.segmenter or summarizer.spreads_missing
    )
    plan = replace(plan, pools_lone=is_plain and plan.splits_tables)
    return tables_from(passes, passes.count(plan, summarizer), summarizer)


def tables_from(passes: Passes, counted: Counted, summarizer: Summarizer) -> FeatureTables:
    """From a pass whose results are ShardSummaries."""
    summaries, plan = _current(counted), replace(counted.plan, pools_lone=False)
    if summarizer.spreads_missing and (rates := _rates_of_split_tables(summaries)):
        # No one share knew how many rows of these are missing, so none could share them out.
        again = {feature for feature, _ in rates}
        only = plan.only(again, splits_tables=True)
        fresh = _current(passes.count(only, replace(summarizer, missing_rates=rates)))
        summaries = [*(summary.without(again) for summary in summaries), *fresh]

    parts, listings = [own.measured for own in summaries], [own.listing for own in summaries]
    readings = [np.zeros(0, KEYED_READING), *(own.readings for own in summaries)]
    if any(len(summary.split.feature) for summary in summaries):
        sums = TableSums.add([own.split for own in summaries], FOLDS if plan.schema.entity else 1)
        listing = PartialCounts.join([own.split_listing for own in summaries]).merged()
        measured, more = summarizer.of_values(plan, sums, listing)
        parts, listings, readings = (
            [*parts, measured],
            [*listings, packed(listing)],
            [*readings, more],
        )
    totals = counted.totals
    del counted, summaries  # a million tables must not be held twice
    for place, own in enumerate(parts):
        own["listing"] = place
    measured, overall = in_one_form(parts, plan, summarizer.kinds)
    if len(measured) > MANY_TABLES and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # it keeps the parts' memory, in gaps too small to reuse
    return FeatureTables(
        plan, summarizer, totals, measured, overall, listings, join_records(readings)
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
    feature, segment, sums, classes, _ = TableSums.add(
        [own.split._replace(guesses=own.split.guesses[:0]) for own in summaries]
    )
    rates = missing_rates(sums.margins, len(feature), len(classes))
    return {
        (int(feature[table]), int(segment[table])): dict(zip(classes, rates[table], strict=True))
        for table in np.flatnonzero(np.isin(feature, feature[rates.any(axis=1)]))
    }
