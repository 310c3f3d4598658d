"""ML vectors as columns. Sparse ones are counted by their non-zeros, and never made dense."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from igspark.counting.context import Context
from igspark.counting.histogram import FIRST_ZONE
from igspark.counting.kernel import Kernel
from igspark.counting.partial import VALUE, PartialCounts
from igspark.counting.plan import CountPlan
from igspark.counting.schema import VECTOR
from igspark.counting.totals import Totals
from igspark.measures.arrays import Array, spans
from igspark.measures.sums import AMOUNTS


class Vectors:
    """A batch of vectors in Spark's layout: `size` and `indices` are null for a dense one."""

    def __init__(self, vectors: pa.StructArray, size: int) -> None:
        fields = dict(zip([field.name for field in vectors.type], vectors.flatten(), strict=True))
        values, indices = fields["values"], fields["indices"]
        self.size = size
        self.values = values.flatten().to_numpy(zero_copy_only=False)
        self.indices = indices.flatten().to_numpy(zero_copy_only=False)
        self.length = values.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        self.sparse = indices.is_valid().to_numpy(zero_copy_only=False)
        self.start = np.cumsum(self.length) - self.length
        sizes = np.where(self.sparse, fields["size"].fill_null(0).to_numpy(), self.length)
        self.misfits = int((sizes != size).sum())

    def slot(self, number: int) -> pa.Array:
        column = np.zeros(len(self.sparse))
        column[~self.sparse] = self.values[self.start[~self.sparse] + number]
        if len(self.indices):
            (row, values), (order, slots) = self._non_zeros, self._by_slot
            at = order[slice(*slots.searchsorted([number, number + 1]))]
            column[row[at]] = values[at]
        return pa.array(column)

    def count(self, plan: CountPlan, context: Context) -> Iterator[PartialCounts]:
        dense = np.flatnonzero(~self.sparse)
        if len(dense):
            values = self.values
            if self.sparse.any():
                values = values[spans(self.start[dense], self.length[dense])]
            kernel = Kernel(plan, context.take(dense))
            columns = transposed(values.reshape(-1, self.size))
            for slot in plan.features:
                yield from kernel.count(slot, pa.array(columns[slot]))
            yield from kernel.flush()
        if len(self.indices):
            (row, values), slots = self._non_zeros, self.indices
            if len(plan.features) < self.size:
                wanted = np.isin(slots, plan.features, kind="table")
                row, values, slots = row[wanted], values[wanted], slots[wanted]
            kernel = Kernel(plan, context.take(row), slots)
            yield from kernel.count(VECTOR, pa.array(values))
            yield from kernel.flush()

    @cached_property
    def _by_slot(self) -> tuple[Array, Array]:
        order = np.argsort(self.indices)
        return order, self.indices[order].astype(np.int64)

    @cached_property
    def _non_zeros(self) -> tuple[Array, Array]:
        rows = np.flatnonzero(self.sparse)
        values = self.values
        if not self.sparse.all():
            values = values[spans(self.start[rows], self.length[rows])]
        return np.repeat(rows, self.length[rows]), values


def transposed(matrix: Array) -> Array:
    """A contiguous transpose, copied in strips that fit the cache."""
    columns = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), 512):
        columns[:, start : start + 512] = matrix[start : start + 512].T
    return columns


def with_zeros(
    entries: PartialCounts, slots: Array, totals: Totals, plan: CountPlan
) -> PartialCounts:
    """The counts of these slots, with the rows that their entries leave over: those hold 0."""
    whole = totals.labelled
    whole = PartialCounts.join([whole, whole.pooled()] if plan.pools else [whole])
    levels, cells = np.tile(whole.levels, len(slots)), np.tile(whole.cells, len(slots))
    cells["level"] += np.repeat(np.arange(len(slots)) * len(whole.levels), len(whole.cells))
    levels["feature"], levels["zone"] = np.repeat(slots, len(whole.levels)), FIRST_ZONE
    for name, layout in plan.slot_layouts(levels["feature"]).items():
        levels[name] = layout
    levels["role"], zero = VALUE, pa.array([0.0])
    for place in np.flatnonzero(np.isin(slots, [*plan.groupings])).tolist():
        group = plan.groupings[slots[place]].coded(plan.schema, slots[place], zero).codes[0]
        own = levels[place * len(whole.levels) : (place + 1) * len(whole.levels)]
        own["low"] = own["high"] = group

    both = PartialCounts.join([whole._replace(levels=levels, cells=cells), entries])
    for amount in AMOUNTS:
        both.cells[amount][len(cells) :] *= -1
    keys = both.table_keys()
    order = np.argsort(keys[: len(levels)])
    zeros = both.regrouped(order[np.searchsorted(keys[order], keys)], both.levels[: len(levels)])
    left = zeros.cells[zeros.cells["rows"] > 0]
    left["weight"], left["squares"] = np.maximum(left["weight"], 0), np.maximum(left["squares"], 0)
    zeros = zeros._replace(cells=left)
    return PartialCounts.join([entries, zeros.where(zeros.per_level("rows") > 0).zoned(plan.zones)])
