"""In a task: the lines that Spark read from its splits of text files, as grids."""

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.errors import IgsparkError
from igspark.files.evidence import Evidence, Typed
from igspark.files.formats import wrong_encoding
from igspark.files.grids import Grid
from igspark.files.layouts import Layout
from igspark.files.objects import grids_of
from igspark.files.options import ReadOptions
from igspark.files.records import BLOCK_CHARS, BadLine, Block, Stretch, block_of
from igspark.parsed import Rows

Split = tuple[int, int]  # a file's place, and the byte at which Spark began to look for a line
Sent = Iterable[pa.RecordBatch]  # of a file's key, a split's start and a line
FOUND = "found binary"


class TextFile(NamedTuple):
    name: str
    layout: Layout
    partition: Mapping[str, str]


class Surveyed(NamedTuple):
    split: Split
    stretch: Stretch
    error: BadLine | IgsparkError | None


@dataclass(frozen=True)
class Splits:
    files: Sequence[TextFile]
    places: Mapping[int, int]  # of the files, by their keys
    options: ReadOptions
    inside_quotes: frozenset[Split] = frozenset()  # those that begin there
    seams: Mapping[Split, str] = field(default_factory=dict)  # the rows that each leaves unended

    def survey(self, sent: Sent) -> Iterator[pa.RecordBatch]:
        """What each split's ends hold, and one piece of evidence about all the rows between."""
        evidence = Evidence(self.files[0].name, self.options)
        for split, pieces in self._pieces(sent):
            stretch, error = self._stretch(split), None
            try:
                for grid in self.grids(split, stretch.blocks(pieces)):
                    evidence.observe(grid, *split)
            except (BadLine, IgsparkError) as bad:
                error = bad
            stretch.layout = Layout()  # which the driver has
            yield _found(Surveyed(split, stretch, error))
        yield _found(evidence)

    def quoting(self, sent: Sent) -> Iterator[pa.RecordBatch]:
        """Whether each split ends inside a quote, if it begins outside one and if inside."""
        for split, pieces in self._pieces(sent):
            layout, ends = self.files[split[0]].layout, {False: False, True: True}
            skip = self._stretch(split).lines_above
            with suppress(IgsparkError):  # the survey will meet it too
                for text in pieces:
                    for start, is_inside in ends.items():
                        with suppress(BadLine):
                            ends[start] = bool(
                                block_of(text, layout, 0, is_inside, skip).goes_on[-1]
                            )
                    skip = 0
            yield _found((split, ends))

    def rows(self, columns: Sequence[Typed], sent: Sent) -> Iterator[Rows]:
        def column(cells: Mapping[str, pa.Array], size: int, position: int) -> pa.Array:
            return columns[position].of(cells, size, self.options.null_values)

        for split, pieces in self._pieces(sent):
            seam = block_of(self.seams.get(split, ""), self.files[split[0]].layout, 0)
            for grid in self.grids(split, chain(self._stretch(split).blocks(pieces), [seam])):
                cells = {name.lower(): own for name, own in grid.columns.items()}
                if size := len(grid.lines):
                    yield size, partial(column, cells, size)

    def batches(self, columns: Sequence[Typed], sent: Sent) -> Iterator[pa.RecordBatch]:
        for _, column in self.rows(columns, sent):
            arrays = [column(n).cast(own.type) for n, own in enumerate(columns)]
            yield pa.record_batch(arrays, [own.name for own in columns])

    def grids(self, split: Split, blocks: Iterable[Block]) -> Iterator[Grid]:
        _, layout, partition = self.files[split[0]]
        for block in blocks:
            for grid in grids_of(block, layout):
                yield grid.filled(partition)

    def _stretch(self, split: Split) -> Stretch:
        layout = self.files[split[0]].layout
        return Stretch(layout, layout.lines_above * (split[1] == 0), split in self.inside_quotes)

    def _pieces(self, sent: Sent) -> Iterator[tuple[Split, Iterator[str]]]:
        for split, runs in groupby(self._runs(sent), key=lambda own: own[0]):
            yield split, self._decoded(split, (lines for _, lines in runs))

    def _runs(self, sent: Sent) -> Iterator[tuple[Split, pa.Array]]:
        for batch in filter(len, sent):
            key, start = (batch.column(place).to_numpy() for place in (0, 1))
            changes = np.flatnonzero((key[1:] != key[:-1]) | (start[1:] != start[:-1])) + 1
            for low, high in pairwise([0, *changes.tolist(), len(batch)]):
                split = self.places[int(key[low]) % 2**64], int(start[low])
                yield split, batch.column(2)[low:high]

    def _decoded(self, split: Split, runs: Iterable[pa.Array]) -> Iterator[str]:
        held, encoding = list[Any](), self.options.encoding
        for lines in chain(runs, [None]):
            if lines is not None:
                as_one = pa.ListArray.from_arrays([0, len(lines)], lines.cast(pa.binary()))
                held += [pc.binary_join(as_one, b"\n")[0].as_buffer(), b"\n"]
            if held and (lines is None or sum(map(len, held)) >= BLOCK_CHARS):
                try:
                    text, held = b"".join(held).decode(encoding), []
                except UnicodeError as error:
                    raise wrong_encoding(self.files[split[0]].name, encoding, error) from None
                yield text


def merged(sent: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The tasks' evidence as one, so that the driver's memory does not grow with their number."""
    whole = None
    for found in unpacked(sent):
        if not isinstance(found, Evidence):
            yield _found(found)
        elif whole is None:
            whole = found
        else:
            whole.merge(found)
    yield _found(whole)


def unpacked(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    return (pickle.loads(own.as_py()) for batch in batches for own in batch.column(0))


def _found(value: Any) -> pa.RecordBatch:
    return pa.record_batch([pa.array([pickle.dumps(value)], pa.binary())], ["found"])
