"""One pass over a day's rows: its own scores and, for a job with history, its counts."""

import math
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import DataFrame

from igspark.counting.columns import Names, columns_of
from igspark.counting.partial import BINS, POOLED, PartialCounts
from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.counting.texts import NO_TEXTS
from igspark.errors import IgsparkError, log, suggestion
from igspark.measures.arrays import renumber
from igspark.scoring.counts import Counts, by_size, counts_from, header_of
from igspark.scoring.dataset import Dataset
from igspark.scoring.numbers import MANY_VALUES
from igspark.scoring.options import KINDS, Options
from igspark.scoring.privacy import Privacy
from igspark.scoring.scores import summarizer_for, with_entity
from igspark.scoring.summary import Summarizer
from igspark.scoring.tables import FeatureTables, tables_from, tabulate
from igspark.scoring.thinning import thinned
from igspark.warehouse.config import Job

MAX_TABLES = 200_000  # features × segments with history, which keeps every reading of each


class CountedDay(NamedTuple):
    tables: FeatureTables
    counts: Counts | None  # with history, if any row has a label
    feed: str
    notices: list[str]


def count_day(job: Job, rows: DataFrame) -> CountedDay:
    dataset = Dataset(rows, options_for(job, rows))
    return dataset.counted(partial(_counted, dataset, job.history is not None))


def options_for(job: Job, df: DataFrame) -> Options:
    names = columns_of(df)[1]
    options = among(job.options, names)
    for key, given in asdict(job.options).items():
        for absent in given if given != (kept := getattr(options, key)) else ():
            if absent not in (kept or ()):
                hint = suggestion(absent, names.names)
                log.warning(f"score.{key} names {absent!r}, which the input lacks. {hint}")
    dates = [job.input.date_column] * bool(job.input.date_column)
    features = options.features or job.options.features
    return options.changed({"features": features, "exclude": [*options.exclude, *dates]})


def among(options: Options, names: Names) -> Options:
    """Columns come and go, so those that options name need not be there on every day."""

    def is_there(pattern: str) -> bool:
        return bool(names.match([pattern], "", required=False))

    present: dict[str, Any] = {
        key: list(filter(is_there, getattr(options, key)))
        for key in ("features", "exclude", *KINDS)
    }
    for key in ("cuts", "special_values"):
        lists = getattr(options, key) or {}
        present[key] = {name: lists[name] for name in filter(is_there, lists)} or None
    return options.changed(present)


def _counted(dataset: Dataset, has_history: bool, passes: Passes, plan: CountPlan) -> CountedDay:
    summarizer = replace(summarizer_for(dataset.kinds, dataset.options), keeps_readings=has_history)
    counts, notices = None, [*dataset.notices]
    if has_history:
        whole = replace(plan, text_bytes=math.inf, max_tables=MAX_TABLES)
        counted = passes.count(whole, partial(_scored_and_kept, summarizer), keeps=True)
        tables = tables_from(passes, counted.part(0), summarizer)
    else:
        tables = tabulate(passes, plan, summarizer)
    dataset.check_classes(tables.totals)
    if not tables.totals.rows:
        return CountedDay(tables, None, passes.feed, notices)
    tables.plan = replace(tables.plan, text_bytes=plan.text_bytes)
    tables = with_entity(passes, tables, notices)
    if has_history:
        header, privacy = header_of(dataset, plan.schema), Privacy.of(tables, thins=True)
        if header.unaddable:
            raise IgsparkError(f"This job can't keep history: {header.unaddable}.")
        counts = counts_from(dataset.df.sparkSession, header, counted.part(1), privacy)
    log.log(passes.notice_level, passes.notice)
    return CountedDay(tables, counts, passes.feed, notices)


def _scored_and_kept(
    summarizer: Summarizer, plan: CountPlan, counts: PartialCounts, fraction: float
) -> tuple[Any, PartialCounts]:
    own = counts.where(counts.segments[counts.levels["segment"]] != POOLED)
    # Tables that are sure to be thinned need not travel whole.
    table = renumber(own.table_keys())[1]
    values, rows, shift = (
        np.bincount(table, amount)
        for amount in (own.known, own.per_level("rows") * own.known, own.levels["shift"])
    )
    is_fine = ((shift > 0) | (values > np.maximum(MANY_VALUES, 0.95 * rows)))[table]
    is_fine &= own.levels["form"] == BINS
    fine = thinned(own.where(is_fine)._replace(texts=NO_TEXTS), plan.schema, plan.marks)
    share, large = by_size(plan, PartialCounts.join([own.where(~is_fine), fine]), fraction)
    return (summarizer(plan, counts, fraction)[0], share), large
