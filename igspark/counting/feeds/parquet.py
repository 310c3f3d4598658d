"""Reads one Parquet file's columns with pyarrow, as Spark would read them or not at all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs
import pyarrow.parquet as pq

from igspark.counting.feeds import Obstacle
from igspark.counting.values import flatten, raw_integers

STRETCH_ROWS, COLUMN_BYTES = 1 << 20, 1 << 25
SMALL_FILE, STREAMED_FILE = 1 << 20, 1 << 28  # bytes; past the second, even a column is streamed
SPARK_KEY = b"org.apache.spark."
DAMAGED = "is damaged: a page does not match its checksum. Write the file again."
# Since 1900, Spark's old and new calendars agree.
YEAR_1900 = {"date32[day]": -25_567, "timestamp[us]": -25_567 * 86_400_000_000}


class Stored(NamedTuple):
    """A column to read: its name, and the type Spark gives it. None stands for an ML vector."""

    name: str
    type: pa.DataType | None


class Stretch(NamedTuple):
    """Consecutive rows of one row group, few enough for any one column of them to fit in memory."""

    group: int
    part: int
    first_row: int
    rows: int
    size: int  # about how many bytes its texts and vectors take
    step: int  # the rows of each stretch of its group; 0 if it is the only one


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

    def open(self, path: str, size: int) -> list[Stretch]:
        self._path = path
        with self._guarded():
            source = self._open_source(path)
            if source.size() != size:
                raise Obstacle("a file is not the size that Spark listed")
            if size <= SMALL_FILE:  # one read, not one for each column
                source = pa.BufferReader(source.read_buffer())
            self._start(source, None)
            metadata, paths = self._file.metadata, self._file.column_paths
            # Schemas are equal if their leaves are, whichever structs those are in.
            if not (self._schema and metadata.schema.equals(self._schema) and paths == self._paths):
                self._resolve(metadata.schema, paths)
            stretches, bulky = self._divide(metadata)
            # A dictionary of long texts would grow from stretch to stretch.
            as_dictionary = [leaf for leaf in self._strings if leaf not in bulky]
            if as_dictionary != self._as_dictionary:
                self._as_dictionary, self.layout = as_dictionary, self.layout + 1
                self._start(source, metadata)
        footer = metadata.metadata or {}
        modern = footer.get(SPARK_KEY + b"version", b"") >= b"3.1"
        trusts = modern and not any(key.startswith(SPARK_KEY + b"legacy") for key in footer)
        self.layout += trusts != self.trusts_old_dates
        self.trusts_old_dates = trusts
        self._streams: dict[int, tuple[int, int, Iterator[pa.RecordBatch]]] = {}
        return stretches

    def table(self, stretch: Stretch, numbers: Sequence[int]) -> pa.Table:
        """Those of these inputs that the file has, in this order, for a whole row group."""
        leaves = [leaf for number in numbers for leaf in self.leaves[number]]
        with self._guarded():
            return self._file.read_row_group(stretch.group, leaves, use_threads=False)

    def column(self, stretch: Stretch, number: int) -> pa.ChunkedArray | None:
        """One input, or None if the file lacks it. A group is quickest to read in order."""
        if not self.leaves[number]:
            return None
        if not stretch.step:
            return self.table(stretch, [number]).column(0)
        group, part, stream = self._streams.get(number, (-1, 0, iter(())))
        if group != stretch.group or part > stretch.part:
            part, leaves = 0, self.leaves[number]
            stream = self._file.iter_batches(stretch.step, [stretch.group], leaves, False)
        with self._guarded():
            for rows in [stretch.step] * (stretch.part - part) + [stretch.rows]:
                chunks = [next(stream).column(0)]
                while sum(map(len, chunks)) < rows:  # pyarrow ends a batch where a dictionary does
                    chunks.append(next(stream).column(0))
                if sum(map(len, chunks)) != rows:
                    raise Obstacle("pyarrow returned uneven batches")
        self._streams[number] = stretch.group, stretch.part + 1, stream
        return pa.chunked_array(chunks)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            said = str(error).strip().partition("\n")[0]
            if "CRC checksum" in said:
                raise Obstacle(f"{self._path} {DAMAGED}") from error
            raise Obstacle(f"pyarrow could not read the files ({said})") from error

    def _divide(self, metadata: pq.FileMetaData) -> tuple[list[Stretch], set[int]]:
        """The file's stretches, and the leaves that are too large to read a group at a time."""
        stretches, bulky, first = [], set[int](), 0
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            rows, size = group.num_rows, group.total_byte_size
            sizes = {leaf: 16 * group.column(leaf).num_values for leaf in self._vectors}
            if size > COLUMN_BYTES:  # then it matters how much of that is in the columns to read
                sizes |= {own: group.column(own).total_uncompressed_size for own in self._strings}
                size = 0
            size += sum(sizes.values())
            bulky.update(leaf for leaf, own in sizes.items() if own > COLUMN_BYTES)
            step = min(
                STRETCH_ROWS, 1 + rows * COLUMN_BYTES // max([COLUMN_BYTES, *sizes.values()])
            )
            for part, start in enumerate(range(0, rows, step)):
                own = min(step, rows - start)
                stretches.append(
                    Stretch(
                        number, part, first + start, own, size * own // rows, step * (step < rows)
                    )
                )
            first += rows
        return stretches, bulky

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
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # as nanoseconds, the year 9999 wraps around
            page_checksum_verification=True,
        )

    def _resolve(self, schema: pq.ParquetSchema, paths: list[list[str]]) -> None:
        fold = str if self.case_sensitive else str.lower
        found: dict[str, list[int]] = {}
        for leaf, path in enumerate(paths):
            found.setdefault(fold(path[0]), []).append(leaf)
        self._strings, self._vectors = list[int](), list[int]()
        for number, (name, kind) in self.columns.items():
            leaves = self.leaves[number] = found.get(fold(name), [])
            if len(leaves) > (1 if kind else 4):
                raise Obstacle(f"a file has several columns named {name!r}", number)
            self._strings += leaves * (kind == pa.string())
            self._vectors += leaves * (kind is None)
        self._schema, self._paths, self.layout = schema, paths, self.layout + 1


