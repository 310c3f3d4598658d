"""Merging partial counts: Spark groups them by shard, and each shard is summed and reduced.

A shard holds whole histograms, and a share of the values of every other feature. Its counts
travel as one packed block per task, so the JVM moves bytes and never touches a cell.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame

import igspark
from igspark.counting.request import Totals
from igspark.counting.tally import CATEGORY, TASK_CELLS, Tally
from igspark.measures.arrays import Array

# Tasks carry igspark's code with them, so executors need no install.
cloudpickle.register_pickle_by_value(igspark)

BLOCKS = "shard int, block binary"
MAX_SHARDS = 4096
SHARE_CELLS = 1 << 18  # few enough for a hash table of them to stay in the cache
Block = tuple[int, bytes]
Blocks = DataFrame | list[Block]  # a list when the driver counted the rows itself


class Share(NamedTuple):
    """The counts of some shards, complete and not yet merged."""

    tally: Tally
    totals: Totals
    shards: list[int]
    all_shards: int

    @property
    def fraction(self) -> float:
        return len(self.shards) / self.all_shards


def shards_for(size_in_bytes: int | None) -> int:
    return 256 if size_in_bytes is None else min(MAX_SHARDS, max(32, size_in_bytes >> 24))


def to_blocks(
    tallies: Iterable[Tally], totals: Totals, shards: int, totals_to_all: bool
) -> Iterator[Block]:
    """Pack tallies by shard, and then the totals that counting them filled in."""
    for tally in tallies:
        for shard, part in tally.split(_shard_of(tally, shards)):
            yield shard, _packed(vars(part))
    packed = _packed(vars(totals))
    for shard in range(shards):
        yield shard, packed if totals_to_all or shard == 0 else b""


def map_to_blocks(
    rows: DataFrame, task: Callable[[Iterable[pa.RecordBatch]], Iterable[Block]]
) -> DataFrame:
    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        held: list[Block] = []
        size = 0
        for block in task(batches):
            held.append(block)
            size += len(block[1])
            if size > 1 << 24:
                yield _block_batch(held)
                held, size = [], 0
        yield _block_batch(held)
        for _ in batches:  # a task that gave up early must still drain its input
            pass

    return rows.mapInArrow(run, BLOCKS)


def map_shares(
    blocks: DataFrame,
    shards: int,
    finish: Callable[[Share], Iterable[pa.RecordBatch]],
    schema: Any,
    compact: bool = True,
) -> DataFrame:
    """Group the blocks by shard, and turn each share of the shards into rows."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (
            row for b in batches for row in zip(*(c.to_pylist() for c in b.columns), strict=True)
        )
        for share in _shares(rows, shards, compact):
            yield from finish(share)

    return blocks.repartition("shard").sortWithinPartitions("shard").mapInArrow(run, schema)


def reduce_blocks(
    blocks: Blocks, shards: int, finish: Callable[[Share], Any], compact: bool = True
) -> tuple[Totals, list[Any]]:
    """The totals, and what `finish` makes of each share. That must be plain data, and small."""

    def result(share: Share) -> tuple[int, dict[str, Any], Any]:
        totals = share.totals if 0 in share.shards else Totals()
        return len(share.shards), vars(totals), finish(share)

    def packed(share: Share) -> Iterator[pa.RecordBatch]:
        yield _block_batch([(0, _packed(result(share)))])

    if isinstance(blocks, list):
        results = [result(share) for share in _shares(blocks, shards, compact)]
    else:
        rows = map_shares(blocks, shards, packed, BLOCKS, compact).collect()
        results = [_unpacked(row.block) for row in rows]
        # If the JVM runs out of memory while serving rows, collect returns those so far, silently.
        if sum(own for own, _, _ in results) != shards and (results or not blocks.isEmpty()):
            raise RuntimeError("Spark returned only part of the counts. Raise spark.driver.memory.")
    totals = Totals()
    for _, fields, _ in results:
        totals.add(Totals(**fields))
    return totals, [made for _, _, made in results]


def _shares(blocks: Iterable[Block], all_shards: int, compact: bool) -> Iterator[Share]:
    """Gather consecutive shards until they are large enough to be worth reducing."""
    parts: list[Tally] = []
    shards: list[int] = []
    totals, cells, budget = Totals(), 0, 4 * TASK_CELLS
    for shard, own in groupby(blocks, key=lambda block: block[0]):
        own_totals = Totals()
        for _, block in own:
            fields = _unpacked(block) if block else {}
            if "levels" not in fields:
                own_totals.add(Totals(**fields))
                continue
            parts.append(Tally(**fields))
            cells += len(parts[-1].cells)
            if compact and cells > budget:
                parts = [Tally.join(parts).merged()]
                cells = len(parts[0].cells)
                budget = max(budget, 2 * cells)
        totals = totals if shards else own_totals
        shards.append(shard)
        if cells > SHARE_CELLS:
            yield Share(Tally.join(parts), totals, shards, all_shards)
            parts, shards, cells = [], [], 0
    if shards:
        yield Share(Tally.join(parts), totals, shards, all_shards)


def _shard_of(tally: Tally, shards: int) -> Array:
    levels = tally.levels
    shard = levels["feature"] % shards
    loose = np.flatnonzero(levels["scale"] == CATEGORY)
    if shards > 1 and len(loose):
        mixed = _scramble(levels["low"][loose].view(np.uint64) + _byte_sums(tally.text.take(loose)))
        shard[loose] = mixed % np.uint64(shards)
    return shard


def _byte_sums(text: pa.Array) -> Array:
    """A hash of each text that every machine agrees on: the sum of its scrambled bytes."""
    offsets = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1)
    data = np.frombuffer(text.buffers()[2] or b"", np.uint8, offsets[-1])
    scrambled = _scramble(np.arange(1, 257, dtype=np.uint64)).astype(np.uint32)
    sums, filled = np.zeros(len(text), np.uint64), np.flatnonzero(np.diff(offsets))
    sums[filled] = np.add.reduceat(scrambled[data], offsets[filled], dtype=np.uint32)
    return sums


def _scramble(words: Array) -> Array:
    odd = np.uint64(0x9E3779B97F4A7C15)
    words = words * odd
    return ((words ^ (words >> np.uint64(29))) * odd) >> np.uint64(32)


def _packed(plain: Any) -> bytes:
    pickled = pickle.dumps(plain, protocol=5)
    return len(pickled).to_bytes(8, "little") + pa.compress(pickled, "lz4", asbytes=True)


def _unpacked(block: bytes) -> Any:
    return pickle.loads(pa.decompress(block[8:], int.from_bytes(block[:8], "little"), "lz4"))


def _block_batch(blocks: list[Block]) -> pa.RecordBatch:
    shards = pa.array([shard for shard, _ in blocks], pa.int32())
    return pa.record_batch(
        [shards, pa.array([b for _, b in blocks], pa.binary())], ["shard", "block"]
    )
