"""What one pass over the rows is asked to count, and the totals that come back with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from igspark.counting.histogram import Zones
from igspark.counting.values import ValueType
from igspark.measures.arrays import Array

# Inputs are numbered: features from 0 up, and columns with another role from -1 down.
LABEL, WEIGHT, COUNT, VECTOR, FIRST_SEGMENT = -1, -2, -3, -4, -5
MAX_CLASSES = 1000
MAX_SEGMENTS = 10_000
BATCH_CELLS = 1 << 24  # small batches are gathered up to this size before they are counted
SLOT = ValueType("float")


class Batch(NamedTuple):
    """Some rows. Columns are fetched by input number, so that few are in memory at once."""

    rows: int
    column: Callable[[int], pa.Array]
    features: Sequence[int]  # those to count here; other tasks may count the rest
    adds_totals: bool = True


class Segmenter(Protocol):
    """Divides rows into segments: by columns, by a picked feature, or by a tree's nodes."""

    @property
    def inputs(self) -> Sequence[int]: ...

    def __call__(self, column: Callable[[int], pa.Array], rows: int) -> tuple[Array, list[Any]]:
        """Each row's position in a list of segments, or -1 to leave it out; and that list."""


@dataclass(frozen=True)
class Request:
    types: Mapping[int, ValueType]  # of every input but a vector and its slots
    features: Sequence[int]
    vector_size: int = 0  # if set, the features are the slots of the VECTOR input
    exact: frozenset[int] = frozenset()  # numbers that are never put in buckets
    label_cuts: Array | None = None
    folds_label_case: bool = False
    segmenter: Segmenter | None = None
    max_segments: float = MAX_SEGMENTS
    cuts: Mapping[int, Array] = field(default_factory=dict)  # features to count by bin
    zones: Zones = field(default_factory=dict)

    def type_of(self, number: int) -> ValueType:
        return self.types.get(number, SLOT)

    @property
    def context_inputs(self) -> list[int]:
        """The inputs that every counted feature needs beside it."""
        numbers = [role for role in (LABEL, WEIGHT, COUNT) if role in self.types]
        numbers += self.segmenter.inputs if self.segmenter else []
        return [number for number in dict.fromkeys(numbers) if number in self.types]

    @property
    def likely_histograms(self) -> float:
        """A guess at how many features will fill a histogram. Most integer columns won't."""
        odds = {"string": 0, "boolean": 0, "integer": 1 / 8, "date": 1 / 2}
        return sum(odds.get(self.type_of(n).family, 1) for n in self.features if n not in self.cuts)

    @property
    def feature_inputs(self) -> list[int]:
        return [VECTOR] if self.vector_size else list(self.features)


@dataclass
class Totals:
    # (segment, class) -> rows, weight and squared weight. Class None holds the unlabelled rows.
    cells: dict[tuple[Any, Any], Array] = field(default_factory=dict)
    faults: dict[str, int] = field(default_factory=dict)  # rows that can't be counted, by cause
    obstacle: str = ""  # why the feed in use can't give Spark's answer

    def add(self, other: "Totals") -> None:
        for key, amounts in other.cells.items():
            self.cells[key] = self.cells.get(key, 0) + amounts
        for cause, rows in other.faults.items():
            self.faults[cause] = self.faults.get(cause, 0) + rows
        self.obstacle = self.obstacle or other.obstacle

    @property
    def classes(self) -> list[Any]:
        return sorted({label for _, label in self.cells if label is not None})

    @property
    def segments(self) -> list[Any]:
        return list({segment: None for segment, label in self.cells if label is not None})

    def rows(self, labelled: bool = True) -> int:
        return int(sum(n[0] for (_, label), n in self.cells.items() if (label is None) != labelled))

    def by_segment(self, segments: Sequence[Any]) -> Array:
        """Rows, weight and squared weight of each segment's labelled rows."""
        sums = {segment: np.zeros(3) for segment in segments}
        for (segment, label), amounts in self.cells.items():
            if label is not None and segment in sums:
                sums[segment] += amounts
        return np.array(list(sums.values())).reshape(-1, 3)


class Obstacle(Exception):
    """Raised in a task when its feed might not give Spark's own answer."""
