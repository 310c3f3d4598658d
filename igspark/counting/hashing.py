"""64-bit hashes that every machine agrees on. Texts are counted, and shards chosen, by these."""

from hashlib import blake2b

import numpy as np
import pyarrow as pa

from igspark.measures.arrays import Array

ODD = 0x1E3779B97F4A7C15
SHORT = 64  # bytes. A longer text is quicker to hash on its own than a word at a time
MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64).view(np.int64)


def scramble(keys: Array) -> Array:
    """A one-to-one mix, in which each bit of a key bears on every bit of the result."""
    words = keys.astype(np.int64).view(np.uint64)
    for shift, odd in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(odd)
    words ^= words >> np.uint64(31)
    return words.view(np.int64)


def spark_hashes(numbers: Array) -> Array:
    """What Spark's `hash` gives for these as ints: MurmurHash3 with the seed 42."""

    def rotated(words: Array, bits: int) -> Array:
        return words << bits | words >> 32 - bits

    words = rotated(numbers.astype(np.uint32) * 0xCC9E2D51, 15) * 0x1B873593
    words = (rotated(words ^ 42, 13) * 5 + 0xE6546B64) ^ 4
    for shift, odd in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        words = (words ^ words >> shift) * odd
    return (words ^ words >> 16).view(np.int32)


def hash_texts(texts: pa.LargeBinaryArray) -> Array:
    if not len(texts):
        return np.zeros(0, np.int64)
    offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
    data = np.append(np.frombuffer(texts.buffers()[2] or b"", np.uint8), np.zeros(8, np.uint8))
    word_at: Array = np.ndarray(len(data) - 7, "<i8", data, strides=(1,))
    sizes = np.diff(offsets)
    hashes = scramble(sizes * ODD ^ word_at[offsets[:-1]] & MASKS[np.minimum(sizes, 8)])
    for done in range(8, min(SHORT, int(sizes.max())), 8):
        at = np.flatnonzero(sizes > done)
        word = word_at[offsets[at] + done] & MASKS[np.minimum(sizes[at] - done, 8)]
        hashes[at] = scramble(hashes[at] ^ word)
    long = np.flatnonzero(sizes > SHORT)
    spans = zip(offsets[long].tolist(), offsets[long + 1].tolist(), strict=True)
    digests = (blake2b(data.data[begin:end], digest_size=8).digest() for begin, end in spans)
    hashes[long] = np.frombuffer(b"".join(digests), "<i8")
    return hashes
