"""The DataFrame feed: Spark sends the cells as Arrow batches.

The JVM pays mostly per column of a row, so columns of one type travel packed in one array.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from igspark.counting.columns import Column, project
from igspark.counting.request import BATCH_CELLS, VECTOR, Batch, Request
from igspark.counting.values import TEXT, flatten

BATCH_BYTES = 4 * BATCH_CELLS
BATCH_ROWS = 1 << 20
PACK_FROM = 4
VECTOR_FIELDS = ("size", "indices", "values")


def pack(
    df: DataFrame, inputs: Mapping[int, Column], request: Request
) -> tuple[DataFrame, "DataFrameFeed"]:
    """The DataFrame to send, and the feed that unpacks it."""
    frame, names = project(df, inputs)
    by_type: dict[str, list[int]] = {}
    for number, column in inputs.items():
        if number != VECTOR:
            alike = column.data_type.simpleString() if column.is_plain else names[number]
            by_type.setdefault(alike, []).append(number)
    packs = [numbers for numbers in by_type.values() if len(numbers) >= PACK_FROM]
    packs += [[n] for numbers in by_type.values() if len(numbers) < PACK_FROM for n in numbers]

    sql = [", ".join(names[number] for number in numbers) for numbers in packs]
    sql = [
        f"array({own})" if len(numbers) > 1 else own
        for own, numbers in zip(sql, packs, strict=True)
    ]
    if VECTOR in inputs:
        sql += [f"{names[VECTOR]}.{field}" for field in VECTOR_FIELDS]
    packed = frame.selectExpr(*(f"{own} AS p{place}" for place, own in enumerate(sql)))
    return packed, DataFrameFeed(request, packs)


@dataclass(frozen=True)
class DataFrameFeed:
    request: Request
    packs: list[list[int]]  # the inputs in each column sent; a vector's fields come after them

    def batches(self, sent: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
        by_column = lru_cache(maxsize=8)(_column_major_order)
        held: list[list[pa.Array]] = []
        sizes: list[int] = []
        held_bytes = 0
        for batch in sent:
            columns = batch.columns
            for place, numbers in enumerate(self.packs):
                if len(numbers) > 1:
                    cells = _shrunk(columns[place].flatten(), len(batch))
                    columns[place] = cells.take(by_column(len(batch), len(numbers)))
            held.append(columns)
            sizes.append(len(batch))
            held_bytes += sum(column.nbytes for column in columns)
            if held_bytes >= BATCH_BYTES or sum(sizes) >= BATCH_ROWS:
                yield self._joined(held, sizes)
                held, sizes, held_bytes = [], [], 0
        if sum(sizes):
            yield self._joined(held, sizes)

    def _joined(self, held: list[list[pa.Array]], sizes: list[int]) -> Batch:
        where = {
            n: (place, i) for place, numbers in enumerate(self.packs) for i, n in enumerate(numbers)
        }

        def joined(place: int, slot: int = 0) -> pa.Array:
            chunks = [
                own[place].slice(slot * rows, rows) for own, rows in zip(held, sizes, strict=True)
            ]
            if len({chunk.type for chunk in chunks}) > 1:
                common = pa.int64() if pa.types.is_integer(chunks[0].type) else TEXT
                chunks = [chunk.cast(common) for chunk in chunks]
            return flatten(pa.chunked_array(chunks))

        def column(number: int) -> pa.Array:
            if number != VECTOR:
                return joined(*where[number])
            fields = [joined(len(self.packs) + place) for place in range(len(VECTOR_FIELDS))]
            return pa.StructArray.from_arrays(fields, VECTOR_FIELDS)

        return Batch(sum(sizes), column, self.request.feature_inputs)


def _column_major_order(rows: int, columns: int) -> pa.Array:
    return pa.array(np.arange(rows * columns, dtype=np.int32).reshape(rows, columns).T.ravel())


def _shrunk(cells: pa.Array, rows: int) -> pa.Array:
    """Cells in as few bytes as will hold them, which makes them cheaper to reorder and keep."""
    if pa.types.is_integer(cells.type):
        extremes = [own or 0 for own in pc.min_max(cells).as_py().values()]
        narrow = np.min_scalar_type(min(extremes[0], -1 - extremes[1], -1))
        return cells.cast(pa.from_numpy_dtype(narrow), safe=False)
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    # An ID would bloat the dictionary that all the pack's columns share.
    is_varied = len(cells.slice(0, len(cells) // 8).unique()) > rows // 10
    return cells if is_varied else cells.dictionary_encode()
