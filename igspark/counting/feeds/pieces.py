"""In a task of the direct feed: which pieces of which files to read, and their batches.

A plain scan is divided among the tasks by bytes. Otherwise Spark picks the rows, and sends their
addresses with any columns that only it can give.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.feeds import BATCH_BYTES, BATCH_CELLS, Batch, Obstacle
from igspark.counting.feeds.packing import Packs, joined
from igspark.counting.feeds.parquet import Reader, Stored, Stretch, as_spark_reads
from igspark.counting.plan import Fetch
from igspark.jvm.plans import ScanFile
from igspark.measures.arrays import Array, run_starts

OPEN_COST = 1 << 20  # opening a file takes about as long as reading this many bytes
FEW_ROWS = 1 << 16  # below this, reading column by column is mostly overhead
ROW_NUMBER = -(1 << 30)  # as an input


class Piece(NamedTuple):
    """What a task counts of one stretch of the open file."""

    file: int
    stretch: Stretch
    features: Sequence[int]
    adds_totals: bool = True
    picked: Array | None = None  # rows within the stretch
    riding: Fetch | None = None  # the columns that came with their addresses

    @property
    def rows(self) -> int:
        return self.stretch.rows if self.picked is None else len(self.picked)


@dataclass(frozen=True)
class Pieces:
    files: Sequence[ScanFile]
    features: Sequence[int]
    context: Sequence[int]
    stored: Mapping[int, Stored]
    constant: Mapping[int, pa.Array]  # a partition column's value in each file
    case_sensitive: bool

    def of_spans(self, tasks: int, slices: int, sent: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
        """Each sent task's equal share of all the files, laid end to end once for each slice.

        Histograms of all the columns of a wide table would not fit in a task, and would be sent
        on after every few rows. So a task counts a slice of the columns over many more rows.
        """
        size = max(1, sum(file.size + OPEN_COST for file in self.files))
        # Shuffled, so that any run of columns is a fair mix of cheap and costly ones.
        features = np.random.RandomState(0).permutation(self.features).tolist()
        for task in (task for batch in sent for task in batch.column(0).to_pylist()):
            begin, end = (size * slices * number // tasks for number in (task, task + 1))
            for number in range(begin // size, -(-end // size)):
                own = features[number::slices]
                idle = set(features).difference(own, self.context)
                stored = {n: column for n, column in self.stored.items() if n not in idle}
                part, reader = (
                    replace(self, features=own, stored=stored),
                    Reader(stored, self.case_sensitive),
                )
                pieces = part._span(reader, begin - number * size, end - number * size)
                for batch in part._batches(reader, pieces):
                    yield batch._replace(adds_totals=batch.adds_totals and number == 0)

    def of_addresses(self, packs: Packs, sent: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
        """Spark sends each row's file, its number there, and the packs."""
        reader = Reader(self.stored, self.case_sensitive)
        packs = Packs([[ROW_NUMBER], *packs.inputs])
        return self._batches(reader, self._addressed(reader, packs, sent))

    def _span(self, reader: Reader, begin: int, end: int) -> Iterator[Piece]:
        costs = np.array([file.size + OPEN_COST for file in self.files], np.int64)
        starts, features = np.cumsum(costs) - costs, self.features
        for file in np.flatnonzero((starts + costs > begin) & (starts < end)).tolist():
            stretches = reader.open(*self.files[file][:2])
            # Number the file's (row group, column) pairs in order, and take this task's run.
            pairs = (stretches[-1].group + 1) * len(features) if stretches else 0
            first, last = (
                (at - int(starts[file])) * pairs // int(costs[file]) for at in (begin, end)
            )
            for stretch in stretches:
                low, high = (edge - stretch.group * len(features) for edge in (first, last))
                own, starts_here = features[max(low, 0) : max(high, 0)], low <= 0 < high
                if self._is_small(stretch):
                    own = features if starts_here else []
                if own:
                    yield Piece(file, stretch, own, starts_here)

    def _addressed(
        self, reader: Reader, packs: Packs, sent: Iterable[pa.RecordBatch]
    ) -> Iterator[Piece]:
        places = {file.path.replace(":///", ":/"): n for n, file in enumerate(self.files)}
        for uri, runs in groupby(_runs_by_file(sent), key=lambda run: run[0]):
            file = places.get(unquote(uri).replace(":///", ":/"))
            if file is None:
                raise Obstacle("Spark read a file that it had not listed")
            stretches = reader.open(*self.files[file][:2])
            firsts = np.array([stretch.first_row for stretch in stretches])
            parts = (part for _, rows in runs for part in _runs_by_stretch(rows, firsts))
            for number, own in groupby(parts, key=lambda part: part[0]):
                for _, riding in packs.gathered(rows for _, rows in own):
                    stretch = stretches[number]
                    picked = riding(ROW_NUMBER).to_numpy() - stretch.first_row
                    is_all = np.array_equal(picked, np.arange(stretch.rows))
                    yield Piece(
                        file, stretch, self.features, True, None if is_all else picked, riding
                    )

    def _batches(self, reader: Reader, pieces: Iterable[Piece]) -> Iterator[Batch]:
        """Large pieces are read a column at a time; small ones whole, and counted together."""
        held: list[tuple[Piece, pa.Table]] = []
        fullness, layout, read, trusts_old_dates = 0.0, -1, list[int](), False
        for piece in pieces:
            if held and (layout != reader.layout or fullness >= 1):
                yield self._joined(held, read, trusts_old_dates)
                held, fullness = [], 0
            if not self._is_small(piece.stretch):
                column = partial(self._column, reader, piece)
                yield Batch(piece.rows, column, piece.features, piece.adds_totals)
                continue
            if layout != reader.layout:
                layout, trusts_old_dates = reader.layout, reader.trusts_old_dates
                read = [n for n in self.stored if reader.leaves[n]]
            held.append((piece, reader.table(piece.stretch, read)))
            fullness += self._fullness(piece.stretch)
        if held:
            yield self._joined(held, read, trusts_old_dates)

    def _column(self, reader: Reader, piece: Piece, number: int) -> pa.Array:
        if number not in self.stored:
            return self._unstored([piece], number)
        values, rows = reader.column(piece.stretch, number), piece.stretch.rows
        values = as_spark_reads(values, rows, self.stored[number], number, reader.trusts_old_dates)
        return values if piece.picked is None else values.take(piece.picked)

    def _joined(
        self, held: list[tuple[Piece, pa.Table]], read: list[int], trusts_old_dates: bool
    ) -> Batch:
        pieces, table = [piece for piece, _ in held], pa.concat_tables([own for _, own in held])
        # A column that two inputs share is read once, so find columns by name.
        place = {name: i for i, name in enumerate(dict.fromkeys(self.stored[n].name for n in read))}
        sizes, picked = [piece.stretch.rows for piece in pieces], None
        if any(piece.picked is not None for piece in pieces):
            own = [np.arange(p.rows) if p.picked is None else p.picked for p in pieces]
            picked = np.concatenate(own) + np.repeat(np.cumsum(sizes) - sizes, list(map(len, own)))

        def column(number: int) -> pa.Array:
            if number not in self.stored:
                return self._unstored(pieces, number)
            stored = self.stored[number]
            values = table.column(place[stored.name]) if stored.name in place else None
            values = as_spark_reads(values, sum(sizes), stored, number, trusts_old_dates)
            return values if picked is None else values.take(picked)

        return Batch(sum(piece.rows for piece in pieces), column, self.features)

    def _unstored(self, pieces: list[Piece], number: int) -> pa.Array:
        if number not in self.constant:
            return joined([piece.riding(number) for piece in pieces if piece.riding])
        values = self.constant[number].take([piece.file for piece in pieces])
        values = values.dictionary_encode() if values.type == pa.string() else values
        return values.take(np.repeat(np.arange(len(pieces)), [piece.rows for piece in pieces]))

    def _is_small(self, stretch: Stretch) -> bool:
        return stretch.rows < FEW_ROWS and not stretch.step and self._fullness(stretch) < 1

    def _fullness(self, stretch: Stretch) -> float:
        """The share of a batch that all the stretch's columns would fill."""
        cells = stretch.rows * max(16, len(self.stored))
        return max(cells / BATCH_CELLS, stretch.size / (2 * BATCH_BYTES))


def _runs_by_file(sent: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch]]:
    for batch in sent:
        runs, rest = pc.run_end_encode(batch.column(0)), batch.select(range(1, batch.num_columns))
        ends = pairwise([0, *runs.run_ends.to_pylist()])
        for uri, (start, end) in zip(runs.values.to_pylist(), ends, strict=True):
            yield uri, rest[start:end]


def _runs_by_stretch(rows: pa.RecordBatch, firsts: Array) -> Iterator[tuple[int, pa.RecordBatch]]:
    stretch = np.searchsorted(firsts, rows.column(0).to_numpy(), "right") - 1
    for start, end in pairwise([*np.flatnonzero(run_starts(stretch)).tolist(), len(rows)]):
        yield int(stretch[start]), rows[start:end]
