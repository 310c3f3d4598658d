"""What all the features of a batch are counted against: each row's class, segment and weight."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from igspark.counting.request import COUNT, LABEL, MAX_CLASSES, WEIGHT, Request, Totals
from igspark.counting.tally import unify
from igspark.counting.values import ValueType
from igspark.measures.arrays import Array, pair, renumber


@dataclass(frozen=True)
class Context:
    label: Array
    classes: list[Any]
    segment: Array
    segments: list[Any]
    count: Array | None
    weight: Array | None  # already multiplied by the count

    def take(self, rows: Array) -> "Context":
        return replace(
            self,
            label=self.label[rows],
            segment=self.segment[rows],
            count=None if self.count is None else self.count[rows],
            weight=None if self.weight is None else self.weight[rows],
        )


@dataclass(frozen=True)
class ByColumns:
    """Segments named by a tuple of columns' values, or of their bins where cuts are given."""

    types: Mapping[int, ValueType]
    cuts: Array | None = None

    @property
    def inputs(self) -> list[int]:
        return list(self.types)

    def __call__(self, column: Callable[[int], pa.Array], rows: int) -> tuple[Array, list[Any]]:
        coded = [_distinct(column(number), kind, self.cuts) for number, kind in self.types.items()]
        codes, segments = coded[0][0], [(value,) for value in coded[0][1]]
        for more, values in coded[1:]:
            used, codes = renumber(codes.astype(np.int64) * len(values) + more)
            segments = [(*segments[key // len(values)], values[key % len(values)]) for key in used]
        return codes, segments


def bin_numbers(cuts: Array, keys: Array) -> Array:
    """The bin of each key, where a bin is (low, high]."""
    if len(cuts) > 32:
        return np.searchsorted(cuts, keys)
    numbers = np.zeros(len(keys), np.int8)
    for cut in cuts:
        numbers += keys > cut
    return numbers


def read_context(
    request: Request, column: Callable[[int], pa.Array], rows: int
) -> tuple[Context, Array | None, Totals]:
    """The context of the rows that count, their positions unless that is all, and the totals."""
    label, classes = _classes(request, column, rows)
    segment, segments = np.zeros(rows, np.int8), [()]
    if request.segmenter:
        segment, segments = request.segmenter(column, rows)
    counted = segment >= 0
    labelled = label != classes.index(None) if None in classes else np.True_

    totals, amounts = Totals(), {}
    for role, cause in ((COUNT, "count"), (WEIGHT, "weight")):
        if role in request.types:
            amount = column(role).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            sound = np.isfinite(amount) & (amount >= 0)
            if role == COUNT:
                sound &= amount == np.floor(amount)
            totals.faults[cause] = int((~sound & labelled).sum())
            amounts[role] = np.where(sound, amount, 1.0)
    count, each = amounts.get(COUNT), amounts.get(WEIGHT)
    weight = each if count is None or each is None else each * count
    if count is not None:
        counted &= count > 0

    context = Context(label, classes, segment, segments, count, weight)
    if counted.all():
        totals.cells = _totals(context)
    else:
        totals.cells = _totals(context.take(np.flatnonzero(counted)))
    counted &= labelled
    context = replace(context, classes=[name for name in classes if name is not None])
    kept = None if counted.all() else np.flatnonzero(counted)
    return context if kept is None else context.take(kept), kept, totals


def _classes(
    request: Request, column: Callable[[int], pa.Array], rows: int
) -> tuple[Array, list[Any]]:
    if LABEL not in request.types:
        return np.zeros(rows, np.int8), [0]
    codes, classes = _distinct(column(LABEL), request.types[LABEL], request.label_cuts)
    if request.folds_label_case:
        classes, folded, _ = unify([[name and name.lower() for name in classes]])
        codes = folded[codes]
    if len(classes) <= MAX_CLASSES:
        codes = codes.astype(np.int16)
    return codes, classes


def _distinct(values: pa.Array, kind: ValueType, cuts: Array | None) -> tuple[Array, list[Any]]:
    if cuts is None:
        return kind.distinct(values)
    keys, missing = kind.keys(values)
    return ValueType("integer").distinct(pa.array(bin_numbers(cuts, keys), mask=missing))


def _totals(context: Context) -> dict[tuple[Any, Any], Array]:
    if len(context.segments) == 1:
        joint, classes = context.label.astype(np.intp), len(context.classes)
        keys = np.arange(classes)
    else:
        keys, joint = renumber(pair(context.segment, context.label))
        classes = int(context.label.max(initial=0)) + 1
    rows = weight = squares = np.bincount(joint, context.count, len(keys))
    if context.weight is not None:
        each = context.weight if context.count is None else context.weight / context.count
        weight = np.bincount(joint, context.weight, len(keys))
        squares = np.bincount(joint, context.weight * each, len(keys))
    totals: dict[tuple[Any, Any], Array] = {}
    for key, amounts in zip(keys.tolist(), np.stack([rows, weight, squares], axis=1), strict=True):
        if amounts[0]:
            name = context.segments[key // classes], context.classes[key % classes]
            totals[name] = totals.get(name, 0.0) + amounts
    return totals
