"""One task's work: batches in, partial counts out, in memory that does not grow with the rows."""

from collections.abc import Iterable, Iterator
from functools import cache

import pyarrow as pa

from igspark.counting.checks import is_past_limits
from igspark.counting.context import checksum, read_context
from igspark.counting.feeds import Batch, Delivered, Obstacle
from igspark.counting.kernel import Kernel
from igspark.counting.lone import Lone, seem_unique
from igspark.counting.pairing import PairKernel
from igspark.counting.partial import PartialCounts
from igspark.counting.plan import CountPlan
from igspark.counting.schema import STRING, VECTOR
from igspark.counting.totals import Totals
from igspark.counting.vectors import Vectors

PILE_BYTES = 1 << 26  # of counts, from which they are merged


class Pile:
    """Gathers counts, and merges them whenever they have doubled."""

    def __init__(self, text_bytes: float) -> None:
        self._parts: list[PartialCounts] = []
        self._text_bytes, self.size, self._merged_size = text_bytes, 0, 0

    def add(self, part: PartialCounts) -> PartialCounts | None:
        """Returns all that it holds, if it has just merged that."""
        self._parts.append(part)
        self.size += part.size
        if self.size <= max(PILE_BYTES, 2 * self._merged_size):
            return None
        self._parts = [merged := self.take()]
        self.size = self._merged_size = merged.size
        return merged

    def take(self) -> PartialCounts:
        joined, self._parts, self.size, self._merged_size = (
            PartialCounts.join(self._parts),
            [],
            0,
            0,
        )
        return joined.merged().with_texts_within(self._text_bytes)


def count_task(
    plan: CountPlan, feed: int, delivered: Iterable[Delivered]
) -> Iterator[PartialCounts | Lone | Totals]:
    """Counts, and last of all the totals. Of several feeds, only the first adds to those."""
    pile, totals = Pile(plan.text_bytes), Totals()
    try:
        for part in _counted(plan, feed, delivered):
            if isinstance(part, Totals):
                totals = Totals.sum([totals, Totals(checksums=part.checksums) if feed else part])
                if is_past_limits(part, plan) or is_past_limits(totals, plan):
                    break  # the driver will refuse these totals
            elif isinstance(part, Lone):
                yield part
            elif part.size > PILE_BYTES // 4:  # as an ID's are, which merging would hardly shrink
                yield from _with_pooled(part.with_texts_within(plan.text_bytes), plan)
            elif (merged := pile.add(part)) and merged.size > PILE_BYTES:
                pile = Pile(plan.text_bytes)
                yield from _with_pooled(merged, plan)
        else:
            yield from _with_pooled(pile.take(), plan)
    except Obstacle as obstacle:
        totals = Totals(obstacles={obstacle.number: obstacle.reason})
    yield totals


def _with_pooled(part: PartialCounts, plan: CountPlan) -> list[PartialCounts]:
    return [part, part.pooled()] if plan.pools else [part]


def _counted(
    plan: CountPlan, feed: int, delivered: Iterable[Delivered]
) -> Iterator[PartialCounts | Lone | Totals]:
    pairs = PairKernel(plan) if plan.paired else None
    for item in delivered:
        yield from _count_batch(plan, feed, item, pairs) if isinstance(item, Batch) else [item]
    yield from pairs.flush() if pairs else ()


def _count_batch(
    plan: CountPlan, feed: int, batch: Batch, pairs: PairKernel | None
) -> Iterator[PartialCounts | Lone | Totals]:
    fetch = batch.column
    # A feed may deliver a vector's slots as columns.
    if size := plan.schema.vector_size * (VECTOR in batch.features):
        vectors = Vectors(cells := batch.column(VECTOR), size)
        if vectors.misfits:
            yield Totals(faults={VECTOR: vectors.misfits})
            return

        def fetch(number: int) -> pa.Array:
            return batch.column(number) if number < 0 else vectors.slot(number)

    remembered = cache(fetch)
    context, kept, totals = read_context(plan, remembered, batch.rows, batch.repeats)
    if batch.adds_totals:
        yield totals._replace(
            checksums={feed: checksum(plan, remembered, batch.rows, batch.repeats)}
        )
    if not len(context.label) or is_past_limits(totals, plan):
        return
    shared = set(plan.context_inputs).difference(plan.paired)

    def column(number: int) -> pa.Array:
        values = remembered(number) if number in shared else fetch(number)
        return values if kept is None else values.take(kept)

    if pairs:
        pairs.add(context, column)
    elif size:
        yield from (vectors if kept is None else Vectors(cells.take(kept), size)).count(
            plan, context
        )
    else:
        kernel = Kernel(plan, context)
        for feature in batch.features:
            values, is_text = column(feature), plan.schema.type_of(feature) == STRING
            if plan.pools_lone and is_text and context.repeats is None and seem_unique(values):
                yield from kernel.count_unique(feature, values)
            else:
                yield from kernel.count(feature, values)
        yield from kernel.flush()
