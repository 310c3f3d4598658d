"""Scoring the sum of some days' counts, and comparing the newest day with the others."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from igspark.counting.partial import BINS, NO_COUNTS, PartialCounts
from igspark.counting.passes import Counted, Passes
from igspark.counting.plan import CountPlan
from igspark.errors import listing, notify
from igspark.measures.arrays import Array, join_records, total_by, unify
from igspark.scoring.counts import Counts
from igspark.scoring.dataset import plan_for
from igspark.scoring.flags import identifiers
from igspark.scoring.kinds import Kinds
from igspark.scoring.options import Options
from igspark.scoring.scores import summarizer_for
from igspark.scoring.stored import DAY_COLUMN
from igspark.scoring.stored_feed import StoredFeed
from igspark.scoring.summary import ShardSummary, Summarizer
from igspark.scoring.tables import FeatureTables, tables_from
from igspark.scoring.thinning import without_overlaps
from igspark.warehouse.day import among
from igspark.warehouse.day_scores import MeanOfDays, places_of
from igspark.warehouse.drift import shift_type, shifts_of
from igspark.warehouse.facts import all_tables, places, segment_keys, table_keys
from igspark.warehouse.retyping import in_one_type

WATCHED_DAYS = 29  # the newest, and those with which it is compared one by one


class Window(NamedTuple):
    tables: FeatureTables
    keys: pa.Array  # of all the tables, pooled ones last
    shifts: Array  # for each of those


@dataclass(frozen=True)
class _OverDays(Summarizer):
    def __call__(
        self, plan: CountPlan, counts: PartialCounts, fraction: float
    ) -> tuple[ShardSummary, PartialCounts]:
        classes, (label,) = unify([[own.name for own in counts.classes]])
        cells = counts.cells.copy()
        cells["label"] = label[cells["label"]]
        summed = counts._replace(cells=total_by(cells, "level", "label"), classes=classes)
        return super().__call__(plan, without_overlaps(summed), fraction)


def score_window(
    options: Options,
    newest: FeatureTables,
    days: Sequence[Counts],
    mean: MeanOfDays,
    notices: list[str],
) -> Window:
    """The `days` come newest first. Identifiers are not in them, and are taken from `newest`."""
    with_all = replace(days[0].header.schema, features=newest.plan.schema.features)
    first = replace(days[0], header=replace(days[0].header, schema=with_all))
    days, ids = in_one_type([first, *days[1:]], notices), identifiers(newest)
    schema = reduce(operator.add, (own.header for own in days)).schema
    options = among(options, schema.names)
    kinds, watched = Kinds.of(schema, options), min(len(days), WATCHED_DAYS + 1)
    plan = plan_for(schema, np.setdiff1d(range(len(schema.features)), ids).tolist(), kinds)

    passes = Passes([_feed(days)])
    plain = summarizer_for(kinds, options)
    summarizer = _OverDays(**{own.name: getattr(plain, own.name) for own in fields(plain)})
    by_class = newest.totals.rows_by_class()
    commonest = sorted(by_class, key=lambda name: -by_class[name])
    reducer = partial(_reduce, summarizer, watched, commonest)
    counted = passes.count(replace(plan, splits_tables=False), reducer)
    tables = _with_identifiers(tables_from(passes, counted.part(0), summarizer), newest, ids)

    both, segments = all_tables(tables), segment_keys(tables)
    names = (schema.features[number].name for number in both["feature"].tolist())
    keys = table_keys(names, map(segments.__getitem__, both["segment"]), schema.case_sensitive)
    is_summed = ~np.isin(both["feature"], ids)
    both[is_summed] = mean.put_into(both[is_summed], keys.filter(is_summed))
    if len(leaked := np.unique(both["feature"][places(keys, mean.leaked) >= 0])):
        notify(
            notices,
            f"On a few earlier days {listing([schema.features[n].name for n in leaked])} explained "
            "the label far better than now, as a leak does. Its held-out gain leaves them out.",
        )
    shifts = _in_order(counted.part(1), both, watched)
    repeats = np.mean(mean.design_effects) * _days_worth_one(shifts["variation"], len(days))
    tables = replace(
        tables,
        measured=both[: len(tables)],
        overall=both[-len(tables.overall) :],
        days=len(days) * (len(days) > 1),
        least_design_effect=float(repeats),
    )
    return Window(tables, keys, shifts)


def _feed(days: Sequence[Counts]) -> StoredFeed:
    rows, frames = [], []
    for back, own in enumerate(days):
        number = min(back, WATCHED_DAYS)
        rows.append(own.rows.append_column(DAY_COLUMN, [np.full(len(own.rows), number, "i4")]))
        frames += [frame.withColumn(DAY_COLUMN, F.lit(number)) for frame in own.frames]
    return StoredFeed(days[0].spark, pa.concat_tables(rows), frames)


def _in_order(counted: Counted, tables: Array, days: int) -> Array:
    """The shifts of these tables."""
    shifts = np.zeros(len(tables), shift_type(days))
    shifts["drift"] = shifts["variation"] = np.nan
    parts = ((part, stale) for results, _, stale in counted.rounds for part in results)
    found = join_records(
        [shifts[:0], *(own[~np.isin(own["feature"], [*stale])] for own, stale in parts)]
    )
    place = places_of(found, tables)
    # A text that spells numbers came in two forms, of which the last to be put in place stays.
    order = np.argsort((found["form"] == BINS) == tables["numeric"][place], kind="stable")
    shifts[place[order]] = found[order]
    return shifts


def _reduce(
    summarizer: Summarizer,
    days: int,
    commonest: list[Any],
    plan: CountPlan,
    counts: PartialCounts,
    fraction: float,
) -> tuple[Any, PartialCounts]:
    whole = NO_COUNTS if plan.splits_tables and fraction < 1 else without_overlaps(counts)
    return (summarizer(plan, counts, fraction)[0], shifts_of(whole, days, commonest)), NO_COUNTS


def _with_identifiers(tables: FeatureTables, newest: FeatureTables, ids: Array) -> FeatureTables:
    def joined(own: Array, more: Array) -> Array:
        more = more[np.isin(more["feature"], ids) & np.isin(more["segment"], known)]
        more["listing"] += len(tables.listings)
        both = join_records([own, more])
        return both.take(np.lexsort((both["segment"], both["feature"])))

    known = [*segment_keys(tables)]
    return replace(
        tables,
        measured=joined(tables.measured, newest.measured),
        overall=joined(tables.overall, newest.overall),
        listings=[*tables.listings, *newest.listings],
        known_identifiers=ids,
    )


def _days_worth_one(variation: Array, days: int) -> float:
    """How many days tell as much as one of new rows would. For snapshots, it is nearly all."""
    known = variation[~np.isnan(variation)]
    alike = 1 - float(np.median(known)) if len(known) else 0
    return 1 + (days - 1) * alike * (alike > 0.1 + 1.5 / np.sqrt(1 + len(known) * (days - 1)))
