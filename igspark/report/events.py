"""A job's alerts, in plain words."""

import math
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any, NamedTuple

from igspark.text import clipped, percent

NEW, ONGOING, ENDED, ACCEPTED = STATES = "new", "ongoing", "ended", "accepted"
HEADINGS = {NEW: "New", ONGOING: "Goes on", ENDED: "Ended", ACCEPTED: "Now normal"}
CHANGES = {  # causes come before their likely effects
    "rows": "The number of rows went from {before:,.0f} to {after:,.0f}",
    "segment_gone": "There are no rows, where there were {before:,.0f} a day",
    "unlabelled": "The share of rows with no {label} went from {shares[0]} to {shares[1]}",
    "label_rate": "The share of {label} = “{about}” went from {shares[0]} to {shares[1]}",
    "column_gone": "The column {feature} has gone",
    "all_missing": "{feature} has no values, where {shares[0]} were missing before",
    "gain_jump": "{feature} suddenly explains {label}, and may be a leak: {gains}",
    "reversed": "{feature} now points the opposite way",
    "gain_drop": "{feature} tells much less about {label}: {gains}",
    "drift": "The values of {feature} have shifted, by a drift of {after:.2f}",
}
SUBJECTS = {
    "rows": "The number of rows",
    "segment_gone": "The segment",
    "unlabelled": "The share of rows with no {label}",
    "label_rate": "The share of {label} = “{about}”",
}
TOLD = 3  # of the events that are alike


class Event(NamedTuple):
    alert: str
    state: str
    feature: str | None
    segment: str | None  # None for the whole table
    before: float
    after: float
    first_seen: date
    message: str = ""

    @property
    def is_alert(self) -> bool:
        return self.state in (NEW, ONGOING)

    @property
    def name(self) -> str:
        return self.alert if self.feature is None else f"{self.alert}:{self.feature}"


def described(event: Event, label: str, about: Any) -> str:
    words = event._asdict() | {
        "label": clipped(label),
        "about": clipped(about),
        "feature": f"“{clipped(event.feature)}”",
        "shares": [percent(own) for own in (event.before, event.after) if 0 <= own <= 1],
        "gains": f"its gain went from {event.before:.3f} to {event.after:.3f} bits",
    }
    subject = SUBJECTS.get(event.alert, "{feature}").format(**words)
    if math.isnan(event.after):
        text = f"{subject} can't be checked for {event.alert} on this day"
    elif event.state == ENDED:
        text = f"{subject} is back to normal, after the {event.alert} alert of {event.first_seen}"
    elif event.state == ACCEPTED and event.before == event.after:
        text = f"{subject} has not gone back, and the days before the change have left the window"
    else:
        text = CHANGES[event.alert].format(**words)
    text = f"Where {event.segment}: {text[0].lower()}{text[1:]}" if event.segment else text
    return f"{text}." + " From now on that is taken as normal." * (event.state == ACCEPTED)


def in_brief(events: Iterable[Event]) -> Iterator[tuple[Event, str]]:
    """The events worth telling, most urgent first, each with a word on others like it."""
    groups: dict[tuple[Any, ...], list[Event]] = {}
    for own in events:
        order = STATES.index(own.state), -own.first_seen.toordinal(), [*CHANGES].index(own.alert)
        groups.setdefault(order, []).append(own)
    for _, group in sorted(groups.items()):
        everywhere = {own.feature for own in group if own.segment is None}
        group = [own for own in group if own.segment is None or own.feature not in everywhere]
        group.sort(key=lambda own: (own.segment is not None, -abs(own.after - own.before)))
        shown, rest = (group, []) if len(group) <= TOLD + 1 else (group[:TOLD], group[TOLD:])
        names = list(dict.fromkeys(clipped(own.feature or own.segment) for own in rest))
        listed = ", ".join(names[:8] + ["…"] * (len(names) > 8))
        more = f" There are {len(rest):,} more like it: {listed}."
        yield from ((own, more * (bool(rest) and own is shown[-1])) for own in shown)
