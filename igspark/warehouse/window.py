"""Scoring a run's days: the newest from its rows, and the others from history where it has them."""

import operator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import reduce

import pandas as pd
from pyspark.sql import DataFrame

from igspark.counting.columns import columns_of
from igspark.errors import IgsparkError, listing, log, suggestion
from igspark.scoring.checks import check_totals
from igspark.scoring.ledger import Ledger
from igspark.scoring.options import KINDS, Options
from igspark.scoring.result import Result
from igspark.scoring.study import Study
from igspark.warehouse.config import Job
from igspark.warehouse.days import Days
from igspark.warehouse.history import History


@dataclass(frozen=True)
class Window:
    result: Result
    days: list[date]  # that have rows
    counted: int  # of them, those read from the input in this run
    feed: str
    options: Options
    before: Ledger | None = None
    newest: Ledger | None = None

    @property
    def rows(self) -> int:
        return self.result.survey.totals.rows()

    def score(self, part: Ledger) -> pd.DataFrame:
        return _score(part, self.options, needs_two_classes=False).rows


def no_rows(day: date) -> IgsparkError:
    return IgsparkError(
        f"The input has no rows for {day}. "
        "Check that the day has arrived, and the date_column, lag_days and where."
    )


def study_of(job: Job, df: DataFrame) -> Study:
    """Columns come and go, so those that options name need not be there on every day."""
    names, options = columns_of(df)[1], job.options
    lists = {key: getattr(options, key) for key in ("features", "exclude", *KINDS)}
    present = {
        key: [own for own in patterns if names.match([own], "", required=False)]
        for key, patterns in lists.items()
    }
    for key, patterns in lists.items():
        for absent in (own for own in patterns if own not in present[key]):
            log.warning(
                f"score.{key} names {absent!r}, which the input lacks. "
                f"{suggestion(absent, names.names)}"
            )
    present["exclude"] += [job.input.date_column] * bool(job.input.date_column)
    return Study(
        df, options.changed(present | {"features": present["features"] or options.features})
    )


def score_window(
    job: Job, days: Days, day: date, rows: DataFrame, history: History | None
) -> Window:
    study = study_of(job, rows)
    survey = study.survey(needs_two_classes=False, returns_counts=history is not None)
    if not survey.totals.cells:
        raise no_rows(day)
    if history is None or job.history is None:
        check_totals(survey.totals, study.subject, study.request, needs_two_classes=True)
        return Window(study.result(survey), [day], 1, study.source.feed, job.options)
    if not survey.totals.classes:
        raise IgsparkError(
            f"No row of {day} has a label yet. If labels take time to settle, set lag_days."
        )

    newest = Ledger.of(study, survey)
    earlier: dict[date, Ledger] = {}
    counted, skipped, notices = 1, [], study.notices
    for own in (day - timedelta(back) for back in range(job.history.window_days - 1, 0, -1)):
        counts = history.read(own)
        if counts is None and (counts := _count(job, days.rows_of(own))):
            history.write(own, counts)
            counted += 1
        if counts is None:
            skipped.append(own.isoformat())
            continue
        if retyped := counts.subject.retyped(newest.subject):
            study.notify(
                f"The type of {listing(retyped)} has changed, so days with the old type are left "
                "out of its scores."
            )
        earlier[own] = counts.without(retyped)
    if skipped:
        study.notify(
            f"Skipped {len(skipped)} of the window's days, which have no rows: "
            f"{', '.join(skipped)}."
        )

    before = reduce(operator.add, earlier.values()) if earlier else None
    scores = _score(newest + before if before else newest, job.options, needs_two_classes=True)
    scores = replace(scores, notices=list(dict.fromkeys([*notices, *scores.notices])))
    history.write(day, newest.without_identifiers())
    return Window(scores, [*earlier, day], counted, study.source.feed, job.options, before, newest)


def _count(job: Job, rows: DataFrame | None) -> Ledger | None:
    if rows is None:
        return None
    study = study_of(job, rows)
    survey = study.survey(needs_two_classes=False, returns_counts=True)
    return (
        Ledger.of(study, survey, keep_identifiers=False).without_identifiers()
        if survey.totals.classes
        else None
    )


def _score(counts: Ledger, options: Options, needs_two_classes: bool) -> Result:
    names = counts.subject.names
    kinds = {
        kind: [own for own in getattr(options, kind) if names.match([own], "", required=False)]
        for kind in KINDS
    }
    return counts.result(
        options.changed({"features": (), "exclude": (), **kinds}), needs_two_classes
    )
