"""ML vectors as columns. Sparse ones are counted by their non-zeros, and never made dense."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from igspark.counting.context import Context
from igspark.counting.exchange import Share
from igspark.counting.histogram import FIRST_ZONE
from igspark.counting.kernel import Counter, slot_rooms
from igspark.counting.request import VECTOR, Request
from igspark.counting.tally import LEVEL, REAL, Tally, unify
from igspark.counting.values import TEXT
from igspark.measures.arrays import Array, records, spans
from igspark.measures.sums import CELL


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
        row, values = self._non_zeros()
        column[row[self.indices == number]] = values[self.indices == number]
        return pa.array(column)

    def count(self, request: Request, context: Context) -> Iterator[Tally]:
        dense = np.flatnonzero(~self.sparse)
        if len(dense):
            values = self.values
            if self.sparse.any():
                values = values[spans(self.start[dense], self.length[dense])]
            counter = Counter(request, context.take(dense))
            columns = transposed(values.reshape(-1, self.size))
            for slot in request.features:
                yield from counter.count(slot, pa.array(columns[slot]))
            yield from counter.flush()
        if len(self.indices):
            (row, values), slots = self._non_zeros(), self.indices
            if len(request.features) < self.size:
                wanted = np.isin(slots, request.features, kind="table")
                row, values, slots = row[wanted], values[wanted], slots[wanted]
            counter = Counter(request, context.take(row), slots)
            yield from counter.count(VECTOR, pa.array(values))
            yield from counter.flush()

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


def complete(share: Share, request: Request) -> Tally:
    """A share's counts with each slot given the rows that its entries leave over: those hold 0."""
    tally, totals = share.tally, share.totals
    if not request.vector_size or totals.faults.get("vector"):
        return tally
    slots = np.sort(request.features)
    slots = slots[np.isin(slots % share.all_shards, share.shards)]
    contexts = [key for key in totals.cells if key[1] is not None]
    own_segments, own_classes = [key[0] for key in contexts], [key[1] for key in contexts]
    segments, segment, (_, first_segment) = unify([tally.segments, own_segments])
    classes, label, (_, first_class) = unify([tally.classes, own_classes])
    tally = Tally.join([replace(Tally.join([]), segments=segments, classes=classes), tally])

    left = np.zeros((2, len(slots), len(segments), len(classes)))
    amounts = np.array([totals.cells[key][:2] for key in contexts]).reshape(-1, 2)
    left[:, :, segment[first_segment:], label[first_class:]] = amounts.T[:, None, :]
    levels = tally.levels.take(tally.cells["level"])
    at = np.searchsorted(slots, levels["feature"]), levels["segment"], tally.cells["label"]
    np.subtract.at(left[0], at, tally.cells["rows"])
    np.subtract.at(left[1], at, tally.cells["weight"])

    slot, segment, label = np.nonzero(left[0] > 0)
    rows, weight = left[:, slot, segment, label]
    feature, size = slots[slot], len(slot)
    room = slot_rooms(request, feature)
    levels = records(
        LEVEL, size, feature=feature, segment=segment, scale=REAL, zone=FIRST_ZONE, room=room
    )
    cells = records(
        CELL, size, level=np.arange(size), label=label, rows=rows, weight=np.maximum(weight, 0)
    )
    zeros = Tally(levels, pa.nulls(size, TEXT), cells, segments, classes)
    return Tally.join([tally, zeros.zoned(request.zones)])
