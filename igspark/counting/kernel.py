"""The counting kernel: a column's codes, combined with the class codes, into `numpy.bincount`."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from igspark.counting.context import Context, bin_numbers
from igspark.counting.histogram import (
    FIRST_ZONE,
    ROOM,
    gaps,
    least_shifts,
    positions,
    sorted_order,
    zone_of,
)
from igspark.counting.request import Request
from igspark.counting.tally import CATEGORY, LEVEL, REAL, WHOLE, Tally
from igspark.counting.values import DIRECT_RANGE, TEXT, Coded, code_keys
from igspark.measures.arrays import Array, members, pair, records, renumber, run_starts
from igspark.measures.sums import CELL

UNLIMITED = 2**31 - 1
SAMPLE = 3 * ROOM  # values per histogram from which its shift is first estimated
SHARED_CELLS = 1 << 15  # columns share one bincount while its table stays in the cache


def level_layout(request: Request, feature: int) -> tuple[int, int]:
    """The scale and the room of a feature's levels."""
    kind = request.type_of(feature)
    if feature in request.cuts and not request.vector_size:
        return WHOLE, UNLIMITED
    if kind.family == "string" or (feature in request.exact and not request.vector_size):
        return CATEGORY, 0
    scale = REAL if kind.has_float_keys else WHOLE
    return scale, UNLIMITED if feature in request.exact else ROOM


