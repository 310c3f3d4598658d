"""What comes back from a pass beside the features' counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.partial import NO_COUNTS, PartialCounts
from igspark.measures.arrays import Array


class Totals(NamedTuple):
    # One level for each segment. The class None holds the rows that have no label.
    counts: PartialCounts = NO_COUNTS
    names: Mapping[int, tuple[Any, ...]] = {}  # each segment's values, by its key
    faults: Mapping[int, int] = {}  # rows that can't be counted, by the input that is at fault
    checksums: Mapping[int, int] = {}  # of the rows that each feed saw
    obstacles: Mapping[int | None, str] = {}  # inputs that their feed can't serve; None for all

    @staticmethod
    def sum(parts: Sequence["Totals"]) -> "Totals":
        faults, checksums = Counter[int](), Counter[int]()
        for part in parts:
            faults.update(part.faults)
            checksums.update(part.checksums)
        return Totals(
            PartialCounts.join([part.counts for part in parts]).merged(),
            {key: name for part in parts for key, name in part.names.items()},
            dict(faults),
            {feed: checksum % 2**64 for feed, checksum in checksums.items()},
            {number: reason for part in parts for number, reason in part.obstacles.items()},
        )

    @property
    def labelled(self) -> Array:
        """The cells of the rows that have a label."""
        has_name = np.array([name is not None for name in self.counts.classes], bool)
        return self.counts.cells[has_name[self.counts.cells["label"]]]

    @property
    def classes(self) -> list[Any]:
        return sorted(self.counts.classes[label] for label in np.unique(self.labelled["label"]))

    @property
    def segments(self) -> int:
        return len(np.unique(self.labelled["level"]))

    @property
    def rows(self) -> int:
        return int(self.labelled["rows"].sum())

    @property
    def unlabelled_rows(self) -> int:
        return int(self.counts.cells["rows"].sum()) - self.rows

    def rows_by_segment(self) -> dict[int, dict[Any, int]]:
        """For each segment's key, the rows of each class."""
        keys = self.counts.segments[self.counts.levels["segment"]].tolist()
        found: dict[int, dict[Any, int]] = {}
        for level, label, rows, *_ in self.labelled.tolist():
            found.setdefault(keys[level], {})[self.counts.classes[label]] = rows
        return found
