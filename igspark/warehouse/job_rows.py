"""The columns that a job adds to its ranking."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from igspark.measures.arrays import Array, ratio
from igspark.report.events import Event
from igspark.scoring.ranking import JOB_TYPES
from igspark.warehouse.facts import DayFacts, places, segments_in, table_keys


def day_columns(
    keys: pa.Array, segments: Sequence[str], today: DayFacts, positive: str
) -> dict[str, Any]:
    """The newest day's own figures, for result rows with these keys and segments."""
    place = places(keys, today.tables["key"].combine_chunks())
    by_class = [today.classes.get(key, {}) for key in segments]
    rows = np.array([sum(own.values()) for own in by_class])
    rate = ratio(np.array([own.get(positive, 0) for own in by_class]), rows)
    return {
        "day_gain": np.append(today.tables["gain"], np.nan)[place],
        "day_rows": rows,
        "day_unlabelled_rows": [today.unlabelled.get(key, 0) for key in segments],
        "day_label_rate": np.where(rows > 0, rate, np.nan),
        "positive": [positive] * len(keys),
    }


def changes(
    table: pa.Table, keys: pa.Array, previous: pa.Table, columns: Sequence[str], exact: bool
) -> dict[str, Array]:
    """Since the latest earlier run, if that had the same segments."""
    if (segments := segments_in(previous, columns)) is None:
        return {}
    place = places(keys, table_keys(previous["feature"].to_pylist(), segments, exact))
    return {
        change: table[name].to_numpy() - np.append(previous[name], np.nan)[place]
        for change, name in (("gain_change", "info_gain"), ("rank_change", "rank"))
    }


def alert_columns(
    features: Sequence[str],
    segments: Sequence[str],
    events: Sequence[Event],
    segment_name: Callable[[str], str | None],
) -> dict[str, Any]:
    """A row lists each alert that bears on it. An event is on just one row, the first of those."""
    subjects = [
        [(feature.lower(), segment), (None, segment), (feature.lower(), None), (None, None)]
        for feature, segment in zip(features, map(segment_name, segments), strict=True)
    ]
    first = {subject: row for row, own in reversed([*enumerate(subjects)]) for subject in own}
    raised, listed = dict[Any, list[str]](), [list[Any]() for _ in features]
    for own in events:
        subject = own.feature and own.feature.lower(), own.segment
        listed[first.get(subject, 0)].append(own._asdict())
        if own.is_alert:
            raised.setdefault(subject if subject in first else (None, None), []).append(own.alert)
    alerts = [[*dict.fromkeys(a for key in own for a in raised.get(key, ()))] for own in subjects]
    return {"alerts": alerts, "events": listed}


def events_in(results: pa.Table) -> list[Event]:
    lists = results["events"].to_pylist() if "events" in results.column_names else ()
    return [
        Event(**own | {"first_seen": date.fromisoformat(str(own["first_seen"]))})
        for events in lists
        for own in events or ()
    ]


def with_columns(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """With all of a job's columns, of which those that are not given are null."""
    for name, kind in JOB_TYPES.items():
        values = pa.array(columns.get(name, [None] * len(table)), kind, from_pandas=True)
        table = table.append_column(name, values)
    return table