@dataclass
class Counter:
    """Counts columns against one context.

    Rows fall into groups, each of one feature and segment. For ordinary columns the groups are
    the segments; the non-zeros of sparse vectors bring their `slots` as well.
    """

    request: Request
    context: Context
    slots: Array | None = None
    _waiting: list[tuple[int, Coded]] = field(default_factory=list)
    _shared_size: int = 1

    def __post_init__(self) -> None:
        context, segments = self.context, len(self.context.segments)
        self.group, self.group_segment = context.segment, np.arange(segments)
        self.group_slot = np.zeros(segments, np.int64)
        if self.slots is not None:
            keys, self.group = renumber(self.slots.astype(np.int64) * segments + context.segment)
            self.group_slot, self.group_segment = np.divmod(keys, segments)
        self.zoned = {feature for feature, _ in self.request.zones}
        self.joint_size = len(self.group_segment) * len(context.classes)
        joint = self.group.astype(np.int64) * len(context.classes) + context.label
        self.joint = joint.astype(np.min_scalar_type(self.joint_size))

    def count(self, feature: int, values: pa.Array) -> Iterator[Tally]:
        """Count one column. Its tally may be held back until a later call, or `flush`."""
        request = self.request
        kind = request.type_of(feature)
        if feature in request.cuts or (self.slots is not None and request.cuts):
            keys, missing = kind.keys(values)
            coded = code_keys(self._bins(feature, keys), missing)
        elif kind.family == "string" or kind.is_wide:
            coded = kind.code(values)
        else:
            keys, missing = kind.keys(values)
            if self._needs_buckets(feature, keys):
                yield from self._count_buckets(feature, keys.astype(np.int64, copy=False), missing)
                return
            coded = code_keys(keys, missing)

        size = len(coded.keys) + 1
        if self._shared_size * size * self.joint_size > min(SHARED_CELLS, len(self.joint) // 8):
            yield from self.flush()
        self._waiting.append((feature, coded))
        self._shared_size *= size

    def flush(self) -> Iterator[Tally]:
        """Count the waiting columns in one table, whose margins are their own tables."""
        waiting, self._waiting, self._shared_size = self._waiting, [], 1
        if not waiting:
            return
        shape = [len(coded.keys) + 1 for _, coded in waiting] + [self.joint_size]
        size = int(np.prod(shape))
        keys: Array = waiting[0][1].codes.astype(np.uint16 if size < 1 << 16 else np.int64)
        for codes, width in zip(
            [c.codes for _, c in waiting[1:]] + [self.joint], shape[1:], strict=True
        ):
            keys *= width
            keys += codes.astype(keys.dtype, copy=False)
        found, rows, weight = _sum_by(keys, size, self.context)
        if len(waiting) == 1:
            yield self._value_tally(*waiting[0], found, rows, weight)
            return
        *codes_of, joint = np.unravel_index(found, shape)
        for (feature, coded), codes in zip(waiting, codes_of, strict=True):
            own = codes * self.joint_size + joint
            own_rows, own_weight = np.bincount(own, rows), np.bincount(own, weight)
            at = np.flatnonzero(own_rows)
            yield self._value_tally(feature, coded, at, own_rows[at], own_weight[at])

    def _value_tally(
        self, feature: int, coded: Coded, found: Array, rows: Array, weight: Array
    ) -> Tally:
        level_keys, cells = self._cells(found, rows, weight)
        code, group = np.divmod(level_keys, len(self.group_segment))
        missing = code == len(coded.keys)
        keys = np.append(coded.keys, 0)[code]
        levels = self._levels(feature, group, low=keys, high=keys, missing=missing)
        text = None if coded.text is None else coded.text.take(pa.array(code, mask=missing))
        tally = self._tally(levels, cells, text)
        return tally.zoned(self.request.zones) if self._is_zoned(feature) else tally

    def _needs_buckets(self, feature: int, keys: Array) -> bool:
        """Whether bucketing these keys now is worth it. If not, merging does it later."""
        groups = len(self.group_segment)
        if feature in self.request.exact or self.slots is not None or len(keys) < SAMPLE * groups:
            return False
        sample = keys[:: len(keys) // SAMPLE]
        spread = int(sample.max()) - int(sample.min())
        return spread >= DIRECT_RANGE and len(pa.array(sample).unique()) > ROOM

    def _count_buckets(self, feature: int, keys: Array, missing: Array | None) -> Iterator[Tally]:
        context, group = self.context, self.group
        if missing is not None:
            absent, known = np.flatnonzero(missing), np.flatnonzero(~missing)
            sums = _sum_by(self.joint[absent], self.joint_size, context.take(absent))
            yield self._value_tally(feature, Coded(absent, keys[:0]), *sums)
            context, group, keys = context.take(known), group[known], keys[known]

        histogram, owner, zone, room = self._histograms(feature, group, keys)
        position = keys
        if not self.request.type_of(feature).has_float_keys:
            position = positions(keys, zone[histogram] if len(set(zone)) > 1 else zone[0])
        sample = np.arange(0, len(keys), max(1, len(keys) // (SAMPLE * len(owner))))
        sample = sample[sorted_order(histogram[sample], keys[sample])]
        gap = gaps(position[sample], run_starts(keys[sample]))
        shift = least_shifts(histogram[sample], gap, room)

        if len(owner) == 1:
            code = code_keys(position >> shift[0] if shift[0] else keys).codes
        else:
            row_shift = shift[histogram]
            bucket = code_keys(np.where(row_shift > 0, position >> row_shift, keys)).codes
            code = renumber(pair(bucket, histogram))[1]
        code, size = code.astype(np.intp), int(code.max(initial=0)) + 1
        low, high = np.full(size, keys.max(initial=0)), np.full(size, keys.min(initial=0))
        np.minimum.at(low, code, keys)
        np.maximum.at(high, code, keys)
        of_code = np.zeros(size, np.intp)
        if len(owner) > 1:
            of_code[code] = histogram

        code *= len(context.classes)
        code += context.label
        used, cells = self._cells(*_sum_by(code, size * len(context.classes), context))
        at = of_code[used]
        levels = self._levels(feature, owner[at], low=low[used], high=high[used], shift=shift[at])
        levels["zone"], levels["room"] = zone[at], room[at]
        yield self._tally(levels, cells, None)

    def _histograms(
        self, feature: int, group: Array, keys: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Each row's histogram, and each histogram's group, zone and room."""
        groups = len(self.group_segment)
        if not self._is_zoned(feature) or not len(keys):
            return group, np.arange(groups), np.full(groups, FIRST_ZONE), np.full(groups, ROOM)
        zone, room = np.full(len(keys), FIRST_ZONE), np.full(groups, ROOM)
        for number, at in members(group):
            edges = self.request.zones.get((feature, self.context.segments[number]))
            if edges is not None:
                zone[at], room[number] = zone_of(edges, keys[at])
        coded = code_keys(zone)
        used, histogram = renumber(group.astype(np.int64) * len(coded.keys) + coded.codes)
        owner, zone_code = np.divmod(used, len(coded.keys))
        return histogram, owner, coded.keys[zone_code], room[owner]

    def _is_zoned(self, feature: int) -> bool:
        return feature in self.zoned or (self.slots is not None and bool(self.zoned))

    def _bins(self, feature: int, keys: Array) -> Array:
        cuts = self.request.cuts
        if not self.request.vector_size:
            return bin_numbers(cuts[feature], keys)
        # A slot's bins are numbered from the one that holds 0, as absent entries are added later.
        numbers = keys.copy()
        parts = [(feature, slice(None))] if self.slots is None else members(self.slots)
        for slot, at in parts:
            if slot in cuts:
                numbers[at] = np.searchsorted(cuts[slot], keys[at]) - np.searchsorted(cuts[slot], 0)
        return numbers

    def _cells(self, found: Array, rows: Array, weight: Array) -> tuple[Array, Array]:
        """Split sorted keys, whose last digit is the class, into level keys and cells."""
        level_key, label = np.divmod(found, len(self.context.classes))
        begins = run_starts(level_key)
        level = np.cumsum(begins) - 1
        return level_key[begins], records(
            CELL, len(found), level=level, label=label, rows=rows, weight=weight
        )

    def _levels(self, feature: int, group: Array, **fields: Array) -> Array:
        scale, room = level_layout(self.request, feature)
        levels = records(LEVEL, len(group), scale=scale, room=room, zone=FIRST_ZONE, **fields)
        levels["feature"], levels["segment"] = feature, self.group_segment[group]
        if self.slots is not None:
            levels["feature"] = self.group_slot[group]
            levels["room"] = slot_rooms(self.request, levels["feature"])
        return levels

    def _tally(self, levels: Array, cells: Array, text: pa.Array | None) -> Tally:
        text = pa.nulls(len(levels), TEXT) if text is None else text
        return Tally(levels, text, cells, self.context.segments, self.context.classes)


def slot_rooms(request: Request, slots: Array) -> Array:
    return np.where(np.isin(slots, list(request.exact)), UNLIMITED, ROOM)


def _sum_by(keys: Array, size: int, context: Context) -> tuple[Array, Array, Array]:
    """The keys that occur, in order, with the rows and the weight of each."""
    distinct = None
    if size > 8 * len(keys) + 1024:
        distinct, keys = renumber(keys)
    rows = np.bincount(keys, context.count)
    found = np.flatnonzero(rows)
    weight = rows if context.weight is None else np.bincount(keys, context.weight)
    return (
        found if distinct is None else distinct[found].astype(np.int64),
        rows[found],
        weight[found],
    )
