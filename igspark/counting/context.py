"""What all the features of a batch are counted against: each row's class, segment and weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from igspark.counting.groupings import Grouping, bin_numbers
from igspark.counting.hashing import ODD, scramble
from igspark.counting.partial import LEVEL, MISSING, NO_SEGMENT, VALUE, InFold, PartialCounts
from igspark.counting.plan import CountPlan, Fetch, Segments
from igspark.counting.schema import COUNT, LABEL, WEIGHT, CountSchema
from igspark.counting.totals import Totals
from igspark.counting.values import identities
from igspark.measures.arrays import Array, records, renumber, run_starts, unify
from igspark.measures.heldout import FOLDS
from igspark.measures.sums import AMOUNTS, CELL

ENTITY_GROUPS = 512


class Context(NamedTuple):
    label: Array
    classes: list[Any]
    segment: Array
    segments: Array
    repeats: Array | None
    weight: Array | None  # of each one of the rows that `repeats` stands for

    def take(self, rows: Array) -> "Context":
        per_row = {name: getattr(self, name) for name in ("label", "segment", "repeats", "weight")}
        return self._replace(**{k: own[rows] for k, own in per_row.items() if own is not None})

    def sum_by(self, keys: Array, size: int) -> tuple[Array, Array]:
        """The keys that occur, in order, and their `AMOUNTS` as the three rows of an array."""
        distinct = None
        if size > 8 * len(keys) + 1024:
            distinct, keys = renumber(keys)
        rows = np.bincount(keys, self.repeats)
        found = np.flatnonzero(rows)
        amounts = np.broadcast_to(rows[found], (3, len(found)))
        if self.weight is not None:
            weight = self.weight if self.repeats is None else self.weight * self.repeats
            weighed = (np.bincount(keys, own)[found] for own in (weight, weight * self.weight))
            amounts = np.stack([amounts[0], *weighed])
        return found if distinct is None else distinct[found].astype(np.int64), amounts

    def cells(self, keys: Array, amounts: Array) -> tuple[Array, Array]:
        """Split sorted keys, whose last digit is the class, into level keys and cells."""
        level_key, label = np.divmod(keys, len(self.classes))
        begins = run_starts(level_key)
        cells = records(CELL, len(keys), **dict(zip(AMOUNTS, amounts, strict=True)))
        cells["level"], cells["label"] = np.cumsum(begins) - 1, label
        return level_key[begins], cells


@dataclass(frozen=True)
class ByColumns:
    """Segments of rows with the same values, or in the same groups where those are given."""

    inputs: Sequence[int]
    groupings: Mapping[int, Grouping] = field(default_factory=dict)
    has_names: bool = True

    def __call__(self, schema: CountSchema, column: Fetch, rows: int) -> Segments:
        codes, keys, values = np.zeros(rows, np.int8), np.array([NO_SEGMENT]), list[Array]()
        for number in self.inputs:
            kind, grouping = schema.type_of(number), self.groupings.get(number)
            own = (
                grouping.coded(schema, number, column(number))
                if grouping
                else kind.code(column(number))
            )
            own = own.occurring()
            size = len(own.keys) + 1
            used, codes = renumber(codes.astype(np.int64) * size + own.codes)
            before, code = np.divmod(used, size)
            value_keys = scramble(np.append(identities(own.keys, own.ties), ODD))
            keys = scramble(keys[before] * ODD + value_keys[code] + ODD)
            if self.has_names:
                known = np.array([*kind.to_python(own.keys, own.text), None], object)
                values = [*(earlier[before] for earlier in values), known[code]]
        names = zip(*values, strict=True) if self.inputs else [()]
        return Segments(codes, keys, dict(zip(keys.tolist(), names, strict=self.has_names)))


def read_context(
    plan: CountPlan, column: Fetch, rows: int, repeats: Array | None
) -> tuple[Context, Array | None, Totals]:
    """The context of the rows that count, their positions unless that is all, and the totals."""
    schema = plan.schema
    label, classes = _classes(schema, column, rows)
    segments = (plan.segmenter or ByColumns(()))(schema, column, rows)
    counted = segments.codes >= 0
    labelled = label != classes.index(None) if None in classes else np.True_

    faults, amounts = {}, {}
    for role in {COUNT, WEIGHT}.intersection(plan.context_inputs):
        amount = column(role).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        sound = np.isfinite(amount) & (amount >= 0)
        if role == COUNT:
            sound &= amount == np.floor(amount)
            counted &= amount != 0
        faults[role], amounts[role] = int((~sound & labelled).sum()), np.where(sound, amount, 1.0)

    context = Context(
        label, classes, *segments[:2], amounts.get(COUNT, repeats), amounts.get(WEIGHT)
    )
    totals = Totals(names=segments.names, faults=faults)
    if schema.entity:
        context, groups = _in_folds(plan, column, context, counted & labelled)
        totals = totals._replace(groups=groups)
    whole = _totals(context if counted.all() else context.take(np.flatnonzero(counted)))
    if not schema.vector_size:  # whose zeros are found from each segment's and fold's totals
        whole = whole.unfolded() if plan.max_segments else whole.unfolded().pooled()
    counted &= labelled
    context = context._replace(classes=[name for name in context.classes if name is not None])
    kept = None if counted.all() else np.flatnonzero(counted)
    return context if kept is None else context.take(kept), kept, totals._replace(counts=whole)


def _in_folds(
    plan: CountPlan, column: Fetch, context: Context, counted: Array
) -> tuple[Context, PartialCounts]:
    """The context with each class divided into folds, and the classes of groups of entities."""
    number, names = plan.schema.entity_input, [own for own in context.classes if own is not None]
    keys, missing = plan.schema.type_of(number).keys(column(number))
    entity = scramble(keys if missing is None else keys * ~missing)
    group = (entity + context.segments[context.segment]) >> 32 & (ENTITY_GROUPS - 1)
    grouped = context._replace(segment=group, segments=np.arange(ENTITY_GROUPS))
    groups = _totals(
        grouped.take(np.flatnonzero(counted if missing is None else counted & ~missing))
    )
    groups.levels["low"] = groups.levels["high"] = groups.levels["segment"]
    groups.levels["segment"], groups.levels["role"] = 0, VALUE

    label = context.label.astype(np.int32) * FOLDS + (entity & 0xFFFFFFFF).astype(np.uint32) % FOLDS
    classes = [InFold(name, fold) for name in names for fold in range(FOLDS)]
    folded = context._replace(label=np.minimum(label, len(classes)), classes=[*classes, None])
    return folded, groups._replace(segments=np.array([NO_SEGMENT]))


def checksum(plan: CountPlan, column: Fetch, rows: int, repeats: Array | None) -> int:
    """A sum over the rows, whatever their order, that other rows would hardly give."""

    def summed(amounts: Array) -> int:
        return int((amounts if repeats is None else amounts * repeats).sum(dtype="i8"))

    total = rows if repeats is None else int(repeats.sum())
    for number in plan.witnesses:
        keys, missing = plan.schema.type_of(number).keys(column(number))
        total = total * ODD + (0 if missing is None else summed(missing))
        total = total * ODD + summed(keys if missing is None else keys * ~missing)
    return total


def _classes(schema: CountSchema, column: Fetch, rows: int) -> tuple[Array, list[Any]]:
    if schema.label is None:
        return np.zeros(rows, np.int8), [0]
    kind, cells = schema.label.type, column(LABEL)
    if schema.label_cuts is not None:
        keys, missing = kind.keys(cells)
        cells = pa.array(
            bin_numbers(kind.keys_at_most(schema.label_cuts), keys).astype("i2"), mask=missing
        )
    codes, classes = schema.class_type.distinct(cells)
    if schema.folds_label_case:
        classes, (folded,) = unify([[name and name.lower() for name in classes]])
        codes = folded[codes]
    return codes.astype(np.int16 if len(classes) < 1 << 15 else np.int32), classes


def _totals(context: Context) -> PartialCounts:
    size, joint = len(context.segments) * len(context.classes), context.label.astype(np.intp)
    if len(context.segments) > 1:
        joint += context.segment.astype(np.intp) * len(context.classes)
    segment, cells = context.cells(*context.sum_by(joint, size))
    levels = records(LEVEL, len(segment), segment=segment, role=MISSING)
    return PartialCounts(levels, cells, context.segments, context.classes)
