"""The sums of tables whose values lie in several shares."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.partial import PartialCounts
from igspark.measures.arrays import Array, join_records, records, renumber, unify
from igspark.measures.heldout import GUESS
from igspark.measures.sums import SIZE, SUM, Sums, add_sums, margins_of


class TableSums(NamedTuple):
    feature: Array
    segment: Array  # keys
    sums: Sums
    classes: Sequence[Any]
    guesses: Array = np.zeros(0, GUESS)

    @staticmethod
    def add(parts: Sequence["TableSums"], folds: int = 1) -> "TableSums":
        """In order of feature, then segment."""
        classes, labels = unify([part.classes for part in parts])
        segments = np.unique(np.concatenate([part.segment for part in parts]))
        keys = [
            p.feature * np.int64(len(segments)) + segments.searchsorted(p.segment) for p in parts
        ]
        distinct, table = renumber(np.concatenate(keys))
        tables = np.split(table, np.cumsum([len(own) for own in keys])[:-1])
        sums = [part.sums for part in parts]
        added = add_sums(list(zip(sums, tables, labels, strict=True)), len(distinct))
        guesses = [part.guesses.copy() for part in parts]
        for own, table, label in zip(guesses, tables, labels, strict=True):
            own["table"] = table[own["table"]]
            own["label"] = label[own["label"] // folds] * folds + own["label"] % folds
        feature, segment = np.divmod(distinct, max(1, len(segments)))
        return TableSums(feature, segments[segment], added, classes, join_records(guesses))

    @staticmethod
    def of_lone(lone: PartialCounts, folded: PartialCounts) -> "TableSums":
        """Of tables that each have one level, which stands for a value for each of its rows."""
        (tables, heads), rows, cells = lone.tables(), lone.per_level("rows"), folded.cells
        size, rows = tables.size, np.bincount(tables.table, rows)
        sizes = records(SIZE, size, table=np.arange(size), size=1, times=rows)
        pure = records(SUM, size, values=rows, purity_mass=rows)
        sums = Sums(pure, np.ones(size, np.int64), margins_of(tables), sizes)
        guesses = records(
            GUESS,
            len(cells),
            table=tables.table[cells["level"]],
            label=cells["label"],
            rows=cells["rows"],
        )
        return TableSums(
            heads["feature"], lone.segments[heads["segment"]], sums, lone.classes, guesses
        )

    def where(self, keep: Array) -> "TableSums":
        guesses = self.guesses[keep[self.guesses["table"]]]
        guesses["table"] = (np.cumsum(keep) - 1)[guesses["table"]]
        sums = self.sums.where(keep)
        return TableSums(self.feature[keep], self.segment[keep], sums, self.classes, guesses)
