"""Records as compressed bytes, so that the JVM moves them and never touches a cell."""

import pickle
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

BLOCKS = "shard int, block binary"
HEADER, CODECS = struct.Struct("<Q?"), ("lz4", "zstd")
Block = tuple[int, bytes]


def packed(record: Any, is_kept: bool = False) -> bytes:
    """What the driver keeps is worth a slower codec, which halves it."""
    pickled = pickle.dumps(record, protocol=5)
    header = HEADER.pack(len(pickled), is_kept)
    return header + bytes(pa.compress(pickled, CODECS[is_kept], asbytes=True))


def unpacked(block: bytes) -> Any:
    size, is_kept = HEADER.unpack_from(block)
    return pickle.loads(pa.decompress(memoryview(block)[HEADER.size :], size, CODECS[is_kept]))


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
