"""What counts as a change between the newest day and another.

Each needs a change that matters and is too large for chance, or small segments would raise daily.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from igspark.measures.arrays import Array, ratio
from igspark.warehouse.config import Alerts
from igspark.warehouse.facts import ALL, MEASURES
from igspark.warehouse.series import Series

DEVIATIONS, UNLIKELY = 5, 1e-6
WATCHED_GAIN, SURE_BITS = 0.01, 30
ODDS_RATIO, UNLABELLED_SHARE = 1.4, 0.1
MOST_ROWS, FEWEST_ROWS, FEWEST_ON_ANOTHER_WEEKDAY = 1.75, 0.5, 0.2


class Check(NamedTuple):
    """One alert, for each of some subjects. The arrays are subjects × days."""

    alert: str
    features: Sequence[str | None]
    segments: Sequence[str]
    values: Array  # NaN for a day that can't be compared
    changed: Array
    about: Sequence[str] = ()  # the class whose rate the values are
    newest: Array | None = None  # the newest day's value beside each day, if not `values[:, 0]`


def checks(
    series: Series,
    limits: Alerts,
    shifts: Array | None,
    columns: Collection[str],
    dates: Collection[str],
) -> Iterator[Check]:
    """`columns` are the input's and `dates` the features that drift every day, in lower case."""
    yield from _of_totals(series)
    present = series.presence()
    had = np.array([*present.values()])
    is_gone = np.array([name.lower() not in columns for name in present])[:, None]
    values = np.where(had, 1.0, np.nan)
    values[:, 0] = had[:, 0]
    yield Check("column_gone", [*present], [ALL] * len(had), values, had & is_gone)

    is_new = ~had[:, 1:] & had[:, :1]
    number = {name.lower(): place for place, name in enumerate(present)}
    lacked = np.pad(is_new, [(0, 0), (1, 0)])[[number[name.lower()] for name in series.feature]]
    for alert, values, changed, newest in _of_features(series, limits, shifts, lacked):
        if alert == "drift":
            changed[[name.lower() in dates for name in series.feature]] = False
        yield Check(alert, series.feature, series.segment, values, changed, newest=newest)


def _of_totals(series: Series) -> Iterator[Check]:
    rows, subjects = (
        series.labelled + series.unlabelled,
        ([None] * len(series.segments), series.segments),
    )
    today, is_there = rows[:, :1], np.where(rows > 0, 1, np.nan)

    is_same_weekday = (series.days[0] - series.days).astype(int) % 7 == 0
    fewest = np.where(is_same_weekday, FEWEST_ROWS, FEWEST_ON_ANOTHER_WEEKDAY)
    # With under three days to go by, they may all have been a weekend.
    most = MOST_ROWS if len(series.days) > 3 else 1 / FEWEST_ON_ANOTHER_WEEKDAY
    is_far = (today > most * rows) | (today < fewest * rows)
    is_sure = np.abs(today - rows) > DEVIATIONS * np.sqrt(today + rows)
    yield Check("rows", *subjects, rows * is_there, is_far & is_sure & (today > 0))
    expected = ratio(rows, rows[:1]) * np.minimum(rows[:1, :1], rows[:1])
    values = np.where(series.days == series.days[0], rows, rows * is_there)
    yield Check("segment_gone", *subjects, values, (today == 0) & (np.exp(-expected) < UNLIKELY))

    share = ratio(series.unlabelled, rows) * is_there
    is_far = np.abs(share - share[:, :1]) > UNLABELLED_SHARE
    yield Check("unlabelled", *subjects, share, is_far & _differ(series.unlabelled, rows))

    labelled = series.labelled[..., None]
    rates = ratio(series.by_class, labelled) * np.where(labelled > 0, 1, np.nan)
    odds = np.log((series.by_class + 0.5) / (labelled - series.by_class + 0.5))
    moved = (np.abs(odds - odds[:, :1]) > np.log(ODDS_RATIO)) & _differ(series.by_class, labelled)
    told = moved.sum(axis=1).argmax(axis=1)  # the positive class, unless another moved more surely
    values = rates[np.arange(len(told)), :, told]
    yield Check(
        "label_rate", *subjects, values, moved.any(axis=2), [series.classes[c] for c in told]
    )


def _of_features(
    series: Series, limits: Alerts, shifts: Array | None, lacked: Array
) -> Iterator[tuple[str, Array, Array, Array | None]]:
    rows, missing, levels, gain, entropy, trend = (series.measures[name] for name in MEASURES)
    size, has = rows[:, :1], gain[:, :1]
    gain = np.where(entropy > 0, gain, np.nan)
    both = gain + 0 * gain[:, :1]
    if shifts is not None and limits.max_drift is not None:
        divergence, by_chance = (
            shifts[name][:, : rows.shape[1]] for name in ("divergence", "by_chance")
        )
        divergence = divergence + 0 * (rows + has)
        changed = divergence > np.maximum(limits.max_drift, by_chance)
        yield "drift", 0 * divergence, changed, divergence

    # 2·ln 2·rows·gain follows a noncentral chi-square law, whose root has about unit deviation.
    greater, fewer = np.maximum(both, has), np.minimum(rows, size)
    variance = (
        (1 / rows + 1 / size) / np.log(4) * (1 + ratio(np.minimum(levels, 256), fewer * greater))
    )
    step = (np.sqrt(has) - np.sqrt(both)) / np.sqrt(variance)
    # A table of many values learns less from a smaller day.
    is_fair = (fewer > 0.8 * np.maximum(rows, size)) | (fewer * greater > 2 * levels)
    is_sure = is_fair & (np.abs(step) > DEVIATIONS - 1) & (greater >= WATCHED_GAIN)
    yield "gain_drop", both, is_sure & (has < (1 - limits.max_gain_drop) * both), None
    share = ratio(gain, entropy)
    now = share[:, :1]
    jumped = is_sure & (step > 0) & (now > np.minimum(3 * share + 0.05, share + 0.3))
    arrived = lacked & (now >= 0.5) & (has * size > SURE_BITS)
    yield "gain_jump", np.where(lacked, 0, both), jumped | arrived, None

    is_reversed = (trend * trend[:, :1] < 0) & (np.minimum(both * rows, has * size) > SURE_BITS / 2)
    if shifts is not None:
        is_reversed = shifts["agreement"][:, : rows.shape[1]] < 1 - DEVIATIONS
    yield "reversed", both, is_reversed & (both >= 0), -has + 0 * both

    is_unlikely = ((missing + 1) / (rows + 2)) ** fewer < UNLIKELY
    yield "all_missing", missing / rows + 0 * size, (missing == rows)[:, :1] & is_unlikely, None


def _differ(part: Array, whole: Array) -> Array:
    """Whether each day's share differs from the newest's by more than chance: a G-test."""
    overall = ratio(part + part[:, :1], whole + whole[:, :1])
    g = sum(
        2 * own * np.log(np.maximum(ratio(own, size * expected), 1e-300))
        for n, size in ((part, whole), (part[:, :1], whole[:, :1]))
        for own, expected in ((n, overall), (size - n, 1 - overall))
    )
    return np.asarray(g) > DEVIATIONS**2
