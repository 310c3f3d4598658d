"""Scoring a run's days: the newest from its rows, and the others from history where it has them."""

import operator
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from functools import reduce
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from igspark.counting.checks import NoRows
from igspark.counting.columns import columns_of
from igspark.errors import IgsparkError, listing, log, notify, suggestion
from igspark.scoring.counts import Counts, count
from igspark.scoring.options import KINDS, SCORING_OPTIONS, Options
from igspark.scoring.scores import Scores, score
from igspark.warehouse.config import Job
from igspark.warehouse.days import Days
from igspark.warehouse.history import History


@dataclass(frozen=True)
class Window:
    scores: Scores
    days: list[date]  # that have rows
    counted: int  # of them, those read from the input in this run
    options: Options
    before: Counts | None = None
    newest: Counts | None = None

    def score(self, part: Counts) -> pd.DataFrame:
        tables = part.tabulated(part.header.options.changed(_scoring(part, self.options)))
        return Scores.of(tables, self.options, part.spark).rows


def no_rows(day: date) -> IgsparkError:
    return IgsparkError(
        f"The input has no rows for {day}. "
        "Check that the day has arrived, and the date_column, lag_days and where."
    )


def options_for(job: Job, df: DataFrame) -> dict[str, Any]:
    """Columns come and go, so those that options name need not be there on every day."""
    names, options = columns_of(df)[1], asdict(job.options)
    for key in ("features", "exclude", *KINDS):
        present = [own for own in options[key] if names.match([own], "", required=False)]
        for absent in (own for own in options[key] if own not in present):
            hint = suggestion(absent, names.names)
            log.warning(f"score.{key} names {absent!r}, which the input lacks. {hint}")
        options[key] = present or (options[key] if key == "features" else [])
    options["exclude"] += [job.input.date_column] * bool(job.input.date_column)
    return options


def score_window(
    job: Job, days: Days, day: date, rows: DataFrame, history: History | None
) -> Window:
    if history is None or job.history is None:
        try:
            return Window(score(rows, **options_for(job, rows)), [day], 1, job.options)
        except NoRows:
            raise no_rows(day) from None
    newest = count(rows, **options_for(job, rows))
    if not len(newest.rows):
        raise no_rows(day)
    if not _has_labels(newest):
        raise IgsparkError(f"No row of {day} has a label yet. If labels take time, set lag_days.")

    earlier: dict[date, Counts] = {}
    counted, skipped, notices = 1, [], list[str]()
    for own in (day - timedelta(back) for back in range(job.history.window_days - 1, 0, -1)):
        counts = history.read(own)
        if counts is None and (df := days.rows_of(own)) is not None:
            counts = count(df, **options_for(job, df)).storable()
            if counts := counts if _has_labels(counts) else None:
                history.write(own, counts)
                counted += 1
        if counts is None:
            skipped.append(own.isoformat())
            continue
        if retyped := counts.header.retyped(newest.header):
            notify(
                notices,
                f"The type of {listing(retyped)} has changed, so days with the old type are left "
                "out of its scores.",
            )
        earlier[own] = counts.without(retyped)
    if skipped:
        notify(notices, f"Skipped {len(skipped)} days that have no rows: {', '.join(skipped)}.")

    before = reduce(operator.add, earlier.values()) if earlier else None
    whole = newest + before if before else newest
    scores = whole.score(**_scoring(whole, job.options))
    scores.feed, scores.notices = newest.feed, list(dict.fromkeys(notices + scores.notices))
    history.write(day, newest)
    return Window(scores, [*earlier, day], counted, job.options, before, newest)


def _has_labels(counts: Counts) -> bool:
    return bool(counts.rows["class"].null_count < len(counts.rows))


def _scoring(counts: Counts, options: Options) -> dict[str, Any]:
    names = counts.header.schema.names
    kinds = {k: [n for n in getattr(options, k) if names.match([n], "", False)] for k in KINDS}
    return {name: getattr(options, name) for name in SCORING_OPTIONS} | kinds
