"""Rows that Spark picked, as their addresses in the files, grouped for the tasks that read them.

Spark runs the narrow plan once. Its rows are packed into blocks by the files that they come from,
with any columns that only Spark can give. Every pass then reads those blocks from their shuffle.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from igspark.carrying import Work, carried
from igspark.counting.blocks import BLOCKS, Block, from_batches, packed, to_batches, unpacked
from igspark.counting.feeds import BATCH_BYTES, Batch, Obstacle
from igspark.counting.feeds.bitmaps import REPEATED, from_bitmaps, in_bitmaps, pay_off
from igspark.counting.feeds.packing import Packs, joined
from igspark.counting.feeds.pieces import Source
from igspark.counting.hashing import spark_hashes
from igspark.counting.plan import Fetch
from igspark.counting.values import raw_integers
from igspark.jvm.plans import shuffled_once
from igspark.measures.arrays import Array, members

FIRST_ADDRESS = -(1 << 30)  # as inputs, each address is a file's key and then a row
ROW_BITS = 40  # in a block, an address is a file's place above these bits, and a row in them
UNLISTED = -1  # in the place of a file
SMALL_TABLE = 1 << 24  # bytes that every task may as well read


class Table(NamedTuple):
    """What lies at one of the rows' addresses: the files of one relation, or of a union."""

    sources: Sequence[Source]
    inputs: Mapping[int, pa.DataType | None]
    keys: Array = np.zeros(0, np.int64)  # by which Spark names all their files


@dataclass(frozen=True)
class Addresses:
    tables: Sequence[Table]
    riding: Sequence[int]
    shards: int

    def in_blocks(self, packs: Packs, sent: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return to_batches(self._scattered(packs, sent))

    def grouped(self, sent: DataFrame, packs: Packs, may_use_bitmaps: bool) -> DataFrame:
        """The blocks in a partition for each shard."""
        work: Work = partial(self.in_blocks, packs)
        if may_use_bitmaps and len(self.tables) == 1 and pay_off(sent):
            sent, work = in_bitmaps(sent), lambda own: self.in_blocks(packs, from_bitmaps(own))
        blocks = sent.mapInArrow(carried(work), BLOCKS)
        return shuffled_once(blocks.repartition(self.shards, "shard"))

    def batches(
        self, features: Sequence[int], context: Sequence[int], sent: Iterable[pa.RecordBatch]
    ) -> Iterator[Batch]:
        """The first table counts the features that ride, and adds to the totals."""
        own = [[n for n in features if n in t.inputs and n not in self.riding] for t in self.tables]
        own[0] += [n for n in features if n in self.riding]
        held: list[list[pa.RecordBatch]] = [[] for _ in self.tables]
        sizes = [0] * len(held)

        def flush(place: int) -> Iterator[Batch]:
            parts, held[place], sizes[place] = held[place], [], 0
            for batch in self._read(self.tables[place], own[place], context, parts):
                yield batch._replace(adds_totals=place == 0)

        for _, block in from_batches(sent):
            place, rows = unpacked(block)
            if own[place] or place == 0:
                held[place].append(rows)
                sizes[place] += rows.nbytes
            if sizes[place] > BATCH_BYTES:
                yield from flush(place)
        for place in np.flatnonzero(sizes).tolist():
            yield from flush(place)

    def _scattered(self, packs: Packs, sent: Iterable[pa.RecordBatch]) -> Iterator[Block]:
        labels, turn = _labels(self.shards), count(int(np.random.default_rng().integers(1 << 30)))
        finders = [_Finder(table, self.shards) for table in self.tables]
        for _, column in packs.gathered(sent):
            riding = [column(number) for number in self.riding]
            for place, finder in enumerate(finders):
                key, row = (column(FIRST_ADDRESS + 2 * place + part) for part in (0, 1))
                address, shard = finder.find(key, row, next(turn))
                rows = pa.record_batch([address, *riding], [str(n) for n in ("", *self.riding)])
                for number, at in members(shard):
                    yield labels[number], packed((place, rows.take(at)))

    def _read(
        self, table: Table, features: list[int], context: Sequence[int], parts: list[pa.RecordBatch]
    ) -> Iterator[Batch]:
        address = np.concatenate([part.column(0).to_numpy() for part in parts])
        order = None if (address[1:] >= address[:-1]).all() else np.argsort(address)
        address = address if order is None else address[order]
        files, rows = address >> ROW_BITS, address & (1 << ROW_BITS) - 1
        if (address[files < 0] == REPEATED).any():
            raise Obstacle("a bitmap can't show a row twice", FIRST_ADDRESS)
        if files[0] == UNLISTED:
            raise Obstacle("Spark read a file that it had not listed")

        @cache
        def whole(number: int) -> pa.Array:
            cells = joined([part.column(str(number)) for part in parts])
            return cells if order is None else cells.take(order)

        def riding(offset: int, start: int, end: int) -> Fetch:
            return lambda number: whole(number)[offset + start : offset + end]

        firsts = np.cumsum([0, *(len(source.files) for source in table.sources)])
        edges, wanted = files.searchsorted(firsts).tolist(), {*features, *context} - {*self.riding}
        for source, first, (start, end) in zip(
            table.sources, firsts, pairwise(edges), strict=False
        ):
            if start < end:
                at = files[start:end] - first, rows[start:end], partial(riding, start)
                yield from source.only(wanted).of_rows(features, *at)

        # What an outer join found no match for.
        if size := len(address) - edges[-1]:
            unmatched = riding(edges[-1], 0, size)

            def column(number: int) -> pa.Array:
                if number in self.riding:
                    return unmatched(number)
                if table.inputs[number] is None:
                    raise Obstacle("an outer join leaves rows without a vector")
                return pa.nulls(size, table.inputs[number])

            yield Batch(size, column, features)


class _Finder:
    """Gives each row its address within a table, and a shard in which few files are read."""

    def __init__(self, table: Table, shards: int) -> None:
        sizes = np.array([*(file.size for own in table.sources for file in own.files), 0, 0])
        self._keys, self._shards, self._is_small = table.keys, shards, sizes.sum() <= SMALL_TABLE
        # Files take the shards by their share of the bytes, so a large one has several.
        share = sizes / max(sizes.sum(), 1) * shards
        self._first = np.clip(
            np.cumsum(share) - share + np.minimum(share, 1) / 2, 0, shards - 1
        ).astype(int)
        self._ways = np.maximum(share.round(), 1).astype(int)

    def find(self, key: pa.Array, row: pa.Array, turn: int) -> tuple[Array, Array]:
        file = pc.index_in(key, pa.array(self._keys)).fill_null(UNLISTED).to_numpy()
        rows, is_free = raw_integers(row), np.broadcast_to(self._is_small, len(file))
        if key.null_count:
            is_null = key.is_null().to_numpy(False)
            file, rows = np.where(is_null, len(self._keys), file), rows * ~is_null
            is_free = is_free | is_null
        shard = self._first[file]
        if self._ways.max() > 1:
            shard = (shard + (rows >> 20) % self._ways[file]) % self._shards
        if is_free.any():  # any task will do for these, so they go to each in turn
            shard = np.where(is_free, (turn + (np.arange(len(file)) >> 17)) % self._shards, shard)
        return file.astype(np.int64) << ROW_BITS | rows, shard


def _labels(shards: int) -> list[int]:
    """Numbers that Spark hashes to one partition each, so that no task gets two shards."""
    partition = spark_hashes(np.arange(50 * shards)) % shards
    return list(np.resize(np.unique(partition, return_index=True)[1], shards).tolist())
