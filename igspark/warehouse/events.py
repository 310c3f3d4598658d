"""Alerts as events, which begin, go on, and then end or are announced as the new normal.

The newest day is compared with the days on which nothing was wrong, so a break does not wear off
by lasting. It is also compared with the days since a break began, so that none hides the next.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from igspark.measures.arrays import Array
from igspark.report.events import ACCEPTED, CHANGES, ENDED, NEW, ONGOING, Event, described
from igspark.warehouse.alerts import Check

LONGEST_DAYS = 14  # after which a change is the new normal
Key = tuple[str, str, str]


class Past:
    """The events of earlier runs, by the day that each run read."""

    def __init__(self, runs: Mapping[date, Sequence[Event]]) -> None:
        self.days, self.by_key = np.array([*runs], "datetime64[D]"), dict[Key, list[Any]]()
        for day in sorted(runs):
            for own in runs[day]:
                self.by_key.setdefault(_key(own.alert, own.feature, own.segment), []).append(
                    (day, own)
                )
        self.open = {
            _key(own.alert, own.feature, own.segment): own
            for own in (runs[max(runs)] if runs else ())
            if own.is_alert
        }

    def breaks(self, key: Key, days: Array) -> tuple[Array, Array]:
        """For each day, when its break began if it was in one; and whether it still counts."""
        began, counts = np.full(len(days), "NaT", days.dtype), np.ones(len(days), bool)
        for day, own in self.by_key.get(key, ()):
            since = days >= np.datetime64(own.first_seen)
            if own.is_alert:
                began[since & (days <= np.datetime64(day))] = own.first_seen
            elif own.state == ACCEPTED and own.first_seen < day:
                began[:], counts = "NaT", since
        return began, counts


def events_of(
    checks: Iterable[Check],
    days: Array,
    past: Past,
    label: str,
    segment_name: Callable[[str], str | None],
) -> Iterator[Event]:
    unchecked = dict(past.open)
    for check in checks:
        is_watched = any(key[0] == check.alert for key in past.open)
        for at in np.flatnonzero(check.changed.any(axis=1) | is_watched).tolist():
            feature, segment = check.features[at], segment_name(check.segments[at])
            key, values = _key(check.alert, feature, segment), check.values[at]
            unchecked.pop(key, None)
            if not (found := _followed(check.changed[at], values, days, key, past)):
                continue
            state, first_seen, compared = found
            after = values[0] if check.newest is None else np.median(check.newest[at, compared])
            figures = float(np.median(values[compared])), float(after)
            event = Event(check.alert, state, feature, segment, *figures, first_seen)
            yield event._replace(message=described(event, label, check.about and check.about[at]))
    for last in unchecked.values():  # its column or segment is no longer scored
        event = last._replace(state=ENDED, after=math.nan)
        yield event._replace(message=described(event, label, ""))


def _followed(
    changed: Array, values: Array, days: Array, key: Key, past: Past
) -> tuple[str, date, Array] | None:
    """The event's state, when it was first seen, and the days that give its value before."""
    last, today = past.open.get(key), days[0].item()
    if not (last or changed.any()):
        return None
    began, counts = past.breaks(key, days)
    usable = counts & ~np.isnan(values) & (days < days[0])
    is_earlier = days < np.datetime64(last.first_seen if last else today)
    normal, recent = usable & is_earlier & np.isnat(began), usable & ~is_earlier
    # What a feature showed while it, or the label, was broken in another way is no standard.
    related = [(alert, *key[1:]) for alert in CHANGES if key[1]] + [("label_rate", "", key[2])]
    calm = normal & np.all([np.isnat(past.breaks(own, days)[0]) for own in related], axis=0)
    normal = calm if key[1] and calm.any() else normal
    weekly = (days[0] - days).astype(int) % 7 == 0

    def unlike(some: Array) -> Array | None:
        """Those of these days to go by, if the newest is not like them."""
        own = some & weekly if (some & weekly).any() else some
        if key[0] == "rows":  # which vary so much that being like any one day will do
            return own if own.any() and changed[own].all() else None
        is_unlike = some.any() and min(changed[own].mean(), changed[some].mean()) > 0.5
        return some & changed if is_unlike else None

    broken = unlike(normal)
    if last:
        if np.isnan(values[0]):  # as when the segment has gone too
            return (ONGOING, last.first_seen, normal) if normal.any() else None
        if normal.any() and broken is None:
            # A change near its limit would otherwise end and begin again from day to day.
            way_back = abs(values[0] - np.median(values[normal]))
            if key[0] == "rows" or way_back <= 0.6 * abs(last.after - last.before):
                return ENDED, last.first_seen, normal
            broken = normal
        if (again := unlike(recent)) is not None:
            return NEW, today, again
        if broken is None or (today - last.first_seen).days >= LONGEST_DAYS:
            return ACCEPTED, last.first_seen, days == days[0] if broken is None else broken
        return ONGOING, last.first_seen, broken
    if broken is None:
        return None
    if len(set(began[usable & weekly & ~changed & ~np.isnat(began)].tolist())) >= 2:
        return ACCEPTED, today, broken  # it has happened on this weekday twice before
    # It may have begun on days that no run looked at.
    unseen = usable & ~changed & ~np.isin(days, past.days) & (key[0] != "rows")
    return NEW, days[int(np.cumprod(unseen[1:]).sum())].item(), broken


def _key(alert: str, feature: str | None, segment: str | None) -> Key:
    return alert, (feature or "").lower(), segment or ""
