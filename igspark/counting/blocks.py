"""Records as compressed bytes, so that the JVM moves them and never touches a cell."""

import pickle
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle

import igspark
from igspark.counting.partial import PartialCounts
from igspark.counting.texts import Texts
from igspark.counting.totals import Totals

# Tasks carry igspark's code with them, so executors need no install.
cloudpickle.register_pickle_by_value(igspark)

BLOCKS = "shard int, block binary"
Block = tuple[int, bytes]
CARRIED = {kind.__name__: kind for kind in (PartialCounts, Texts, Totals)}


def packed(record: Any) -> bytes:
    """A named tuple. It goes as its fields, as pickle could not import its class in a task."""
    pickled = pickle.dumps(_plain(record), protocol=5)
    return len(pickled).to_bytes(8, "little") + pa.compress(pickled, "lz4", asbytes=True)


def unpacked(block: bytes) -> Any:
    size = int.from_bytes(block[:8], "little")
    return _typed(pickle.loads(pa.decompress(memoryview(block)[8:], size, "lz4")))


def to_batches(blocks: Iterable[Block]) -> Iterator[pa.RecordBatch]:
    held: list[Block] = []
    size = 0
    for block in blocks:
        held.append(block)
        size += len(block[1])
        if size > 1 << 24:
            yield _batch(held)
            held, size = [], 0
    yield _batch(held)


def from_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    for shards, blocks in (batch.columns for batch in batches):
        yield from zip(shards.to_pylist(), (block.as_py() for block in blocks), strict=True)


def _batch(blocks: list[Block]) -> pa.RecordBatch:
    shards, data = [shard for shard, _ in blocks], [block for _, block in blocks]
    return pa.record_batch(
        [pa.array(shards, "int32"), pa.array(data, "binary")], ["shard", "block"]
    )


def _plain(value: Any) -> Any:
    if not hasattr(value, "_fields"):
        return [value]
    return type(value).__module__, type(value).__name__, [_plain(field) for field in value]


def _typed(plain: Any) -> Any:
    if isinstance(plain, list):
        return plain[0]
    module, name, fields = plain
    return (CARRIED.get(name) or getattr(sys.modules[module], name))(*map(_typed, fields))
