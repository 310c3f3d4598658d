"""A run's scores: of its day alone, or of a window of days."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame

from igspark.counting.checks import check_two_classes, label_notices
from igspark.errors import IgsparkError, notify
from igspark.measures.arrays import ranks_within
from igspark.scoring.flags import flags_of
from igspark.scoring.scores import Scores
from igspark.scoring.tables import FeatureTables
from igspark.warehouse.config import Job
from igspark.warehouse.day import count_day
from igspark.warehouse.days import Days
from igspark.warehouse.facts import DayFacts, class_text, facts_of
from igspark.warehouse.gathering import Gathered, gather_earlier, to_store
from igspark.warehouse.history import History
from igspark.warehouse.states import states_of
from igspark.warehouse.window import Window, score_window


class Scored(NamedTuple):
    scores: Scores
    positive: str
    days: list[date]  # that have rows, newest first
    counted: int  # of them, those read from the input in this run
    facts: list[DayFacts]
    window: Window | None = None
    store: Callable[[], None] = lambda: None


def no_rows(day: date) -> IgsparkError:
    return IgsparkError(
        f"The input has no rows for {day}. "
        "Check that the day has arrived, and the date_column, lag_days and where."
    )


def score_run(
    job: Job, days: Days, day: date, rows: DataFrame, history: History | None, positive: str | None
) -> Scored:
    """`positive` is the class that the run before was about, which stays so if it can."""
    span = [day - timedelta(back) for back in range(job.history.window_days if job.history else 0)]
    states = states_of(days, span)  # first, so that rows which arrive meanwhile show as a change
    newest = count_day(job, rows)
    tables, notices = newest.tables, list[str]()
    if not len(tables.totals.counts.cells):
        raise no_rows(day)
    if not tables.totals.rows:
        raise IgsparkError(f"No row of {day} has a label yet. If labels take time, set lag_days.")
    notify(notices, *newest.notices)
    if history is None:
        # A label that had two classes yesterday and has one today is an alert, not a mistake.
        if not (positive and job.alerts and len(tables.classes) == 1):
            check_two_classes(tables.totals, tables.plan.schema)
        scores, positive = _scores(job, days, tables, positive, newest.feed, notices)
        return Scored(scores, positive, [day], 1, [facts_of(day, tables)])

    gathered, stored, state = Gathered(), to_store(day, newest), states.pop(day)
    gathered.add(day, stored)
    gather_earlier(gathered, job, days, history, states)
    known = [*gathered.counts]
    absent = (own for own in span if own > known[-1] and own not in known)
    skipped = dict.fromkeys(absent, "there are no rows with a label") | gathered.unlike
    for why in dict.fromkeys(skipped.values()):
        dates = sorted(str(own) for own in skipped if skipped[own] == why)
        notify(notices, f"Skipped {', '.join(dates)}: {why}.")
    window = score_window(job.options, tables, [*gathered.counts.values()], gathered.mean, notices)
    check_two_classes(window.tables.totals, tables.plan.schema)
    scores, positive = _scores(job, days, window.tables, positive, newest.feed, notices)
    scores = _as_of_newest(scores, tables)
    store = partial(history.write, day, state or "", stored)
    return Scored(scores, positive, known, gathered.counted, gathered.facts, window, store)


def _scores(
    job: Job, days: Days, tables: FeatureTables, before: str | None, feed: str, notices: list[str]
) -> tuple[Scores, str]:
    options, texts = job.options, [class_text(tables, name) for name in tables.classes]
    if options.positive is None and before in texts:
        options = options.changed({"positive": before})
    scores = Scores.of(tables, options, days.spark, feed)
    notify(notices, *label_notices(tables.totals, tables.plan.schema))
    scores.notices = notices
    return scores, before if before and len(texts) == 1 else class_text(tables, scores.positive)


def _as_of_newest(scores: Scores, newest: FeatureTables) -> Scores:
    """A leak is flagged from its first day, and a column that has gone comes last."""
    rows, own = scores.rows, scores.tables.measured[scores.rows.index]
    is_gone = own["feature"] >= len(newest.plan.schema.features)  # its features come first
    leaks = set(newest.measured[["feature", "segment"]][flags_of(newest)["leak"]].tolist())
    is_leak = (key in leaks for key in own[["feature", "segment"]].tolist())
    flags = [
        [*dict.fromkeys([*flags, *["leak"] * leak, *["gone"] * gone])]
        for flags, leak, gone in zip(rows["flags"], is_leak, is_gone.tolist(), strict=True)
    ]
    segment = np.cumsum(rows["rank"].to_numpy() == 1)
    rows = rows.assign(flags=flags).iloc[np.lexsort((is_gone, segment))]
    return replace(scores, rows=rows.assign(rank=ranks_within(segment) + 1))
