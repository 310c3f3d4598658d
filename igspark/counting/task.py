"""One task's work: batches in, partial counts out, in memory that does not grow with the rows."""

from collections.abc import Iterable, Iterator
from functools import cache

import pyarrow as pa

from igspark.counting.context import read_context
from igspark.counting.kernel import Counter
from igspark.counting.request import MAX_CLASSES, VECTOR, Batch, Obstacle, Request, Totals
from igspark.counting.tally import TASK_CELLS, Tally
from igspark.counting.vectors import Vectors

MOST_CELLS = 3 * TASK_CELLS  # a task that holds half this many after merging sends them on


def count_batches(request: Request, batches: Iterable[Batch], totals: Totals) -> Iterator[Tally]:
    """Merged partial counts of the batches, whose totals are added to `totals`."""
    pending: list[Tally] = []
    cells, budget = 0, TASK_CELLS
    try:
        for batch in batches:
            for tally in _count_batch(request, batch, totals):
                if len(tally.levels) > TASK_CELLS // 8 and not tally.levels["room"][0]:
                    yield tally  # an ID column, which merging here would hardly shrink
                    continue
                pending.append(tally)
                cells += len(tally.cells)
                if cells > budget:
                    pending = [Tally.join(pending).merged()]
                    cells = len(pending[0].cells)
                    budget = min(max(budget, 3 * cells), MOST_CELLS)
                    if 2 * cells > budget:
                        cells = 0
                        yield pending.pop()
            if _is_past_limits(request, totals):
                return
    except Obstacle as obstacle:
        totals.obstacle = str(obstacle)
        return
    yield Tally.join(pending).merged()


def _count_batch(request: Request, batch: Batch, totals: Totals) -> Iterator[Tally]:
    fetched = cache(batch.column)
    context_column = fetched
    if request.vector_size:
        vectors = Vectors(fetched(VECTOR), request.vector_size)
        if vectors.misfits:
            totals.add(Totals(faults={"vector": vectors.misfits}))
            return
        context_column = cache(
            lambda number: fetched(number) if number < 0 else vectors.slot(number)
        )

    context, kept, own_totals = read_context(request, context_column, batch.rows)
    if batch.adds_totals:
        totals.add(own_totals)
    if not len(context.label) or _is_past_limits(request, own_totals):
        return
    if request.vector_size:
        if kept is not None:
            vectors = Vectors(fetched(VECTOR).take(kept), request.vector_size)
        yield from vectors.count(request, context)
        return

    counter, shared = Counter(request, context), set(request.context_inputs)
    for feature in batch.features:
        values: pa.Array = fetched(feature) if feature in shared else batch.column(feature)
        yield from counter.count(feature, values if kept is None else values.take(kept))
    yield from counter.flush()


def _is_past_limits(request: Request, totals: Totals) -> bool:
    """Whether the driver will refuse these totals, so that counting more would be wasted."""
    return len(totals.classes) > MAX_CLASSES or len(totals.segments) > request.max_segments
