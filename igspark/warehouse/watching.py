"""A run beside the days before it: its result rows, with their changes and alerts."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from igspark.counting.columns import columns_of
from igspark.errors import listing, notify
from igspark.report.events import Event
from igspark.scoring.ranking import to_arrow
from igspark.text import segment_name
from igspark.warehouse.alerts import checks
from igspark.warehouse.config import Job
from igspark.warehouse.events import Past, events_of
from igspark.warehouse.facts import facts_in, places, segment_keys, table_keys
from igspark.warehouse.job_rows import alert_columns, changes, day_columns, events_in, with_columns
from igspark.warehouse.scored import Scored
from igspark.warehouse.series import Series


class Watched(NamedTuple):
    rows: pa.Table
    series: Series
    events: list[Event]
    past: dict[date, list[Event]]  # by the day that each earlier run read
    segment_name: Callable[[str], str | None]


def watch(
    job: Job,
    run_date: date,
    scored: Scored,
    picks: Mapping[int, int],
    earlier: Sequence[pa.Table],
    df: DataFrame,
) -> Watched:
    scores, schema, today = scored.scores, scored.scores.schema, scored.facts[0]
    table, exact = to_arrow(scores.rows, schema.segments), schema.case_sensitive
    of_number, columns = segment_keys(scores.tables), scores.content.segment_columns
    segments = [of_number[key] for key in scores.tables["segment"][scores.rows.index].tolist()]
    keys = table_keys(features := list(scores.rows["feature"]), segments, exact)
    added: dict[str, Any] = {"job": [job.name] * len(table), "run_date": [run_date] * len(table)}
    added["pick_order"] = [picks.get(number) for number in scores.rows.index]
    added |= day_columns(keys, segments, today, scored.positive)
    added |= changes(table, keys, earlier[-1], columns, exact) if earlier else {}

    runs = {own["run_date"][0].as_py() - timedelta(job.input.lag_days): own for own in earlier}
    dates = {name.lower() for name, kind in schema.features if kind.is_moment}
    facts, shifts = scored.facts, None
    if not scored.window:  # then the results are all that is known of other days
        known = [(today.day, with_columns(table, added)), *reversed(runs.items())]
        found = (facts_in(own, day, columns, scored.positive, exact) for day, own in known)
        facts = [own for own in found if own]
    series = Series(facts, scored.positive)
    if scored.window:
        shifts = scored.window.shifts[places(series.keys, scored.window.keys)]
        drift = scored.window.shifts["drift"][scores.rows.index]
        added["drift"] = np.where([name.lower() in dates for name in features], np.nan, drift)

    @cache
    def named(key: str) -> str | None:
        return segment_name(dict(zip(columns, json.loads(key), strict=True))) if key else None

    past, events = {day: events_in(own) for day, own in runs.items()}, []
    if job.alerts:
        present = {name.lower() for name in columns_of(df)[1].names}
        made = checks(series, job.alerts, shifts, present, dates)
        events = list(events_of(made, series.days, Past(past), schema.label_name, named))
    notify(scores.notices, *_arrivals(series, named))
    added |= alert_columns(features, segments, events, named)
    return Watched(with_columns(table, added), series, events, past, named)


def _arrivals(series: Series, named: Callable[[str], str | None]) -> Iterator[str]:
    if len(series.days) == 1:
        return
    if columns := [name for name, has in series.presence().items() if not has[1:].any()]:
        yield f"New columns: {listing(columns)}."
    is_new = (series.labelled[:, 0] > 0) & (series.labelled[:, 1:] == 0).all(axis=1)
    if is_new.any():
        names = [named(series.segments[place]) for place in np.flatnonzero(is_new)]
        yield f"New segments: {listing(names)}."
