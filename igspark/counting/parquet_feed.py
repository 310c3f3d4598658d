"""The Parquet feed: tasks read the files with pyarrow, so feature cells never enter the JVM.

A plain scan is divided among the tasks by bytes. With a row filter or computed columns, Spark
picks the rows and sends their numbers and those columns, and pyarrow reads the other cells.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.parquet_file import Reader, Stored, Window, as_spark_reads
from igspark.counting.parquet_scan import ScanFile
from igspark.counting.request import BATCH_CELLS, Batch, Obstacle, Request
from igspark.counting.values import flatten
from igspark.errors import first_line
from igspark.measures.arrays import Array

OPEN_COST = 1 << 20  # opening a file takes about as long as reading this many bytes
SLICE_HISTOGRAMS = 64
SMALL_WINDOW_ROWS = 1 << 16  # below this, reading column by column is mostly overhead


class Piece(NamedTuple):
    """What a task counts of one window of the open file."""

    file: ScanFile
    window: Window
    inputs: Sequence[int]
    adds_totals: bool = True
    picked: Array | None = None  # rows within the window
    computed: pa.Table | None = None


@dataclass(frozen=True)
class ParquetFeed:
    request: Request
    files: Sequence[ScanFile]
    stored: Mapping[int, Stored]
    constant: Mapping[int, Stored]  # partition columns
    computed: Sequence[int]
    case_sensitive: bool

    def batches_of_span(self, task: int, tasks: int) -> Iterator[Batch]:
        """This task's equal share of all the files, laid end to end once for each slice.

        Histograms of all the columns of a wide table would not fit in a task, and would be sent
        on after every few rows. So a task counts a slice of the columns over many more rows.
        """
        request, size = self.request, sum(file.size + OPEN_COST for file in self.files)
        slices = 1 if request.vector_size else 1 + int(request.likely_histograms / SLICE_HISTOGRAMS)
        begin, end = (size * slices * number // tasks for number in (task, task + 1))
        # Shuffled, so that any stretch of columns is a fair mix of cheap and costly ones.
        inputs = np.random.RandomState(0).permutation(request.feature_inputs).tolist()
        for number in range(begin // max(size, 1), -(-end // max(size, 1))):
            own = inputs[number::slices]
            stored = {
                n: self.stored[n] for n in (*own, *request.context_inputs) if n in self.stored
            }
            feed, reader = replace(self, stored=stored), Reader(stored, self.case_sensitive)
            pieces = feed._span_pieces(reader, own, begin - number * size, end - number * size)
            for batch in _guarded(feed._batches(reader, pieces)):
                yield batch._replace(adds_totals=batch.adds_totals and number == 0)

    def batches_of_picked(self, picked: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
        """Rows that Spark picked, as columns: the file's URI, the row number, computed inputs."""
        reader = Reader(self.stored, self.case_sensitive)
        return _guarded(self._batches(reader, self._picked_pieces(reader, picked)))

    def _span_pieces(
        self, reader: Reader, inputs: list[int], begin: int, end: int
    ) -> Iterator[Piece]:
        costs = np.array([file.size + OPEN_COST for file in self.files])
        starts = np.cumsum(costs) - costs
        for number in np.flatnonzero((starts + costs > begin) & (starts < end)).tolist():
            file, cost, start = self.files[number], int(costs[number]), int(starts[number])
            windows = reader.open(file.path, file.size)
            # Number the file's (row group, column) pairs in order, and take this task's stretch.
            pairs = reader.metadata.num_row_groups * len(inputs)
            first, last = ((edge - start) * pairs // cost for edge in (begin, end))
            for window in windows:
                low, high = (edge - window.group * len(inputs) for edge in (first, last))
                starts_here = low <= 0 < high
                if self._is_small(reader, window):
                    own = inputs if starts_here else []
                else:
                    own = inputs[max(low, 0) : max(high, 0)]
                if own:
                    yield Piece(file, window, own, starts_here)

    def _picked_pieces(self, reader: Reader, picked: Iterable[pa.RecordBatch]) -> Iterator[Piece]:
        files = {file.path.replace("file:///", "file:/"): file for file in self.files}
        for uri, runs in groupby(_runs_by_file(picked), key=lambda run: run[0]):
            file = files.get(unquote(uri).replace("file:///", "file:/"))
            if file is None:
                raise Obstacle("Spark read a file that it had not listed")
            windows = reader.open(file.path, file.size)
            firsts = np.array([window.first_row for window in windows])
            parts = (part for _, rows in runs for part in _runs_by_window(rows, firsts))
            for number, own in groupby(parts, key=lambda part: part[0]):
                rows, window = pa.Table.from_batches([rows for _, rows in own]), windows[number]
                offsets = rows.column(0).to_numpy() - window.first_row
                within = None if np.array_equal(offsets, np.arange(window.rows)) else offsets
                yield Piece(file, window, self.request.feature_inputs, True, within, rows)

    def _batches(self, reader: Reader, pieces: Iterable[Piece]) -> Iterator[Batch]:
        """Large pieces are read a column at a time; small ones whole, and counted together."""
        held: list[tuple[Piece, pa.Table]] = []
        held_rows, layout = 0, -1
        read, trusts_old_dates = list(self.stored), False
        for piece in pieces:
            small = self._is_small(reader, piece.window)
            if held and (layout != reader.layout or held_rows * self._width >= BATCH_CELLS):
                yield self._joined(held, read, trusts_old_dates)
                held, held_rows = [], 0
            if not small:
                column = partial(self._read_column, reader, piece)
                yield Batch(_rows_of(piece), column, piece.inputs, piece.adds_totals)
                continue
            if layout != reader.layout:
                layout, trusts_old_dates = reader.layout, reader.trusts_old_dates
                read = [number for number in self.stored if reader.leaves[number]]
            held.append((piece, reader.table(piece.window, read)))
            held_rows += piece.window.rows
        if held:
            yield self._joined(held, read, trusts_old_dates)

    def _read_column(self, reader: Reader, piece: Piece, number: int) -> pa.Array:
        if number not in self.stored:
            return self._unstored(piece, number)
        try:
            values = reader.column(piece.window, number)
        except (OSError, pa.ArrowException) as error:
            raise _unreadable(error) from error
        values = as_spark_reads(
            values, piece.window.rows, self.stored[number], reader.trusts_old_dates
        )
        return values if piece.picked is None else values.take(piece.picked)

    def _joined(
        self, held: list[tuple[Piece, pa.Table]], read: list[int], trusts_old_dates: bool
    ) -> Batch:
        pieces = [piece for piece, _ in held]
        # A column that two inputs share is read once, so find columns by name.
        table = pa.concat_tables([table for _, table in held])
        place = {name: i for i, name in enumerate(dict.fromkeys(self.stored[n].name for n in read))}
        sizes = [piece.window.rows for piece in pieces]
        picked = None
        if any(piece.picked is not None for piece in pieces):
            own = [np.arange(p.window.rows) if p.picked is None else p.picked for p in pieces]
            picked = np.concatenate(own) + np.repeat(np.cumsum(sizes) - sizes, list(map(len, own)))

        def column(number: int) -> pa.Array:
            if number not in self.stored:
                return pa.concat_arrays([self._unstored(piece, number) for piece in pieces])
            stored = self.stored[number]
            values = table.column(place[stored.name]) if stored.name in place else None
            values = as_spark_reads(values, sum(sizes), stored, trusts_old_dates)
            return values if picked is None else values.take(picked)

        return Batch(sum(map(_rows_of, pieces)), column, pieces[0].inputs)

    def _unstored(self, piece: Piece, number: int) -> pa.Array:
        if piece.computed is not None and number in self.computed:
            return flatten(piece.computed.column(1 + self.computed.index(number)))
        name, kind = self.constant[number]
        value = piece.file.partition[name]
        one = pa.array([value]).cast(kind) if isinstance(value, str) else pa.array([value], kind)
        if kind == pa.string() and value is not None:
            return pa.DictionaryArray.from_arrays(np.zeros(_rows_of(piece), np.int32), one)
        repeated = pa.repeat(one[0], _rows_of(piece))
        return repeated.dictionary_encode() if kind == pa.string() else repeated

    def _is_small(self, reader: Reader, window: Window) -> bool:
        few_cells = window.rows < SMALL_WINDOW_ROWS and window.rows * self._width < BATCH_CELLS
        return few_cells and reader.is_whole_group(window)

    @property
    def _width(self) -> int:
        return max(16, len(self.stored), min(self.request.vector_size, 256))


def _rows_of(piece: Piece) -> int:
    return piece.window.rows if piece.picked is None else len(piece.picked)


def _runs_by_file(picked: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch]]:
    for batch in picked:
        runs, start = pc.run_end_encode(batch.column(0)), 0
        rest = batch.select(range(1, batch.num_columns))
        for uri, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            yield uri, rest.slice(start, end - start)
            start = end


def _runs_by_window(rows: pa.RecordBatch, firsts: Array) -> Iterator[tuple[int, pa.RecordBatch]]:
    starts = np.append(np.searchsorted(rows.column(0).to_numpy(), firsts), len(rows))
    for window in np.flatnonzero(np.diff(starts)).tolist():
        yield window, rows.slice(starts[window], starts[window + 1] - starts[window])


def _guarded(batches: Iterator[Batch]) -> Iterator[Batch]:
    try:
        yield from batches
    except (OSError, pa.ArrowException) as error:
        raise _unreadable(error) from error


def _unreadable(error: Exception) -> Obstacle:
    return Obstacle(f"pyarrow could not read the files ({first_line(error)})")
