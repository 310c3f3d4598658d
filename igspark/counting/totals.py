"""What comes back from a pass beside the features' counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.partial import NO_COUNTS, PartialCounts


class Totals(NamedTuple):
    # One level for each segment. The class None holds the rows that have no label.
    counts: PartialCounts = NO_COUNTS
    names: Mapping[int, tuple[Any, ...]] = {}  # each segment's values, by its key
    faults: Mapping[int, int] = {}  # rows that can't be counted, by the input that is at fault
    checksums: Mapping[int, int] = {}  # of the rows that each feed saw
    obstacles: Mapping[int | None, str] = {}  # inputs that their feed can't serve; None for all
    groups: PartialCounts = NO_COUNTS  # under an entity, a level for each random group of them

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
            PartialCounts.join([part.groups for part in parts]).merged(),
        )

    @property
    def labelled(self) -> PartialCounts:
        """The counts of the rows that have a label."""
        counts = self.counts
        has_name = np.array([name is not None for name in counts.classes], bool)
        counts = counts._replace(cells=counts.cells[has_name[counts.cells["label"]]])
        return counts.where(counts.per_level("rows") > 0)

    @property
    def classes(self) -> list[Any]:
        return sorted(self.rows_by_class())

    @property
    def segments(self) -> int:
        return len(self.labelled.levels)

    @property
    def rows(self) -> int:
        return int(self.labelled.cells["rows"].sum())

    @property
    def unlabelled_rows(self) -> int:
        return int(self.counts.cells["rows"].sum()) - self.rows

    @property
    def design_effect(self) -> float:
        """How many rows tell as much about the label as one would, if no two shared an entity."""
        cells, rows = self.groups.cells, self.groups.per_level("rows")
        in_class = np.bincount(cells["label"], cells["rows"])
        shares = cells["rows"] ** 2.0 / (rows[cells["level"]] * in_class[cells["label"]])
        freedom = (len(rows) - 1) * (np.count_nonzero(in_class) - 1)
        return max(1.0, rows.sum() * (shares.sum() - 1) / freedom) if freedom > 0 else 1.0

    def rows_by_class(self, amount: str = "rows") -> dict[Any, float]:
        counts = self.labelled.unfolded()
        sums = np.bincount(counts.cells["label"], counts.cells[amount]).tolist()
        return {counts.classes[label]: sums[label] for label in np.unique(counts.cells["label"])}

    def rows_by_segment(self) -> dict[int, dict[Any, int]]:
        """For each segment's key, the rows of each class."""
        counts, found = self.labelled.unfolded(), dict[int, dict[Any, int]]()
        keys = counts.segments[counts.levels["segment"]].tolist()
        for level, label, rows, *_ in counts.cells.tolist():
            found.setdefault(keys[level], {})[counts.classes[label]] = rows
        return found
