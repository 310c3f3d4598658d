"""The days of a window: from history where it is up to date, and otherwise counted again."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

from igspark.errors import IgsparkError
from igspark.scoring.counts import Counts
from igspark.scoring.dataset import choose
from igspark.warehouse.config import Job
from igspark.warehouse.day import CountedDay, among, count_day
from igspark.warehouse.day_scores import DayScores, MeanOfDays
from igspark.warehouse.days import Days
from igspark.warehouse.facts import DayFacts
from igspark.warehouse.history import Damaged, History, StoredDay
from igspark.warehouse.retyping import other_type
from igspark.warehouse.window import WATCHED_DAYS


@dataclass
class Gathered:
    """Newest first."""

    counts: dict[date, Counts] = field(default_factory=dict)
    facts: list[DayFacts] = field(default_factory=list)
    mean: MeanOfDays = field(default_factory=MeanOfDays)
    counted: int = 1
    unlike: dict[date, str] = field(default_factory=dict)  # left out, and why

    def add(self, day: date, stored: StoredDay) -> None:
        newest = next(iter(self.counts.values()), None)
        if stored.counts and newest and (odd := other_type(stored.counts, newest)):
            self.unlike[day] = odd
        elif stored.counts and stored.scores:
            self.counts[day] = stored.counts
            self.facts = [*self.facts, stored.scores.facts][:WATCHED_DAYS]
            self.mean.add(stored.scores)


def to_store(day: date, counted: CountedDay) -> StoredDay:
    return StoredDay(counted.counts, DayScores.of(day, counted.tables) if counted.counts else None)


def gather_earlier(
    into: Gathered, job: Job, days: Days, history: History, states: Mapping[date, str | None]
) -> None:
    """Each day's state tells its rows from any others. It is None if there are none."""
    for day, state in states.items():
        into.add(day, _day(into, job, days, history, day, state))
    if len(into.unlike) > len(into.counts):
        day, why = next(iter(into.unlike.items()))
        raise IgsparkError(
            f"{next(iter(into.counts))} can't be added to {day} and most other days: {why}. "
            "Cast it to one type in the input."
        )
    for day in (day for day, state in states.items() if not state and day not in into.counts):
        if history.has(day) and not history.pointer(day):
            into.unlike[day] = "the rows have expired, and were counted under other options"


def _day(
    into: Gathered, job: Job, days: Days, history: History, day: date, state: str | None
) -> StoredDay:
    with suppress(Damaged):
        if state and history.is_current(pointer := history.pointer(day), state):
            return history.read(day, pointer)
    if state and (rows := days.rows_of(day)) is not None:
        fresh = to_store(day, counted := count_day(job, rows))
        into.counted += bool(fresh.counts)
        if len(counted.tables.totals.counts.cells) or not history.pointer(day):
            history.write(day, state, fresh)
            return fresh

    counts, scores = stored = history.read(day, history.pointer(day))
    if counts is None:
        return stored
    names = counts.header.schema.names
    options = among(job.options, names)
    chosen = choose(names, options) if options.features or not job.options.features else {}
    counts = counts.without([own for n, own in enumerate(names.names) if n not in chosen])
    if scores is not None:
        return StoredDay(counts, scores)
    options = among(options, counts.header.schema.names).changed({"features": ()})
    counts = replace(counts, header=replace(counts.header, options=options))
    tables = counts.tabulated(options, keeps_readings=True)
    return StoredDay(counts.storable(thins=True), DayScores.of(day, tables))
