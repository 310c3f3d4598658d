"""Cells that Spark sends as Arrow batches.

The JVM pays mostly per column of a row, so columns of one type travel packed in one array.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from igspark.counting.columns import SourceColumn, project
from igspark.counting.feeds import BATCH_BYTES
from igspark.counting.plan import Fetch
from igspark.counting.schema import VECTOR
from igspark.counting.values import TEXT, flatten

BATCH_ROWS = 1 << 20
PACK_FROM = 4
VECTOR_FIELDS = ("size", "indices", "values")


def pack(
    df: DataFrame, inputs: Mapping[int, SourceColumn], alone: Collection[int] = ()
) -> tuple[DataFrame, "Packs"]:
    """What to send of the inputs, and how it is packed. Those that go `alone` keep their type."""
    frame, names = project(df, inputs)
    by_type: dict[str, list[int]] = {}
    for number, column in inputs.items():
        if number != VECTOR:
            is_packed = column.is_plain and number not in alone
            alike = column.data_type.simpleString() if is_packed else names[number]
            by_type.setdefault(alike, []).append(number)
    packs = [numbers for numbers in by_type.values() if len(numbers) >= PACK_FROM]
    sql = [f"array({', '.join(names[number] for number in numbers)})" for numbers in packs]
    single = [n for numbers in by_type.values() if len(numbers) < PACK_FROM for n in numbers]
    sql += [names[number] for number in single]
    sql += [f"{names[VECTOR]}.{field}" for field in VECTOR_FIELDS if VECTOR in inputs]
    sent = frame.selectExpr(*(f"{own} AS p{place}" for place, own in enumerate(sql)))
    return sent, Packs([*packs, *([number] for number in single)])


class Packs(NamedTuple):
    inputs: list[list[int]]  # those in each column sent; a vector's fields come after them

    def gathered(self, sent: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Fetch]]:
        """The rows in batches that are worth counting, each as its size and its columns."""
        held: list[list[pa.Array]] = []
        sizes: list[int] = []
        held_bytes, by_column = 0, lru_cache(maxsize=8)(_column_major_order)
        for batch in sent:
            columns = batch.columns
            for place, numbers in enumerate(self.inputs):
                if len(numbers) > 1:
                    cells = _shrunk(columns[place].flatten(), len(batch))
                    columns[place] = cells.take(by_column(len(batch), len(numbers)))
            held.append(columns)
            sizes.append(len(batch))
            held_bytes += sum(column.nbytes for column in columns)
            if held_bytes >= BATCH_BYTES or sum(sizes) >= BATCH_ROWS:
                yield sum(sizes), self._fetcher(held, sizes)
                held, sizes, held_bytes = [], [], 0
        if sum(sizes):
            yield sum(sizes), self._fetcher(held, sizes)

    def _fetcher(self, held: list[list[pa.Array]], sizes: list[int]) -> Fetch:
        where = {n: (place, i) for place, own in enumerate(self.inputs) for i, n in enumerate(own)}

        def cells(place: int, slot: int = 0) -> pa.Array:
            return joined(
                [own[place].slice(slot * n, n) for own, n in zip(held, sizes, strict=True)]
            )

        def column(number: int) -> pa.Array:
            if number != VECTOR:
                return cells(*where[number])
            fields = [cells(len(self.inputs) + place) for place in range(len(VECTOR_FIELDS))]
            return pa.StructArray.from_arrays(fields, VECTOR_FIELDS)

        return column


def joined(chunks: list[pa.Array]) -> pa.Array:
    """One array, from chunks that may each have been shrunk in its own way."""
    if len({chunk.type for chunk in chunks}) > 1:
        common = pa.int64() if pa.types.is_integer(chunks[0].type) else TEXT
        chunks = [chunk.cast(common) for chunk in chunks]
    return flatten(pa.chunked_array(chunks))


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
