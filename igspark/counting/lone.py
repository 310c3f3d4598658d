"""Texts that occur once, as an ID's do. Each travels as just its hash and its class.

A task can't tell whether another has the same text, so the reducer looks again. What is still
alone there is pooled as the table's REST, which stands for as many values as it has rows.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.partial import LEVEL, NO_SEGMENT, REST, VALUE, VALUES, PartialCounts
from igspark.measures.arrays import Array, records
from igspark.measures.sums import CELL

LEAST_ROWS, SAMPLE = 1 << 14, 1 << 11
LISTED = 1 << 11  # rows of a batch that keep their text in any case, to be listed


class Lone(NamedTuple):
    feature: int
    hashes: Array
    label: Array
    classes: Sequence[Any]

    @property
    def size(self) -> int:
        return 4 * (self.hashes.nbytes + self.label.nbytes)  # with room to sort them

    def take(self, rows: Array) -> "Lone":
        return self._replace(hashes=self.hashes[rows], label=self.label[rows])


def seem_unique(texts: pa.Array) -> bool:
    if len(texts) < LEAST_ROWS or pa.types.is_dictionary(texts.type):
        return False
    sample = texts.take(np.arange(0, len(texts), len(texts) // SAMPLE))
    return 2 * sample.null_count < len(sample) and len(
        sample.unique()
    ) + sample.null_count > 0.98 * len(sample)


def are_repeated(hashes: Array, others: Array | None = None) -> Array:
    """Whether each occurs again, among these or the others."""
    ordered = np.sort(hashes if others is None else np.append(hashes, others))
    again = ordered[1:][ordered[1:] == ordered[:-1]]
    return (
        pc.is_in(hashes, pa.array(again)).to_numpy(False)
        if len(again)
        else np.zeros(len(hashes), bool)
    )


def with_lone(counts: PartialCounts, lone: Sequence[Lone]) -> PartialCounts:
    """The merged counts of a share, with its lone values."""
    if not lone:
        return counts
    parts, levels = [counts], counts.levels
    for feature in {own.feature for own in lone}:
        mine = [own for own in lone if own.feature == feature]
        known = (levels["feature"] == feature) & (levels["form"] == VALUES) & counts.known
        repeated = are_repeated(np.concatenate([own.hashes for own in mine]), levels["low"][known])
        ends = np.cumsum([len(own.hashes) for own in mine])
        for own, is_repeated in zip(mine, np.split(repeated, ends[:-1]), strict=True):
            parts += _as_counts(own, is_repeated)
    return PartialCounts.join(parts).merged()


def _as_counts(lone: Lone, is_repeated: Array) -> Iterator[PartialCounts]:
    rest, again = np.bincount(lone.label[~is_repeated]), lone.take(is_repeated)
    label = np.flatnonzero(rest)
    for role, keys, labels, rows in (
        (VALUE, again.hashes, again.label, 1),
        (REST, 0, label, rest[label]),
    ):
        size = len(labels)
        levels = records(LEVEL, size, feature=lone.feature, low=keys, high=keys, role=role)
        amounts = {"rows": rows, "weight": rows, "squares": rows}
        cells = records(CELL, size, level=np.arange(size), label=labels, **amounts)
        yield PartialCounts(levels, cells, np.array([NO_SEGMENT]), lone.classes)
