"""In a task of the direct feed: which pieces of which files to read, and their batches."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.feeds import BATCH_BYTES, BATCH_CELLS, Batch, Obstacle
from igspark.counting.feeds.orc import OrcReader
from igspark.counting.feeds.packing import joined
from igspark.counting.feeds.parquet import ParquetReader
from igspark.counting.feeds.reading import Reader, Stored, Stretch, as_spark_reads
from igspark.counting.plan import Fetch
from igspark.jvm.relations import ScanFile
from igspark.measures.arrays import Array, run_starts
from igspark.stores import Store

OPEN_COST = 1 << 20  # opening a file takes about as long as reading this many bytes
FEW_ROWS = 1 << 16  # below this, reading column by column is mostly overhead
READERS: dict[str, type[Reader]] = {"parquet": ParquetReader, "orc": OrcReader}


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
class Source:
    """The files of one relation, and the inputs that they hold."""

    format: str
    files: Sequence[ScanFile]
    stores: Mapping[str, Store]
    stored: Mapping[int, Stored]
    constant: Mapping[int, pa.Array]  # a partition column's value in each file
    case_sensitive: bool

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def cost(self) -> int:
        return self.size + OPEN_COST * len(self.files)

    def only(self, inputs: Collection[int]) -> "Source":
        stored = {n: own for n, own in self.stored.items() if n in inputs}
        constant = {n: own for n, own in self.constant.items() if n in inputs}
        return replace(self, stored=stored, constant=constant)

    def reader(self) -> Reader:
        return READERS[self.format](self.stored, self.case_sensitive, self.stores)

    def of_span(self, features: Sequence[int], begin: int, end: int) -> Iterator[Batch]:
        """What lies between two points of the files, laid end to end by cost."""
        reader = self.reader()
        return self._batches(reader, self._span(reader, features, begin, end))

    def of_rows(
        self,
        features: Sequence[int],
        files: Array,
        rows: Array,
        riding: Callable[[int, int], Fetch],
    ) -> Iterator[Batch]:
        """The rows at these sorted addresses. `riding` gives the other inputs of a run of them."""
        reader = self.reader()

        def pieces() -> Iterator[Piece]:
            for start, end in pairwise([*np.flatnonzero(run_starts(files)).tolist(), len(files)]):
                stretches = reader.open(*self.files[files[start]][:2])
                edges = np.cumsum([0, *(own.rows for own in stretches)])
                at = (start + rows[start:end].searchsorted(edges)).tolist()
                if at[-1] != end:
                    raise Obstacle("Spark read more rows of a file than pyarrow finds")
                for stretch, (low, high) in zip(stretches, pairwise(at), strict=True):
                    if low < high:
                        picked = (rows[low:high] - stretch.first_row).astype(np.int32)
                        is_all = high - low == stretch.rows and (picked[1:] > picked[:-1]).all()
                        own = None if is_all else picked
                        yield Piece(files[start], stretch, features, True, own, riding(low, high))

        return self._batches(reader, pieces())

    def _span(
        self, reader: Reader, features: Sequence[int], begin: int, end: int
    ) -> Iterator[Piece]:
        costs = np.array([file.size + OPEN_COST for file in self.files], np.int64)
        starts = np.cumsum(costs) - costs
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
        return _taken(values, piece.picked)

    def _joined(
        self, held: list[tuple[Piece, pa.Table]], read: list[int], trusts_old_dates: bool
    ) -> Batch:
        pieces, table = [piece for piece, _ in held], pa.concat_tables([own for _, own in held])
        # A column that two inputs share is read once, so find columns by field.
        place = {own: i for i, own in enumerate(dict.fromkeys(self.stored[n].field for n in read))}
        sizes, picked = [piece.stretch.rows for piece in pieces], None
        if any(piece.picked is not None for piece in pieces):
            own = [np.arange(p.rows) if p.picked is None else p.picked for p in pieces]
            picked = np.concatenate(own) + np.repeat(np.cumsum(sizes) - sizes, list(map(len, own)))

        def column(number: int) -> pa.Array:
            if number not in self.stored:
                return self._unstored(pieces, number)
            stored = self.stored[number]
            values = table.column(place[stored.field]) if stored.field in place else None
            values = as_spark_reads(values, sum(sizes), stored, number, trusts_old_dates)
            return _taken(values, picked)

        return Batch(sum(piece.rows for piece in pieces), column, pieces[0].features)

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


def _taken(values: pa.Array, picked: Array | None) -> pa.Array:
    if picked is None:
        return values
    # A join may repeat a small table's long texts millions of times.
    if len(picked) > len(values) and values.type in (pa.string(), pa.large_string()):
        values = values.dictionary_encode()
    return pc.take(values, picked, boundscheck=False)


def of_spans(
    sources: Sequence[Source],
    features: Sequence[int],
    context: Sequence[int],
    tasks: int,
    slices: int,
    sent: Iterable[pa.RecordBatch],
) -> Iterator[Batch]:
    """Each sent task's equal share of all the files, laid end to end once for each slice.

    Histograms of all the columns of a wide table would not fit in a task, and would be sent on
    after every few rows. So a task counts a slice of the columns over many more rows.
    """
    starts = [0, *accumulate(source.cost for source in sources)]
    size = max(1, starts.pop())
    # Shuffled, so that any run of columns is a fair mix of cheap and costly ones.
    features = np.random.RandomState(0).permutation(features).tolist()
    for task in (task for batch in sent for task in batch.column(0).to_pylist()):
        begin, end = (size * slices * number // tasks for number in (task, task + 1))
        for number in range(begin // size, -(-end // size)):
            own = features[number::slices]
            for source, start in zip(sources, starts, strict=True):
                span = (edge - number * size - start for edge in (begin, end))
                for batch in source.only({*own, *context}).of_span(own, *span):
                    yield batch._replace(adds_totals=batch.adds_totals and number == 0)
