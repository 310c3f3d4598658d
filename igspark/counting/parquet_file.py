"""Reads one Parquet file's columns with pyarrow, as Spark would read them or not at all."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs
import pyarrow.parquet as pq

from igspark.counting.request import Obstacle
from igspark.counting.values import flatten

WINDOW_ROWS = 1 << 20
SMALL_FILE, STREAMED_FILE = 1 << 20, 1 << 28  # bytes; past the second, even a column is streamed
SPARK_KEY = b"org.apache.spark."
# Since 1900, Spark's old and new calendars agree.
YEAR_1900 = {"date32[day]": -25_567, "timestamp[us]": -25_567 * 86_400_000_000}


class Stored(NamedTuple):
    """A column to read: its name, and the type Spark gives it. None stands for an ML vector."""

    name: str
    type: pa.DataType | None


class Window(NamedTuple):
    """Some consecutive rows of one row group."""

    group: int
    part: int
    first_row: int
    rows: int


class Reader:
    """Reads one file after another, resolving column names again only when the schema changes."""

    def __init__(self, columns: Mapping[int, Stored], case_sensitive: bool) -> None:
        self.columns, self.case_sensitive = columns, case_sensitive
        self.leaves: dict[int, list[int]] = {}
        self.layout = 0  # changes whenever tables read from now on may differ in kind
        self.trusts_old_dates = False
        self._schema: Any = None
        self._as_dictionary: list[int] = []
        self._filesystem = cache(lambda root: pyarrow.fs.FileSystem.from_uri(root)[0])

    def open(self, path: str, size: int) -> list[Window]:
        source = self._open_source(path)
        if source.size() != size:
            raise Obstacle("a file is not the size that Spark listed")
        if size <= SMALL_FILE:  # one read, not one for each column
            source = pa.BufferReader(source.read_buffer())
        self._start(source, None)
        self.metadata = self._file.metadata
        if self._schema is None or not self.metadata.schema.equals(self._schema):
            self._resolve()
            self._start(source, self.metadata)
        footer = self.metadata.metadata or {}
        modern = footer.get(SPARK_KEY + b"version", b"") >= b"3.1"
        trusts = modern and not any(key.startswith(SPARK_KEY + b"legacy") for key in footer)
        self.layout += trusts != self.trusts_old_dates
        self.trusts_old_dates = trusts
        self._streams: dict[int, tuple[int, int, Iterator[pa.RecordBatch]]] = {}

        windows, first = [], 0
        for group in range(self.metadata.num_row_groups):
            rows = self.metadata.row_group(group).num_rows
            for part, start in enumerate(range(0, rows, WINDOW_ROWS)):
                windows.append(Window(group, part, first + start, min(WINDOW_ROWS, rows - start)))
            first += rows
        return windows

    def is_whole_group(self, window: Window) -> bool:
        return bool(window.rows == self.metadata.row_group(window.group).num_rows)

    def table(self, window: Window, numbers: Sequence[int]) -> pa.Table:
        """Those of these inputs that the file has, in this order, for a whole row group."""
        leaves = [leaf for number in numbers for leaf in self.leaves[number]]
        return self._file.read_row_group(window.group, leaves, use_threads=False)

    def column(self, window: Window, number: int) -> pa.Array | None:
        """One input, or None if the file lacks it. A group's windows must be read in order."""
        if not self.leaves[number]:
            return None
        if self.is_whole_group(window):
            return self.table(window, [number]).column(0)
        group, part, stream = self._streams.get(number, (-1, 0, iter(())))
        if group != window.group:
            part, stream = (
                0,
                self._file.iter_batches(WINDOW_ROWS, [window.group], self.leaves[number], False),
            )
        for _ in range(part, window.part):
            next(stream)
        self._streams[number] = window.group, window.part + 1, stream
        chunks = [next(stream).column(0)]
        while sum(map(len, chunks)) < window.rows:  # pyarrow ends a batch where a dictionary does
            chunks.append(next(stream).column(0))
        if sum(map(len, chunks)) != window.rows:
            raise Obstacle("pyarrow returned uneven batches")
        return pa.chunked_array(chunks)

    def _open_source(self, path: str) -> pa.NativeFile:
        scheme, _, rest = path.partition(":")
        if scheme == "file":
            return pa.OSFile(rest)
        authority, _, name = rest.removeprefix("//").partition("/")
        filesystem = self._filesystem(f"{scheme.replace('s3a', 's3')}://{authority}/")
        return filesystem.open_input_file(f"/{name}" if scheme == "hdfs" else f"{authority}/{name}")

    def _start(self, source: pa.NativeFile, metadata: pq.FileMetaData | None) -> None:
        self._file = pq.ParquetReader()
        self._file.open(
            source,
            metadata=metadata,
            read_dictionary=self._as_dictionary,
            buffer_size=0 if source.size() <= STREAMED_FILE else 1 << 20,
            coerce_int96_timestamp_unit="us",  # as nanoseconds, the year 9999 wraps around
        )

    def _resolve(self) -> None:
        fold = str if self.case_sensitive else str.lower
        found: dict[str, dict[str, list[int]]] = {}
        for leaf, path in enumerate(self._file.column_paths):
            found.setdefault(fold(path[0]), {}).setdefault(path[0], []).append(leaf)
        for number, column in self.columns.items():
            spellings = list(found.get(fold(column.name), {}).values())
            if len(spellings) > 1:
                raise Obstacle(f"a file has several columns named {column.name!r}")
            self.leaves[number] = spellings[0] if spellings else []
        strings = [number for number, column in self.columns.items() if column.type == pa.string()]
        self._as_dictionary = [leaf for number in strings for leaf in self.leaves[number]]
        self._schema = self.metadata.schema
        self.layout += 1


def as_spark_reads(
    values: pa.Array | None, rows: int, column: Stored, trusts_old_dates: bool
) -> pa.Array:
    """A file's column in a form that the kernel takes for Spark's type."""
    wanted = column.type
    if wanted is None and values is not None and pa.types.is_struct(values.type):
        return flatten(values)
    if wanted is not None and (values is None or pa.types.is_null(values.type)):
        return pa.nulls(rows, wanted)
    if values is None or wanted is None or not _widens_to(values.type, wanted):
        raise Obstacle(f"a file stores {column.name!r} in a type that Spark converts its own way")
    values = flatten(values)
    if pa.types.is_temporal(wanted):
        values = values.cast(wanted)
        earliest = pc.min(values).value
        if not trusts_old_dates and earliest is not None and earliest < YEAR_1900[str(wanted)]:
            raise Obstacle(f"{column.name!r} has dates before 1900 that may be in the old calendar")
    elif pa.types.is_decimal(wanted) or pa.types.is_unsigned_integer(values.type):
        values = values.cast(wanted)
    return values


def _widens_to(stored: pa.DataType, wanted: pa.DataType) -> bool:
    types = pa.types
    if types.is_dictionary(stored):
        return types.is_string(wanted) and _widens_to(stored.value_type, wanted)
    if types.is_string(wanted):
        return stored in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
    if types.is_integer(wanted) and types.is_integer(stored):
        return bool(stored.bit_width + types.is_unsigned_integer(stored) <= wanted.bit_width)
    if types.is_decimal(wanted) and types.is_decimal(stored):
        return bool(stored.scale == wanted.scale and stored.precision <= wanted.precision)
    if types.is_timestamp(wanted):
        return types.is_timestamp(stored) and stored.unit in ("ms", "us")
    widenings = (pa.float32(), pa.float64()), (pa.uint64(), pa.decimal128(20, 0))
    return stored == wanted or (stored, wanted) in widenings
