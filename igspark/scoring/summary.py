"""On the executors: a share of the counts becomes measures and short listings for the driver."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.blocks import packed
from igspark.counting.marks import marked
from igspark.counting.partial import (
    BEST,
    BINS,
    EIGHTHS,
    HOUR,
    NO_COUNTS,
    POOLED,
    REST,
    SPECIAL,
    VALUES,
    PartialCounts,
)
from igspark.counting.plan import CountPlan
from igspark.counting.schema import STRING
from igspark.measures.arrays import Array, fill, join_records, ratio, records
from igspark.measures.binning import Binning
from igspark.measures.catalogue import CATALOGUE
from igspark.measures.gain import measure, row_gain
from igspark.measures.heldout import FOLDS, guesses_of, tallied
from igspark.measures.impurity import log2
from igspark.measures.sums import margins_of, missing_rates, summarize
from igspark.scoring.kinds import Kinds, is_code, starts_of_bins, values_in
from igspark.scoring.listing import features_of_emails, shortened
from igspark.scoring.numbers import NUMBER, describe
from igspark.scoring.readable import grouped, information_values, joined_down, rare_pooled, trends
from igspark.scoring.readings import CHOICE, FIRST_CYCLE, READING, choose, read_numbers, read_tables
from igspark.scoring.table_sums import TableSums

LISTED_VALUES = 1000
DRIVER_CELLS = 1 << 21
TABLE = np.dtype(
    [
        *(("segment", "i8"), ("feature", "i4")),
        ("listing", "i4"),  # its place among the driver's listings
        *((name, own.type) for name, own in CATALOGUE.items()),
        *NUMBER.descr,
        *CHOICE.descr,
        ("chance", "f8"),  # the mean gain were the labels shuffled
        ("scale", "f8"),  # what weights or merging do to the best reading's gain
        ("by_weight", "?"),  # whether only its weights show its gain
        ("branches", "i4"),  # levels with at least `Binning.least_side` rows
        ("unique_share", "f4"),  # values ÷ rows, leaving aside missing and the commonest value
        ("dispersion", "f4"),  # of those values' rows: variance ÷ mean
        *(("numeric", "?"), ("trend", "i1"), ("has_emails", "?")),
        ("best_form", "i1"),  # BINS, or the cycle that its BEST table is of
        ("shows_best", "?"),  # whether its readable bins are those of its best reading
    ]
)
# A reading, with what it is a reading of in place of a table's number.
KEYED_READING = np.dtype([("segment", "i8"), ("feature", "i4"), *READING.descr])


class ShardSummary(NamedTuple):
    measured: Array  # a TABLE for each table that is whole here
    listing: bytes  # of those tables, packed until one is asked for
    split: TableSums
    split_listing: PartialCounts
    readings: Array  # if they were asked for

    def without(self, features: set[int]) -> "ShardSummary":
        def kept(own: Array) -> Array:
            return ~np.isin(own, [*features])

        return ShardSummary(
            self.measured[kept(self.measured["feature"])],
            self.listing,
            self.split.where(kept(self.split.feature)),
            self.split_listing.without(features),
            self.readings[kept(self.readings["feature"])],
        )


@dataclass(frozen=True)
class Summarizer:
    kinds: Kinds
    binning: Binning
    spreads_missing: bool = False
    is_full: bool = True  # if not, it gives only the measures that cost little
    keeps_readings: bool = False
    listed_values: int = LISTED_VALUES
    listed_cells: int = DRIVER_CELLS
    # (feature, segment) -> class -> rate, for split tables
    missing_rates: Mapping[tuple[int, int], Mapping[Any, float]] = field(default_factory=dict)

    def __call__(
        self, plan: CountPlan, counts: PartialCounts, fraction: float
    ) -> tuple[ShardSummary, PartialCounts]:
        for special, at in marked(counts, [own for own in plan.marks if not own.are_cuts]):
            levels = counts.levels[at]
            is_special = (levels["low"] == levels["high"]) & np.isin(levels["low"], special.keys)
            counts.levels["role"][at[is_special]] = SPECIAL
        plain, folded, form = counts.unfolded(), counts.by_fold(), counts.levels["form"]
        of_numbers, listed, readings = self._numbers(plan, plain, folded)

        values = plain.where(form == VALUES)
        is_lone = plain.levels["role"] == REST
        is_apart = (form == VALUES) & ~is_lone
        sums = self._sums(plain.where(is_apart))
        if self.is_full:
            sums = sums._replace(guesses=tallied(_guesses(folded.where(is_apart), plan)))
        if is_lone.any():
            lone = TableSums.of_lone(plain.where(is_lone), folded.where(is_lone))
            sums = TableSums.add([sums, lone], _folds(plan))
        is_split = plan.splits_tables and fraction < 1 and not plan.schema.vector_size
        nothing = np.zeros(len(sums.feature), bool)
        short = self._shortened(values, fraction, is_split)
        measured = [of_numbers]
        if not is_split:
            own, more = self.of_values(plan, sums, values)
            measured, readings = [of_numbers, own], [*readings, more]
        listing = [self._shortened(listed, fraction, False), NO_COUNTS if is_split else short]
        summary = ShardSummary(
            join_records(measured),
            packed(PartialCounts.join(listing), is_kept=True),
            sums if is_split else sums.where(nothing),
            short if is_split else NO_COUNTS,
            join_records([np.zeros(0, KEYED_READING), *readings]),
        )
        return summary, NO_COUNTS

    def of_values(
        self, plan: CountPlan, sums: TableSums, values: PartialCounts
    ) -> tuple[Array, Array]:
        """The measures and readings of whole tables of categories, of which `values` is enough."""
        measured, size = self._measured(sums), len(sums.feature)
        readings = np.zeros(0, READING)
        if self.is_full:
            readings = read_tables(
                sums.guesses, size, _folds(plan), np.arange(size), np.zeros(size)
            )
            fill(measured, choose(readings, size))
            measured["information_value"] = information_values(rare_pooled(values))
            measured["has_emails"] = np.isin(sums.feature, features_of_emails(values))
        return measured, self._keyed(readings, measured)

    def _numbers(
        self, plan: CountPlan, plain: PartialCounts, folded: PartialCounts
    ) -> tuple[Array, PartialCounts, list[Array]]:
        """The measures of the histograms as bins, as values, or both ways; and those tables."""
        is_number = plain.levels["form"] == BINS
        numbers = plain.where(is_number)
        (size, table, _, _), heads = numbers.tables()
        facts = records(
            TABLE, size, feature=heads["feature"], segment=plain.segments[heads["segment"]]
        )
        if not size:
            return facts, numbers, []
        fill(facts, describe(numbers, plan.schema))
        facts["rows"] = np.bincount(table, numbers.per_level("rows"))
        starts = starts_of_bins(numbers, self.binning, plan.marks)
        bins, best, readings = grouped(numbers, starts), NO_COUNTS, np.zeros(0, READING)

        is_text = np.isin(
            facts["feature"], [n for n in plan.viewed if plan.schema.type_of(n) == STRING]
        )
        as_values = np.isin(facts["feature"], self.kinds.categorical)
        is_open = ~as_values & ~np.isin(facts["feature"], self.kinds.numeric)
        may_be_code = is_open & ~is_text & facts["is_whole"] & facts["is_exact"]
        if self.is_full:
            has_values = as_values | may_be_code
            readings, best = self._read(plan, plain, folded, facts, starts, has_values, is_text)
            readable = self._readable(plan, facts, bins, best)
            facts["information_value"], facts["trend"] = (
                information_values(readable),
                trends(readable),
            )
        # A kind is decided on all the rows, so a segment's table may be needed both ways.
        decides = (facts["segment"] == POOLED) | (not plan.pools)
        as_bins = ~as_values & ~(may_be_code & decides & is_code(facts, facts["rows"]))
        as_values |= may_be_code & (~decides | ~as_bins)

        values = numbers.where(as_values[table])
        values = values._replace(levels=values.levels.copy())
        values.levels["form"] = VALUES
        bins = bins.where(as_bins[bins.tables()[0].table])
        measured = [
            self._measured(self._sums(own), facts[at])
            for own, at in ((values, as_values), (bins, as_bins))
        ]
        measured[1]["numeric"] = True
        if self.is_full:
            measured[0]["information_value"] = information_values(rare_pooled(values))
        eighths = joined_down(numbers, 8) if self.is_full and not plan.pools else NO_COUNTS
        eighths.levels["form"] = EIGHTHS
        listed = PartialCounts.join([values, bins, best, eighths])._replace(texts=plain.texts)
        return join_records(measured), listed, [self._keyed(readings, facts)]

    def _read(
        self,
        plan: CountPlan,
        plain: PartialCounts,
        folded: PartialCounts,
        facts: Array,
        starts: Array,
        has_values: Array,
        is_text: Array,
    ) -> tuple[Array, PartialCounts]:
        """Fills in each number's choice. Returns its readings, and its table under the best."""
        form, size, folds = plain.levels["form"], len(facts), _folds(plan)
        numbers = plain.where(form == BINS)
        table, known = numbers.tables()[0].table, numbers.known
        option_bin = np.zeros(len(table), np.int64)
        option_bin[known] = np.cumsum(starts)
        cut_cost = np.zeros(size)
        if self.binning.uses_label:  # and so has seen every fold
            distinct = np.bincount(table[known], values_in(numbers.where(known)), size)
            cut_cost += np.maximum(log2(distinct), 0) if folds == 1 else np.inf
            cut_cost[np.isin(facts["feature"], [*self.kinds.cuts])] = 0
        ways = read_numbers(
            folded.where(form == BINS), folds, option_bin, cut_cost, has_values, is_text
        )

        cycles = plain.where(form > BINS)
        (count, of_level, _, _), heads = cycles.tables()
        keys = facts["feature"] * np.int64(len(plain.segments)) + numbers.tables()[1]["segment"]
        owner = keys.searchsorted(
            heads["feature"] * np.int64(len(plain.segments)) + heads["segment"]
        )
        of_cycles = read_tables(
            _guesses(folded.where(form > BINS), plan), count, folds, owner, heads["form"]
        )
        of_cycles["copies"] = np.bincount(of_level, minlength=count) <= 1
        is_sound = of_cycles["curve"]["rows"] == facts["rows"][owner]  # version 1 counts have none
        is_sound &= ~np.isin(heads["feature"], self.kinds.numeric)
        readings = join_records([ways.readings, of_cycles[is_sound]])
        fill(facts, choose(readings, size))
        facts["readings"] += is_text

        best = ways.best(numbers, table, facts["reading"])
        best = best.where((facts["reading"] < FIRST_CYCLE)[best.tables()[0].table])
        cycles = cycles.where((facts["reading"][owner] == of_cycles["reading"])[of_level])
        best = PartialCounts.join([best, cycles, NO_COUNTS])
        best.levels["form"], facts["scale"] = BEST, 1
        facts["best_form"] = np.maximum(facts["reading"] - FIRST_CYCLE + HOUR, BINS)
        if self.spreads_missing or plan.schema.weight_col:
            facts["scale"] = self._measured(self._sums(best))["scale"]
        return readings, best

    def _readable(
        self, plan: CountPlan, facts: Array, bins: PartialCounts, best: PartialCounts
    ) -> PartialCounts:
        """Each number's bins for people: the option's if it found any, else the best reading's."""
        of_bin, of_best = bins.tables()[0].table, best.tables()[0].table
        is_cycle = facts["reading"] >= FIRST_CYCLE
        facts["shows_best"] = is_cycle | (np.bincount(of_bin, bins.known) < 2)
        facts["shows_best"] |= self.binning.method in ("mdl", "threshold") and _folds(plan) > 1
        facts["shows_best"] &= ~np.isin(facts["feature"], [*self.kinds.cuts])
        facts["shows_best"] &= is_cycle | (self.binning.method != "monotone")
        ordered = joined_down(
            best.where((facts["shows_best"] & ~is_cycle)[of_best]), self.binning.bins
        )
        own = bins.where(~facts["shows_best"][of_bin])
        return PartialCounts.join([own, ordered, best.where(is_cycle[of_best])])

    def _sums(self, counts: PartialCounts) -> TableSums:
        tables, heads = counts.tables()
        feature, segment, spread = heads["feature"], counts.segments[heads["segment"]], None
        if self.spreads_missing:
            spread = missing_rates(margins_of(tables), tables.size, len(counts.classes))
            is_given = np.isin(feature, [f for f, _ in self.missing_rates]) & (
                heads["form"] == VALUES
            )
            for table in np.flatnonzero(is_given):
                rates = self.missing_rates.get((feature[table], segment[table]), {})
                spread[table] = [rates.get(name, 0.0) for name in counts.classes]
        return TableSums(feature, segment, summarize(tables, spread), counts.classes)

    def _measured(self, whole: TableSums, facts: Array | None = None) -> Array:
        """Weka's measures, added to any facts that are known already."""
        sums, size = whole.sums, len(whole.feature)
        measures, sizes = measure(sums, self.spreads_missing, self.is_full), sums.sizes
        if facts is None:
            scale = ratio(measures["info_gain"], row_gain(sums, self.spreads_missing))
            scale[np.abs(scale - 1) < 1e-6] = 1
            facts = records(TABLE, size, feature=whole.feature, segment=whole.segment, scale=scale)
        fill(facts, measures)
        large_enough = sizes["times"] * (sizes["size"] >= self.binning.least_side)
        facts["branches"] = np.bincount(sizes["table"], large_enough, size)
        # The commonest value may be a blank, or one very busy customer.
        values, rows = facts["levels"] - 1, facts["rows"] - facts["missing"] - sums.commonest
        squares = np.bincount(sizes["table"], sizes["times"] * sizes["size"] ** 2.0, size)
        squares = (
            squares - sums.commonest**2.0 - facts["missing"] ** 2.0 * (not self.spreads_missing)
        )
        facts["unique_share"] = ratio(values, rows)
        facts["dispersion"] = ratio(squares, rows) - ratio(rows, values)
        return facts

    def _shortened(self, counts: PartialCounts, fraction: float, is_split: bool) -> PartialCounts:
        is_best = counts.levels["form"] == BEST
        if is_best[counts.cells["level"]].sum() > self.listed_cells * fraction:
            best = joined_down(counts.where(is_best), max(self.binning.bins, 31))
            counts = PartialCounts.join([counts.where(~is_best), best])
        return shortened(counts, self.listed_values, self.listed_cells, fraction, is_split)

    def _keyed(self, readings: Array, tables: Array) -> Array:
        readings = readings if self.keeps_readings else readings[:0]
        keys = {name: tables[name][readings["table"]] for name in ("feature", "segment")}
        return fill(records(KEYED_READING, len(readings), **keys), readings)


def _folds(plan: CountPlan) -> int:
    return FOLDS if plan.schema.entity else 1


def _guesses(folded: PartialCounts, plan: CountPlan) -> Array:
    _, table, _, cells = folded.tables()[0]
    return guesses_of(table, cells["level"], cells["label"], cells["rows"], _folds(plan))
