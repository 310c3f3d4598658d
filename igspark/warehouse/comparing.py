"""The columns that compare a run with the past: changes, drift and alerts."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from igspark.warehouse.alerts import Row, raised
from igspark.warehouse.config import Alerts
from igspark.warehouse.drift import Key, shifts
from igspark.warehouse.window import Window

DATES = ("date", "timestamp", "timestamp_ntz")


def comparisons(
    window: Window, previous: pd.DataFrame | None, limits: Alerts | None
) -> Iterator[dict[str, Any]]:
    """For each result row in order. `previous` holds the rows of the latest earlier run."""
    result, segments = window.scores, window.scores.content.segment_columns
    now, last = list(_keyed(result.rows, segments)), dict(_keyed(previous, segments))
    shift_of, before, newest = {}, {} if window.newest else last, dict(now)
    if window.before and window.newest:
        shift_of = dict(shifts(window.before, window.newest, result))
        if limits:
            periods = window.before, window.newest
            before, newest = (dict(_keyed(window.score(own), segments)) for own in periods)

    dates = {name for name, kind in result.schema.features if kind.family in DATES}
    for key, row in now:
        is_new_every_day = "identifier" in row["flags"] or row["feature"] in dates
        shift, then = None if is_new_every_day else shift_of.get(key), last.get(key)
        yield {
            "gain_change": then and row["info_gain"] - then["info_gain"],
            "rank_change": then and row["rank"] - then["rank"],
            "drift": shift and shift.drift,
            "alerts": list(
                raised(limits, shift, before.get(key), newest.get(key)) if limits else ()
            ),
        }


def _keyed(rows: pd.DataFrame | None, segment_columns: list[str]) -> Iterator[tuple[Key, Row]]:
    """Result rows with their keys; none if they come from a run with other segments."""
    if rows is not None and set(segment_columns) <= set(rows):
        for row in rows.to_dict("records"):
            segment = (None if pd.isna(row[name]) else row[name] for name in segment_columns)
            yield (row["feature"].lower(), *segment), row
