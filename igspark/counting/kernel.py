"""The counting kernel: a column's codes, combined with the class codes, into `numpy.bincount`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from igspark.counting.context import Context
from igspark.counting.hashing import hash_texts
from igspark.counting.histogram import (
    FIRST_ZONE,
    ROOM,
    gaps,
    least_shifts,
    positions,
    sorted_order,
    zone_of,
)
from igspark.counting.lone import LISTED, Lone, are_repeated
from igspark.counting.partial import BINS, LEVEL, VALUES, PartialCounts
from igspark.counting.plan import CountPlan
from igspark.counting.schema import FLOAT
from igspark.counting.texts import Texts
from igspark.counting.values import DIRECT_RANGE, TEXT, Coded, code_keys, identities
from igspark.counting.views import views
from igspark.measures.arrays import Array, members, pair, records, renumber, run_starts

SAMPLE = 3 * ROOM  # values per histogram from which its shift is first estimated
SHARED_CELLS = 1 << 15  # columns share one bincount while its table stays in the cache
KEPT_TEXTS = 1 << 14  # of one column in one batch


class Target(NamedTuple):
    feature: int
    form: int


@dataclass
class Kernel:
    """Counts columns against one context.

    Rows fall into groups, each of one feature and segment. For ordinary columns the groups are
    the segments; the non-zeros of sparse vectors bring their `slots` as well.
    """

    plan: CountPlan
    context: Context
    slots: Array | None = None
    _waiting: list[tuple[Target, Coded]] = field(default_factory=list)
    _shared_size: int = 1

    def __post_init__(self) -> None:
        context, segments = self.context, len(self.context.segments)
        self.group, self.group_segment = context.segment, np.arange(segments)
        if self.slots is not None:
            keys, self.group = renumber(self.slots.astype(np.int64) * segments + context.segment)
            self.group_slot, self.group_segment = np.divmod(keys, segments)
        self.zoned = {feature for feature, _ in self.plan.zones}
        self.joint_size = len(self.group_segment) * len(context.classes)
        joint = self.group.astype(np.int64) * len(context.classes) + context.label
        self.joint = joint.astype(np.min_scalar_type(self.joint_size))

    def count(self, feature: int, values: pa.Array) -> Iterator[PartialCounts]:
        """Count one column. Its counts may be held back until a later call, or `flush`."""
        yield from self._count(Target(feature, self.plan.own_form(feature)), values)
        yield from self._count_views(feature, values)

    def count_unique(self, feature: int, texts: pa.Array) -> Iterator[PartialCounts | Lone]:
        """Count a column in which few texts repeat."""
        hashes, context = hash_texts(texts.cast(TEXT)), self.context
        is_plain = are_repeated(hashes)
        is_plain[:LISTED] = True
        if texts.null_count:
            is_plain |= texts.is_null().to_numpy(False)
        yield Lone(feature, hashes, context.label, context.classes).take(~is_plain)
        plain = Kernel(self.plan, context.take(at := np.flatnonzero(is_plain)))
        yield from plain._count(Target(feature, VALUES), texts.take(at))
        yield from plain.flush()
        yield from self._count_views(feature, texts)

    def _count_views(self, feature: int, values: pa.Array) -> Iterator[PartialCounts]:
        schema = self.plan.schema
        if feature in self.plan.viewed:
            for form, view in views(schema.type_of(feature), values, schema.time_zone):
                yield from self._count(Target(feature, form), view)

    def _count(self, target: Target, values: pa.Array) -> Iterator[PartialCounts]:
        kind, groupings = self.plan.schema.type_of(*target), self.plan.groupings
        if target.feature in groupings:
            coded = groupings[target.feature].coded(self.plan.schema, target.feature, values)
        elif self.slots is not None and groupings:
            coded = self._grouped_slots(self.slots, values)
        elif kind.family == "string" or kind.is_wide:
            coded = kind.code(values)
        else:
            keys, missing = kind.keys(values)
            if target.form == BINS and self._needs_buckets(keys):
                yield from self._count_buckets(target, keys.astype(np.int64, copy=False), missing)
                return
            coded = code_keys(keys, missing)

        size = len(coded.keys) + 1
        if self._shared_size * size * self.joint_size > min(SHARED_CELLS, len(self.joint) // 8):
            yield from self.flush()
        self._waiting.append((target, coded))
        self._shared_size *= size

    def flush(self) -> Iterator[PartialCounts]:
        """Count the waiting columns in one table, whose margins are their own tables."""
        waiting, self._waiting, self._shared_size = self._waiting, [], 1
        if not waiting:
            return
        shape = [len(coded.keys) + 1 for _, coded in waiting] + [self.joint_size]
        size, digits = int(np.prod(shape)), [*(coded.codes for _, coded in waiting), self.joint]
        keys: Array = digits[0].astype(np.uint16 if size < 1 << 16 else np.int64)
        for codes, width in zip(digits[1:], shape[1:], strict=True):
            keys *= width
            keys += codes.astype(keys.dtype, copy=False)
        found, amounts = self.context.sum_by(keys, size)
        if len(waiting) == 1:
            yield self._by_value(*waiting[0], found, amounts)
            return
        *codes_of, joint = np.unravel_index(found, shape)
        distinct = amounts[:1] if self.context.weight is None else amounts
        for (target, coded), codes in zip(waiting, codes_of, strict=True):
            sums = np.array([np.bincount(codes * self.joint_size + joint, own) for own in distinct])
            at = np.flatnonzero(sums[0])
            yield self._by_value(target, coded, at, np.broadcast_to(sums[:, at], (3, len(at))))

    def _by_value(
        self, target: Target, coded: Coded, found: Array, amounts: Array
    ) -> PartialCounts:
        level_keys, cells = self.context.cells(found, amounts)
        code, group = np.divmod(level_keys, len(self.group_segment))
        keys, missing = np.append(coded.keys, 0)[code], code == len(coded.keys)
        counts = self._counts(target, group, cells, low=keys, high=keys, role=missing)
        if not isinstance(coded.ties, int):
            counts.levels["tie"] = np.append(coded.ties, 0)[code]
        if coded.text is not None and self.plan.text_bytes:
            texts = Texts(identities(coded.keys, coded.ties), coded.text)
            if len(coded.keys) > KEPT_TEXTS and np.isfinite(self.plan.text_bytes):
                rows = np.bincount(code, counts.per_level("rows"), len(coded.keys) + 1)[:-1]
                texts = texts.at(np.argpartition(-rows, KEPT_TEXTS)[:KEPT_TEXTS])
            counts = counts._replace(texts=texts)
        return counts.zoned(self.plan.zones) if self._is_zoned(target.feature) else counts

    def _needs_buckets(self, keys: Array) -> bool:
        """Whether bucketing these keys now is worth it. If not, merging does it later."""
        groups = len(self.group_segment)
        if self.slots is not None or len(keys) < SAMPLE * groups:
            return False
        sample = keys[:: len(keys) // SAMPLE]
        spread = int(sample.max()) - int(sample.min())
        return spread >= DIRECT_RANGE and len(pa.array(sample).unique()) > ROOM

    def _count_buckets(
        self, target: Target, keys: Array, missing: Array | None
    ) -> Iterator[PartialCounts]:
        context, group = self.context, self.group
        if missing is not None:
            absent, known = np.flatnonzero(missing), np.flatnonzero(~missing)
            sums = context.take(absent).sum_by(self.joint[absent], self.joint_size)
            yield self._by_value(target, Coded(absent, keys[:0]), *sums)
            context, group, keys = context.take(known), group[known], keys[known]

        histogram, owner, zone, room = self._histograms(target.feature, group, keys)
        position = keys
        if not self.plan.schema.type_of(*target).has_float_keys:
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
        used, cells = context.cells(*context.sum_by(code, size * len(context.classes)))
        at = of_code[used]
        grid = {"shift": shift[at], "zone": zone[at], "room": room[at]}
        yield self._counts(target, owner[at], cells, low=low[used], high=high[used], **grid)

    def _histograms(
        self, feature: int, group: Array, keys: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Each row's histogram, and each histogram's group, zone and room."""
        groups = len(self.group_segment)
        if not self._is_zoned(feature) or not len(keys):
            return group, np.arange(groups), np.full(groups, FIRST_ZONE), np.full(groups, ROOM)
        zone, room = np.full(len(keys), FIRST_ZONE), np.full(groups, ROOM)
        for number, at in members(group):
            edges = self.plan.zones.get((feature, int(self.context.segments[number])))
            if edges is not None:
                zone[at], room[number] = zone_of(edges, keys[at])
        coded = code_keys(zone)
        used, histogram = renumber(group.astype(np.int64) * len(coded.keys) + coded.codes)
        owner, zone_code = np.divmod(used, len(coded.keys))
        return histogram, owner, coded.keys[zone_code], room[owner]

    def _is_zoned(self, feature: int) -> bool:
        return feature in self.zoned or (self.slots is not None and bool(self.zoned))

    def _grouped_slots(self, slots: Array, values: pa.Array) -> Coded:
        (keys, missing), groupings = FLOAT.keys(values), self.plan.groupings
        for slot, at in members(slots):
            if slot in groupings:
                keys[at] = groupings[slot].coded(self.plan.schema, slot, values.take(at)).codes
        return code_keys(keys, missing)

    def _counts(self, target: Target, group: Array, cells: Array, **fields: Any) -> PartialCounts:
        scale, room = self.plan.layout(*target)
        layout: dict[str, Any] = target._asdict() | {
            "scale": scale,
            "room": room,
            "zone": FIRST_ZONE,
        }
        if self.slots is not None:
            layout["feature"] = self.group_slot[group]
            layout |= self.plan.slot_layouts(layout["feature"])
        levels = records(LEVEL, len(group), segment=self.group_segment[group], **layout | fields)
        return PartialCounts(levels, cells, self.context.segments, self.context.classes)
