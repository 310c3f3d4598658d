"""One task's work: batches in, partial counts out, in memory that does not grow with the rows."""

from collections.abc import Iterable, Iterator
from functools import cache

from igspark.counting.checks import is_past_limits
from igspark.counting.context import checksum, read_context
from igspark.counting.feeds import Batch, Delivered, Obstacle
from igspark.counting.kernel import Kernel
from igspark.counting.partial import PartialCounts
from igspark.counting.plan import CountPlan
from igspark.counting.schema import VECTOR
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
) -> Iterator[PartialCounts | Totals]:
    """Counts, and last of all the totals. Of several feeds, only the first adds to those."""
    pile, totals = Pile(plan.text_bytes), Totals()
    try:
        for part in (own for item in delivered for own in _counted(plan, feed, item)):
            if isinstance(part, Totals):
                totals = Totals.sum([totals, Totals(checksums=part.checksums) if feed else part])
                if is_past_limits(part, plan) or is_past_limits(totals, plan):
                    break  # the driver will refuse these totals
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


def _counted(plan: CountPlan, feed: int, batch: Delivered) -> Iterator[PartialCounts | Totals]:
    if not isinstance(batch, Batch):
        yield batch
        return
    fetched = context_column = cache(batch.column)
    if size := plan.schema.vector_size:
        vectors = Vectors(fetched(VECTOR), size)
        if vectors.misfits:
            yield Totals(faults={VECTOR: vectors.misfits})
            return
        context_column = cache(lambda n: fetched(n) if n < 0 else vectors.slot(n))

    context, kept, totals = read_context(plan, context_column, batch.rows)
    if batch.adds_totals:
        yield totals._replace(checksums={feed: checksum(plan, context_column, batch.rows)})
    if not len(context.label) or is_past_limits(totals, plan):
        return
    if size:
        vectors = vectors if kept is None else Vectors(fetched(VECTOR).take(kept), size)
        yield from vectors.count(plan, context)
        return

    kernel, shared = Kernel(plan, context), set(plan.context_inputs)
    for feature in batch.features:
        values = fetched(feature) if feature in shared else batch.column(feature)
        yield from kernel.count(feature, values if kept is None else values.take(kept))
    yield from kernel.flush()