def as_spark_reads(
    values: pa.ChunkedArray | None, rows: int, column: Stored, number: int, trusts_old_dates: bool
) -> pa.Array:
    """A file's column in a form that the kernel takes for Spark's type."""
    name, wanted = column
    if wanted is None and values is not None and pa.types.is_struct(values.type):
        return flatten(values)
    if wanted is not None and (values is None or pa.types.is_null(values.type)):
        return pa.nulls(rows, wanted)
    if values is None or wanted is None or not _widens_to(values.type, wanted):
        raise Obstacle(f"a file stores {name!r} in a type that Spark converts its own way", number)
    try:
        if pa.types.is_dictionary(values.type):
            # pyarrow drops a value that a dictionary repeats, but does not renumber the others.
            for chunk in values.chunks:
                if raw_integers(chunk.indices).max(initial=0) >= len(chunk.dictionary):
                    pa.DictionaryArray.from_arrays(chunk.indices, chunk.dictionary, safe=True)
        cast = pa.types.is_temporal(wanted) or pa.types.is_decimal(wanted)
        cast = cast or pa.types.is_unsigned_integer(values.type)
        values = flatten(values.cast(wanted) if cast else values)
    except pa.ArrowException as error:
        raise Obstacle(f"pyarrow reads {name!r} its own way", number) from error
    if pa.types.is_temporal(wanted) and not trusts_old_dates:
        earliest = pc.min(values).value
        if earliest is not None and earliest < YEAR_1900[str(wanted)]:
            raise Obstacle(f"{name!r} has dates before 1900, maybe in the old calendar", number)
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
