"""Reads Parquet files with pyarrow."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from igspark.counting.feeds import Obstacle
from igspark.counting.feeds.reading import Reader, Stretch
from igspark.counting.lone import LEAST_ROWS

STRETCH_ROWS, COLUMN_BYTES = 1 << 20, 1 << 25
TINY_ROWS = 1000
STREAMED_FILE = 1 << 28  # bytes, past which even a column is streamed
SPARK_KEY, FIELD_ID = b"org.apache.spark.", b"PARQUET:field_id"


class ParquetReader(Reader):
    """It resolves column names again only when the schema changes."""

    _schema: Any = None
    _as_dictionary: Sequence[int] = []

    def open(self, path: str, size: int) -> list[Stretch]:
        with self._guarded():
            source = self._source(path, size)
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
        self._expected = -1  # the row group that is being fetched
        return stretches

    def table(self, stretch: Stretch, numbers: Sequence[int]) -> pa.Table:
        leaves = [leaf for number in numbers for leaf in self.leaves[number]]
        self._expect(stretch.group)
        with self._guarded():
            return self._file.read_row_group(stretch.group, leaves, use_threads=False)

    def column(self, stretch: Stretch, number: int) -> pa.ChunkedArray | None:
        """A group is quickest to read in order."""
        if not (stretch.step and self.leaves[number]):
            return super().column(stretch, number)
        self._expect(stretch.group)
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

    def _expect(self, group: int) -> None:
        if self._remote is None or group == self._expected:
            return
        chunks, ranges, self._expected = self._file.metadata.row_group(group), set(), group
        for chunk in (chunks.column(leaf) for own in self.leaves.values() for leaf in own):
            start = min(chunk.data_page_offset, chunk.dictionary_page_offset or 1 << 62)
            ranges.add((start, start + chunk.total_compressed_size))
        self._remote.expect(ranges)

    def _divide(self, metadata: pq.FileMetaData) -> tuple[list[Stretch], set[int]]:
        """The file's stretches, and the leaves that are not to be read as dictionaries."""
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
            if metadata.num_rows < TINY_ROWS:  # one dictionary for many files is quicker
                bulky.update(self._strings)
            if rows >= LEAST_ROWS:  # a text that was not worth a dictionary may well be an ID
                bulky.update(
                    n for n in self._strings if group.column(n).total_uncompressed_size > 8 * rows
                )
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
        goes_by_id = any(own.field.id is not None for own in self.columns.values())
        fields = (own for own in self._file.schema_arrow if own.metadata) if goes_by_id else ()
        ids = {own.name: int(own.metadata[FIELD_ID]) for own in fields if FIELD_ID in own.metadata}
        self._find_leaves([path[0] for path in paths], ids)
        self._strings, self._vectors = list[int](), list[int]()
        for number, (_, kind) in self.columns.items():
            self._strings += self.leaves[number] * (kind == pa.string())
            self._vectors += self.leaves[number] * (kind is None)
        self._schema, self._paths = schema, paths
