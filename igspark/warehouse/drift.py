"""On the executors: how each feature's table on the newest day differs from the other days'."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from igspark.counting.partial import BINS, PartialCounts, class_of
from igspark.measures.arrays import Array, members, ranks_within, ratio, records, stable_order
from igspark.measures.binning import quantile_of
from igspark.measures.impurity import xlog2x
from igspark.scoring.kinds import FEW_VALUES

DECILES, COMMONEST, CLASSES = 10, 20, 4
DEVIATIONS = 5
DENSE_TABLES = 500


def shift_type(days: int) -> np.dtype[Any]:
    """Day 0 is the newest. A figure for each day compares that day with the newest."""
    by_day = ((name, "f4", (days,)) for name in ("divergence", "by_chance", "agreement"))
    return np.dtype(
        [
            *(("segment", "i8"), ("feature", "i4"), ("form", "i1")),
            ("drift", "f8"),  # from all the earlier days together
            *by_day,
            ("variation", "f8"),  # of its effect from day to day, ÷ what new rows would give
        ]
    )


def shifts_of(counts: PartialCounts, days: int, commonest: Sequence[Any]) -> Array:
    """From merged counts whose classes are OnDays. The earlier days set the groups of values."""
    counts = counts.where(counts.levels["form"] <= BINS)
    (size, table, _, cells), heads = counts.tables()
    keys = {name: heads[name] for name in ("feature", "form")}
    shifts = records(shift_type(days), size, segment=counts.segments[heads["segment"]], **keys)
    place = {name: number for number, name in enumerate(commonest[: CLASSES - 1])}
    label = np.array([place.get(class_of(own), len(place)) for own in counts.classes], int)
    day = np.array([own.day for own in counts.classes], int)[cells["label"]]
    group = _groups(
        counts, table, np.bincount(cells["level"], cells["rows"] * (day > 0), len(table))
    )
    shape = (days, int(label.max(initial=0)) + 1, int(group.max(initial=0)) + 1)
    within = np.ravel_multi_index((day, label[cells["label"]], group[cells["level"]]), shape)
    chunk, own = np.divmod(table[cells["level"]], DENSE_TABLES)
    for number, at in members(chunk):
        part = shifts[number * DENSE_TABLES : (number + 1) * DENSE_TABLES]
        key = own[at] * np.prod(shape) + within[at]
        dense = np.bincount(key, cells["rows"][at], len(part) * np.prod(shape))
        _compare(part, dense.reshape(-1, *shape))
    return shifts


def _groups(counts: PartialCounts, table: Array, earlier: Array) -> Array:
    """0 for missing; then a number's deciles, or the commonest values and the rest."""
    group, known = np.zeros(len(table), int), counts.known
    has_many = (np.bincount(table, known) > FEW_VALUES)[table] & (counts.levels["form"] == BINS)
    at = np.flatnonzero(known & has_many)
    group[at] = 1 + quantile_of(table[at], earlier[at], DECILES, by_middle=True)
    at = np.flatnonzero(known & ~has_many)
    at = at[np.argsort(-earlier[at], kind="stable")]
    at = at[stable_order(table[at])]
    group[at] = 1 + np.minimum(ranks_within(table[at]), COMMONEST)
    return group


def _compare(shifts: Array, dense: Array) -> None:
    """`dense` holds rows by table, day, class and group."""
    sizes = dense.sum(axis=2)
    rows = sizes.sum(axis=2)
    shifts["divergence"] = _divergence(sizes[:, :1], sizes)
    has_both = (rows[:, 0] > 0) & rows[:, 1:].any(axis=1)
    shifts["drift"] = np.where(has_both, _divergence(sizes[:, 0], sizes[:, 1:].sum(axis=1)), np.nan)
    # Between samples of one distribution, the divergence is a multiple of a chi-square variable.
    freedom = np.maximum(np.count_nonzero(sizes + sizes[:, :1], axis=2) - 1, 0)
    chi_square = freedom + DEVIATIONS * (np.sqrt(2 * freedom) + 2)
    shifts["by_chance"] = chi_square * ratio(rows + rows[:, :1], rows * rows[:, :1]) / np.log(256)

    # How far one day's rates foretell the other's, in standard errors: the lesser of both ways.
    rates = ratio(dense.sum(axis=3), rows[..., None])[..., None]
    excess = dense - rates * sizes[:, :, None]
    lift = ratio(excess, sizes[:, :, None] + 10)
    one, other = (
        ratio(
            (lift[:, a] * excess[:, b]).sum(axis=(2, 3)),
            np.sqrt((lift[:, a] ** 2 * (rates * sizes[:, :, None])[:, b]).sum(axis=(2, 3))),
        )
        for a, b in ((np.s_[:1], np.s_[:]), (np.s_[:], np.s_[:1]))
    )
    shifts["agreement"] = np.maximum(one, other)

    # The same customers on each day give tables more alike than new rows would.
    shares = ratio(sizes, rows[..., None])[:, :, None]
    variance = rates * (1 - rates) * sizes[:, :, None] * (1 - shares)
    scaled, is_used = (
        ratio(excess, np.sqrt(variance)),
        (variance[:, 1:] > 1) & (variance[:, :-1] > 1),
    )
    steps = (np.diff(scaled, axis=1) ** 2 * is_used).sum(axis=(1, 2, 3))
    used = is_used.sum(axis=(1, 2, 3))
    shifts["variation"] = np.where(used > 0, ratio(steps, 2 * used), np.nan)


def _divergence(one: Array, other: Array) -> Array:
    """Jensen–Shannon, in bits, between counts along the last axis."""
    p, q = (ratio(own, own.sum(axis=-1, keepdims=True)) for own in (one, other))
    return np.maximum(((xlog2x(p) + xlog2x(q)) / 2 - xlog2x((p + q) / 2)).sum(axis=-1), 0)
