"""A job's report: its alerts, each day's own figures, and then the window's ranking."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from igspark.measures.arrays import Array, ratio
from igspark.report.content import Ranking
from igspark.report.events import HEADINGS, NEW, Event, in_brief
from igspark.report.page import ranking_page
from igspark.text import percent

PLOTS, GRID_SEGMENTS, GRID_FEATURES, EARLIER_EVENTS = 12, 30, 6, 30
WIDTH, HEIGHT = 240, 64


class Timeline(NamedTuple):
    """Arrays are segments × days, newest first. The segment None is the whole table."""

    days: Sequence[date]
    segments: Sequence[str | None]
    labelled: Array
    unlabelled: Array
    positives: Array
    positive: str
    gains: Mapping[tuple[str, str | None], Array]  # by feature and segment


def job_page(
    name: str,
    run_date: date,
    ranking: Ranking,
    timeline: Timeline,
    events: Sequence[Event],
    past: Mapping[date, Sequence[Event]],
) -> str:
    days, rows = timeline.days, timeline.labelled + timeline.unlabelled
    rates = np.where(timeline.labelled > 0, ratio(timeline.positives, timeline.labelled), np.nan)
    gains, broken = _overall_gains(timeline), dict[Any, set[date]]()
    for day, own in {**past, days[0]: events}.items():
        for event in (event for event in own if event.is_alert):
            broken.setdefault((event.feature or event.alert, event.segment), set()).add(day)

    def plot(
        title: str, values: Array, words: Callable[[float], str], *keys: Any
    ) -> dict[str, Any]:
        return _plot(title, days, values, words, set().union(*(broken.get(k, ()) for k in keys)))

    whole, shares = "{:,.0f}".format, ratio(timeline.unlabelled, rows)[0]
    totals = [
        plot("Rows", rows[0], whole, ("rows", None)),
        plot(f"Share of “{timeline.positive}”", rates[0], percent, ("label_rate", None)),
        *[plot("Share with no label", shares, percent, ("unlabelled", None))] * bool(shares.any()),
    ]
    best = sorted(gains, key=lambda name: -np.nansum(gains[name]))
    troubled = {key for key, segment in broken if segment is None}
    plotted = sorted(best, key=lambda name: name not in {*best[:3], *troubled})[:PLOTS]
    largest = 1 + np.argsort(-np.nansum(rows[1:], axis=1), kind="stable")
    alerted = {own.segment for own in events if own.is_alert}
    grid = [
        {
            "name": (segment := timeline.segments[at]),
            "rows": plot("", rows[at], whole, ("rows", segment), ("segment_gone", segment)),
            "rate": plot("", rates[at], percent, ("label_rate", segment)),
            "gains": [
                _mean(timeline.gains.get((n, segment)), rows[at]) for n in best[:GRID_FEATURES]
            ],
        }
        for at in [0, *sorted(largest, key=lambda at: timeline.segments[at] not in alerted)]
    ]
    grid[0]["gains"] = [_mean(gains[name], rows[0]) for name in best[:GRID_FEATURES]]
    earlier = [own for day in past for own in past[day] if own.state == NEW]
    current = {(own.alert, own.first_seen) for own in events}
    return ranking_page(
        ranking,
        "job.html",
        job=name,
        run_date=run_date,
        days=days,
        events=list(in_brief(events)),
        earlier=list(
            in_brief(own for own in earlier if (own.alert, own.first_seen) not in current)
        )[:EARLIER_EVENTS],
        headings=HEADINGS,
        totals=totals,
        plots=[plot(name, gains[name], "{:.3f}".format, (name, None)) for name in plotted],
        grid=grid[: GRID_SEGMENTS + 1] if len(grid) > 1 else [],
        grid_features=best[:GRID_FEATURES],
        size=(WIDTH, HEIGHT),
    )


def _overall_gains(timeline: Timeline) -> dict[str, Array]:
    """Each feature's gain on the whole table, or where that is not known, its segments' mean."""
    place, parts = {name: at for at, name in enumerate(timeline.segments)}, dict[str, list[Any]]()
    for (name, segment), own in timeline.gains.items():
        rows = np.nan_to_num(timeline.labelled[place[segment]], nan=1) * ~np.isnan(own)
        parts.setdefault(name, []).append([np.nan_to_num(own) * rows, rows])
    sums = {name: np.sum(own, axis=0) for name, own in parts.items()}
    means = {
        name: np.where(rows > 0, ratio(bits, rows), np.nan) for name, (bits, rows) in sums.items()
    }
    gains = {name: timeline.gains.get((name, None), own) for name, own in means.items()}
    return {name: own for name, own in gains.items() if not np.isnan(own).all()}


def _mean(gains: Array | None, rows: Array) -> float | None:
    is_known = False if gains is None else ~np.isnan(gains + rows)
    if gains is None or not np.any(is_known):
        return None
    return float(np.average(gains[is_known], weights=rows[is_known]))


def _plot(
    title: str,
    days: Sequence[date],
    values: Array,
    words: Callable[[float], str],
    broken: set[date],
) -> dict[str, Any]:
    """A bar for each calendar day, from 0 up. A day with no value is a gap."""
    span, top = (days[0] - days[-1]).days + 1, float(np.nanmax([*values, 0])) or 1
    step = WIDTH / max(span, 7)
    bars = [
        {
            "x": WIDTH - step * (1 + (days[0] - day).days),
            "height": 0 if math.isnan(value) else max(HEIGHT * value / top, 1),
            "is_broken": day in broken,
            "words": f"{day}: {'none' if math.isnan(value) else words(value)}",
        }
        for day, value in zip(days, values.tolist(), strict=True)
    ]
    now = "none" if math.isnan(values[0]) else words(values[0])
    return {
        "title": title,
        "bars": bars,
        "step": step,
        "top": words(np.nanmax([*values, 0])),
        "now": now,
    }
