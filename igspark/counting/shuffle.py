"""Merging the tasks' counts: Spark groups them by shard, and each share of the shards is reduced.

A histogram lies wholly in one shard. A table of categories does too, unless the plan splits it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.blocks import Block, packed, unpacked
from igspark.counting.checks import is_past_limits, most_features
from igspark.counting.hashing import scramble
from igspark.counting.histogram import NO_ZONES, Zones, with_edges
from igspark.counting.lone import Lone, with_lone
from igspark.counting.marks import marked_zones
from igspark.counting.partial import CATEGORY, NO_COUNTS, PartialCounts, class_of
from igspark.counting.plan import MAX_CLASSES, CountPlan
from igspark.counting.schema import VECTOR
from igspark.counting.task import Pile
from igspark.counting.totals import Totals
from igspark.counting.vectors import with_zeros
from igspark.measures.arrays import Array, members, renumber

MAX_SHARDS = 4096
SHARE_BYTES = 1 << 24  # few enough for a hash table of their values to stay in the cache
WHOLE_TABLE_LEVELS = 1 << 18
RETURNED, KEPT = 0, 1  # a reducer's blocks go to the driver, or stay on the executors

# From a share's complete counts and its fraction of all shares, a small record for the driver,
# and any counts to keep on the executors.
Reducer = Callable[[CountPlan, PartialCounts, float], tuple[Any, PartialCounts]]


class Reduced(NamedTuple):
    shards: int
    totals: Totals  # only in the share that has shard 0
    too_many_values: list[int]  # features that were left out, as their tables need splitting
    result: Any = None  # None if the totals are to be refused
    zones: Zones = NO_ZONES
    slots: int = 0


def shards_for(size_in_bytes: int | None, slots: int) -> int:
    by_size = 256 if size_in_bytes is None else size_in_bytes >> 24
    return min(MAX_SHARDS, max(32, by_size, slots >> 13))


def scattered(
    plan: CountPlan, shards: int, parts: Iterable[PartialCounts | Lone | Totals]
) -> Iterator[Block]:
    for part in parts:
        if isinstance(part, PartialCounts):
            by_shard = part.split(_shard_of(part, plan, shards)) if shards > 1 else [(0, part)]
            yield from ((shard, packed(own)) for shard, own in by_shard)
            continue
        if isinstance(part, Lone):
            of_row = (part.feature + scramble(part.hashes) % shards) % shards  # as in `_shard_of`
            yield from ((shard, packed(part.take(at))) for shard, at in members(of_row))
            continue
        # Every shard gets a block, so that each is heard from. Only zeros need the totals there.
        block = packed(part)
        for shard in range(shards):
            yield shard, block if plan.schema.vector_size or not shard else b""


@dataclass(frozen=True)
class Reduction:
    plan: CountPlan
    all_shards: int
    crowded: float  # the share of a histogram's rows at which a bucket is to be split
    reducer: Reducer

    def __call__(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """From blocks in order of shard. Shards are gathered until they are worth reducing."""
        plan, pile, totals = self.plan, Pile(self.plan.text_bytes), Totals()
        shards, dropped, lone = list[int](), list[int](), list[Lone]()

        # Most slots have a level or two, and reading a table takes far more memory than those.
        most = SHARE_BYTES // 8 if plan.schema.vector_size else SHARE_BYTES

        def gathered() -> PartialCounts:
            return with_lone(pile.take().without(dropped), lone)

        for shard, own in groupby(blocks, key=lambda block: block[0]):
            for part in (unpacked(block) for _, block in own if block):
                if isinstance(part, Totals):
                    totals = totals if shards else Totals.sum([totals, part])
                    continue
                if isinstance(part, Lone):
                    lone.append(part)
                    continue
                merged = pile.add(part.without(dropped))
                if merged and self.all_shards > 1 and not plan.splits_tables:
                    dropped += _too_many_values(merged, plan)
            shards.append(shard)
            if pile.size + sum(own.size for own in lone) > most:
                yield from self._reduce(shards, gathered(), totals, dropped)
                shards, totals, lone = [], Totals(), []
        if shards:
            yield from self._reduce(shards, gathered(), totals, dropped)

    def _reduce(
        self, shards: list[int], counts: PartialCounts, totals: Totals, dropped: list[int]
    ) -> Iterator[Block]:
        plan, kept, fraction = self.plan, NO_COUNTS, len(shards) / self.all_shards
        record = Reduced(len(shards), totals if 0 in shards else Totals(), dropped)
        classes = set(map(class_of, counts.classes)) - {None}
        is_sound = not is_past_limits(totals, plan) and len(classes) <= MAX_CLASSES
        if plan.schema.vector_size and not plan.paired and is_sound and VECTOR not in totals.faults:
            padding = np.array(plan.padding, np.int64)
            padding = padding[np.isin(padding % self.all_shards, shards)]
            slots = np.union1d(counts.levels["feature"], padding)
            record = record._replace(slots=len(slots))
            if is_sound := len(slots) <= most_features(totals, plan):
                counts = with_zeros(counts, slots, totals, plan).merged()
        if is_sound:
            result, kept = self.reducer(plan, counts, fraction)
            zones = with_edges(counts.crowded_zones(self.crowded), marked_zones(counts, plan.marks))
            zones = zones if plan.refines else {}
            record = record._replace(result=result, zones=zones)
        yield RETURNED, packed(record)
        if len(kept.levels):
            yield KEPT, packed(kept)


def _too_many_values(counts: PartialCounts, plan: CountPlan) -> list[int]:
    table = renumber(counts.table_keys())[1]
    large = (np.bincount(table) > WHOLE_TABLE_LEVELS)[table] & (not plan.schema.vector_size)
    return np.unique(counts.levels["feature"][large]).tolist()


def _shard_of(counts: PartialCounts, plan: CountPlan, shards: int) -> Array:
    levels = counts.levels
    key = levels["feature"].astype(np.int64)
    if not plan.schema.vector_size:  # a slot's zeros are found from all its entries
        key += (scramble(counts.segments) % shards)[levels["segment"]]
        if plan.splits_tables:
            loose = np.flatnonzero(levels["scale"] == CATEGORY)
            key[loose] += scramble(counts.identities[loose]) % shards
    return key % shards
