"""Class counts for the levels (values, buckets or bins) of many features and segments."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.histogram import (
    Zones,
    edges_around,
    gaps,
    least_shifts,
    positions,
    sorted_order,
    zone_of,
)
from igspark.counting.values import TEXT, code_keys
from igspark.measures.arrays import (
    Array,
    join_records,
    members,
    pair,
    renumber,
    run_starts,
    total_by,
)
from igspark.measures.sums import CELL, Tables

TASK_CELLS = 1 << 20  # what a task holds before it merges its counts

# How a feature's keys are merged: one by one, or into buckets of whole or of float keys.
CATEGORY, WHOLE, REAL = 0, 1, 2
LEVEL = np.dtype(
    [
        ("feature", "i4"),
        ("segment", "i4"),
        ("low", "i8"),
        ("high", "i8"),
        ("zone", "i8"),
        ("room", "i4"),
        ("shift", "i1"),
        ("scale", "i1"),
        ("missing", "?"),
    ],
    align=True,
)


@dataclass(frozen=True)
class Tally:
    levels: Array
    text: pa.Array  # for each level; null unless its key alone can't tell it from others
    cells: Array
    segments: list[Any]
    classes: list[Any]

    @staticmethod
    def join(parts: Sequence["Tally"]) -> "Tally":
        """All the levels of all the parts, not yet merged."""
        if len(parts) == 1:
            return parts[0]
        if not parts:
            return Tally(np.zeros(0, LEVEL), pa.nulls(0, TEXT), np.zeros(0, CELL), [], [])
        levels = join_records([part.levels for part in parts])
        cells = join_records([part.cells for part in parts])
        level_counts = np.array([len(part.levels) for part in parts])
        cell_counts = [len(part.cells) for part in parts]
        segments, numbers, firsts = unify([part.segments for part in parts])
        levels["segment"] = numbers[np.repeat(firsts, level_counts) + levels["segment"]]
        classes, numbers, firsts = unify([part.classes for part in parts])
        cells["label"] = numbers[np.repeat(firsts, cell_counts) + cells["label"]]
        cells["level"] += np.repeat(np.cumsum(level_counts) - level_counts, cell_counts)
        text = pa.concat_arrays([part.text for part in parts])
        return Tally(levels, text, cells, segments, classes)

    def merged(self) -> "Tally":
        """Equal levels summed. A histogram's levels come out together and in order."""
        loose = (self.levels["scale"] == CATEGORY) | self.levels["missing"]
        target = np.empty(len(loose), np.int32)
        exact, exact_text = self._merge_equal(np.flatnonzero(loose), target)
        buckets, bucket_text = self._merge_buckets(np.flatnonzero(~loose), target)
        target[~loose] += len(exact)
        levels = join_records([exact, buckets])
        return self.regrouped(target, levels, pa.concat_arrays([exact_text, bucket_text]))

    def regrouped(self, target: Array, levels: Array, text: pa.Array) -> "Tally":
        """The cells summed into new levels: old level i becomes `target[i]`."""
        cells = self.cells.copy()
        cells["level"] = target[cells["level"]]
        return replace(self, levels=levels, text=text, cells=total_by(cells, "level", "label"))

    def where(self, keep: Array) -> "Tally":
        if keep.all():
            return self
        cells = self.cells.compress(keep[self.cells["level"]])
        cells["level"] = (np.cumsum(keep) - 1)[cells["level"]]
        return replace(
            self, levels=self.levels.compress(keep), text=self.text.filter(keep), cells=cells
        )

    def split(self, part: Array) -> Iterator[tuple[int, "Tally"]]:
        """One tally for each part number, given the part of each level."""
        place = np.empty(len(part), np.int32)
        by_part = zip(members(part), members(part[self.cells["level"]]), strict=True)
        for (number, of_levels), (_, of_cells) in by_part:
            levels, cells = self.levels.take(of_levels), self.cells.take(of_cells)
            place[of_levels] = np.arange(len(levels))
            cells["level"] = place[cells["level"]]
            used, levels["segment"] = renumber(levels["segment"])
            segments = [self.segments[segment] for segment in used]
            yield number, Tally(levels, self.text.take(of_levels), cells, segments, self.classes)

    def pooled(self) -> "Tally":
        """The same counts with all segments as one, not yet merged."""
        levels = self.levels.copy()
        levels["segment"] = 0
        return replace(self, levels=levels, segments=[()])

    def per_level(self, field: str) -> Array:
        return np.bincount(self.cells["level"], self.cells[field], len(self.levels))

    def table_keys(self) -> Array:
        """For each level, a number that stands for its feature and segment."""
        return self.levels["feature"].astype(np.int64) * len(self.segments) + self.levels["segment"]

    def tables(self) -> tuple[Tables, Array, Array]:
        """One table for each feature and segment present, and each table's feature and segment."""
        keys, table = renumber(self.table_keys())
        feature, segment = np.divmod(keys, max(1, len(self.segments)))
        return Tables(len(keys), table, self.levels["missing"], self.cells), feature, segment

    def crowded_zones(self, share: float) -> Zones:
        """Zones around the merged buckets that hold several values and over `share` of the rows."""
        levels, rows = self.levels, self.per_level("rows")
        table = renumber(self.table_keys())[1]
        crowded = (levels["low"] < levels["high"]) & (
            rows > share * np.bincount(table, rows)[table]
        )
        involved = np.flatnonzero(np.isin(table, table[crowded]) & ~levels["missing"])
        return {
            self._owner(at[0]): edges_around(crowded[at], levels["low"][at], levels["high"][at])
            for at in (involved[found] for _, found in members(table[involved]))
        }

    def zoned(self, zones: Zones) -> "Tally":
        """The levels assigned to these zones by their midpoints."""
        levels = self.levels.copy()
        involved = np.flatnonzero(np.isin(levels["feature"], [feature for feature, _ in zones]))
        for _, found in members(renumber(self.table_keys()[involved])[1]):
            at = involved[found]
            edges = zones.get(self._owner(at[0]))
            if edges is not None:
                levels["zone"][at], levels["room"][at] = zone_of(edges, _midpoints(levels[at]))
                levels["shift"][at] = np.minimum(levels["shift"][at], 1)
        return replace(self, levels=levels)

    def _owner(self, level: int) -> tuple[int, Hashable]:
        return int(self.levels["feature"][level]), self.segments[self.levels["segment"][level]]

    def _merge_equal(self, at: Array, target: Array) -> tuple[Array, pa.Array]:
        own = (
            self
            if len(at) == len(target)
            else replace(self, levels=self.levels.take(at), text=self.text.take(at))
        )
        value = own.text.dictionary_encode(null_encoding="encode").indices.to_numpy()
        if own.levels["low"].any():
            value = renumber(pair(value, code_keys(own.levels["low"]).codes))[1]
        # Most values occur in one table only, and can keep their code. That spares IDs a sort.
        table, values = own.table_keys() * 2 + own.levels["missing"], int(value.max(initial=-1)) + 1
        one_of_each = np.empty(values, np.int64)
        one_of_each[value] = np.arange(len(at))
        shared = np.flatnonzero(table[one_of_each[value]] != table)
        distinct, place = renumber(pair(renumber(table[shared])[1], value[shared]))
        one_of_each = np.append(one_of_each, np.empty(len(distinct), np.int64))
        one_of_each[values + place] = shared
        target[at] = value
        target[at[shared]] = values + place
        return own.levels.take(one_of_each), own.text.take(one_of_each)

    def _merge_buckets(self, at: Array, target: Array) -> tuple[Array, pa.Array]:
        text = self.text.take(at)
        rank = np.zeros(len(at), np.int64)
        if text.null_count < len(text):
            rank = pc.rank(text, tiebreaker="dense").to_numpy()
            at, rank = at[np.argsort(rank)], np.sort(rank)
        middle, table = _midpoints(self.levels)[at], self.table_keys()[at]
        order = sorted_order(table, middle, stable=bool(rank.any()))
        at, middle = at[order], middle[order]
        levels = self.levels.take(at)

        begins = run_starts(table[order], levels["zone"])
        histogram, firsts = np.cumsum(begins) - 1, np.flatnonzero(begins)
        position, whole = middle.copy(), levels["scale"] == WHOLE
        position[whole] = positions(middle[whole], levels["zone"][whole])
        gap = gaps(position, run_starts(middle, rank[order]))
        needed = least_shifts(histogram, gap, levels["room"][firsts])
        shift = np.maximum(needed, np.maximum.reduceat(levels["shift"], firsts))[histogram]

        begins |= gap > shift
        target[at], firsts = np.cumsum(begins) - 1, np.flatnonzero(begins)
        buckets = levels.take(firsts)
        buckets["low"] = np.minimum.reduceat(levels["low"], firsts)
        buckets["high"] = np.maximum.reduceat(levels["high"], firsts)
        buckets["shift"] = shift[firsts]
        return buckets, self.text.take(pa.array(at[firsts], mask=buckets["shift"] > 0))


def unify(lists: Sequence[list[Any]]) -> tuple[list[Any], Array, Array]:
    """The distinct items of all lists; `numbers[firsts[i] + j]` is the place of `lists[i][j]`."""
    place: dict[Any, int] = {}
    numbers: list[int] = []
    first_of: dict[int, int] = {}
    for items in lists:
        if id(items) not in first_of:  # the features of one batch share their lists
            first_of[id(items)] = len(numbers)
            numbers.extend(place.setdefault(item, len(place)) for item in items)
    firsts = np.array([first_of[id(items)] for items in lists], np.int64)
    return list(place), np.array(numbers, np.int32), firsts


def _midpoints(levels: Array) -> Array:
    low, high = levels["low"], levels["high"]
    middle: Array = (low & high) + ((low ^ high) >> 1)  # their sum could overflow
    return middle
