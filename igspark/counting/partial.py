"""Class counts for the levels (values, buckets or bins) of many features and segments."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.histogram import (
    FIRST_ZONE,
    ROOM,
    Zones,
    edges_around,
    gaps,
    least_shifts,
    positions,
    sorted_order,
    zone_of,
)
from igspark.counting.texts import NO_TEXTS, Texts
from igspark.counting.values import code_keys, identities
from igspark.measures.arrays import (
    Array,
    join_records,
    members,
    pair,
    renumber,
    run_starts,
    sums_before,
    total_by,
    unify,
)
from igspark.measures.heldout import FOLDS
from igspark.measures.sums import CELL, SparseTables

# Segments go by keys. These stand for the only segment, and for all the segments together.
NO_SEGMENT, POOLED = 0, -1
# Scales say how a feature's keys are merged: one by one, or into buckets of whole or float keys.
CATEGORY, WHOLE, REAL = 0, 1, 2
# Roles say what a level holds. REST is values pooled as one; a SPECIAL one is outside the order.
VALUE, MISSING, REST, SPECIAL = range(4)
# Forms are the ways in which a feature has a table. BINS is a histogram until it has been binned.
VALUES, BINS, HOUR, WEEKDAY, DAY, MONTH, BEST, EIGHTHS = range(8)
FORMS = 8
LEVEL = np.dtype(
    [
        *(("feature", "i4"), ("segment", "i4")),  # the second is a place in `segments`
        *(("low", "i8"), ("high", "i8"), ("tie", "i8")),  # the least and greatest key
        *(("zone", "i8"), ("room", "i4"), ("shift", "i1")),  # see histogram.py
        *(("scale", "i1"), ("role", "i1"), ("form", "i1")),
    ]
)


class InFold(NamedTuple):
    """Under an entity, this takes the place of a class."""

    name: Any
    fold: int


class OnDay(NamedTuple):
    """In a job's window, this takes the place of a class or an InFold."""

    name: Any
    day: int


def class_of(label: Any) -> Any:
    return class_of(label.name) if isinstance(label, InFold | OnDay) else label


class PartialCounts(NamedTuple):
    """A table is the levels of one feature, segment and form. They merge in any order."""

    levels: Array = np.zeros(0, LEVEL)
    cells: Array = np.zeros(0, CELL)  # in order of level
    segments: Array = np.zeros(0, np.int64)
    classes: Sequence[Any] = ()
    texts: Texts = NO_TEXTS

    @staticmethod
    def join(parts: Sequence["PartialCounts"]) -> "PartialCounts":
        """All the levels of all the parts, not yet merged."""
        if len(parts) <= 1:
            return parts[0] if parts else PartialCounts()
        levels = join_records([part.levels for part in parts])
        cells = join_records([part.cells for part in parts])
        keys = {id(part.segments): part.segments for part in parts}
        segments = np.unique(np.concatenate(list(keys.values())))
        places = {same: np.searchsorted(segments, own) for same, own in keys.items()}
        classes, labels = unify([part.classes for part in parts])
        levels["segment"] = np.concatenate(
            [places[id(part.segments)][part.levels["segment"]] for part in parts]
        )
        cells["label"] = np.concatenate(
            [own[part.cells["label"]] for own, part in zip(labels, parts, strict=True)]
        )
        sizes = np.array([len(part.levels) for part in parts])
        cells["level"] += np.repeat(np.cumsum(sizes) - sizes, [len(part.cells) for part in parts])
        return PartialCounts(levels, cells, segments, classes, Texts.join([p.texts for p in parts]))

    @property
    def known(self) -> Array:
        return self.levels["role"] == VALUE

    @property
    def identities(self) -> Array:
        return identities(self.levels["low"], self.levels["tie"])

    @property
    def size(self) -> int:
        """About how many bytes these take."""
        return self.levels.nbytes + self.cells.nbytes + int(self.texts.text.nbytes)

    def merged(self) -> "PartialCounts":
        """Equal levels summed. A histogram's levels come out together and in order."""
        loose = (self.levels["scale"] == CATEGORY) | ~self.known
        target = np.empty(len(loose), np.int32)
        exact = self._merge_equal(np.flatnonzero(loose), target)
        buckets = self._merge_buckets(np.flatnonzero(~loose), target)
        target[~loose] += len(exact)
        return self.regrouped(target, join_records([exact, buckets]))

    def regrouped(self, target: Array, levels: Array) -> "PartialCounts":
        """The cells summed into new levels: old level i becomes `target[i]`."""
        cells = self.cells.copy()
        cells["level"] = target[cells["level"]]
        return self._replace(levels=levels, cells=total_by(cells, "level", "label"))

    def where(self, keep: Array) -> "PartialCounts":
        if keep.all():
            return self
        cells = self.cells.compress(keep[self.cells["level"]])
        cells["level"] = (np.cumsum(keep) - 1)[cells["level"]]
        return self._replace(levels=self.levels.compress(keep), cells=cells)

    def without(self, features: Collection[int]) -> "PartialCounts":
        return self.where(~np.isin(self.levels["feature"], [*features])) if features else self

    def split(self, part: Array) -> Iterator[tuple[int, "PartialCounts"]]:
        """The counts of each part number, given the part of each level."""
        place, text = np.empty(len(part), np.int32), self.texts.places(self.identities)
        by_part = zip(members(part), members(part[self.cells["level"]]), strict=True)
        for (number, of_levels), (_, of_cells) in by_part:
            levels, cells = self.levels.take(of_levels), self.cells.take(of_cells)
            place[of_levels] = np.arange(len(levels))
            cells["level"] = place[cells["level"]]
            used, levels["segment"] = renumber(levels["segment"])
            texts = self.texts.at(text[of_levels])
            yield number, PartialCounts(levels, cells, self.segments[used], self.classes, texts)

    def with_texts_within(self, budget: float) -> "PartialCounts":
        """Only the texts in use. Past `budget` bytes, those of each feature's commonest values."""
        places = self.texts.places(self.identities)
        at = np.flatnonzero(places >= 0)
        if self.texts.text.nbytes > budget:
            at = at[np.lexsort((-self.per_level("rows")[at], self.levels["feature"][at]))]
            at = at[np.sort(np.unique(places[at], return_index=True)[1])]
            sizes = self.texts.sizes(places[at])
            order = np.argsort(sums_before(self.levels["feature"][at], sizes), kind="stable")
            at = at[order[np.cumsum(sizes[order]) - sizes[order] < budget]]
        return self._replace(texts=self.texts.at(places[at]))

    def pooled(self) -> "PartialCounts":
        """The same counts with all segments as one, merged."""
        levels = self.levels.copy()
        zoned = np.flatnonzero((levels["room"] > 0) & (levels["room"] <= ROOM))
        levels["segment"], levels["zone"], levels["room"][zoned] = 0, FIRST_ZONE, ROOM
        return self._replace(levels=levels, segments=np.array([POOLED])).merged()

    def by_fold(self) -> "PartialCounts":
        """With plain classes, and labels of `class * FOLDS + fold` if there were folds."""
        if not any(isinstance(name, InFold) for name in self.classes):
            return self
        folded = [own if isinstance(own, InFold) else InFold(own, 0) for own in self.classes]
        classes, (label,) = unify([[name for name, _ in folded]])
        cells = self.cells.copy()
        cells["label"] = (label * FOLDS + [fold for _, fold in folded])[cells["label"]]
        return self._replace(cells=cells, classes=classes)

    def unfolded(self) -> "PartialCounts":
        """The same levels, with each class's folds summed."""
        if (folded := self.by_fold()) is self:
            return self
        folded.cells["label"] //= FOLDS
        return folded._replace(cells=total_by(folded.cells, "level", "label"))

    def class_places(self) -> Array:
        """Each label's place among the classes in order."""
        order = sorted(
            range(len(self.classes)), key=lambda c: (self.classes[c] is None, self.classes[c])
        )
        return np.argsort(order)

    def per_level(self, field: str) -> Array:
        return np.bincount(self.cells["level"], self.cells[field], len(self.levels))

    def table_keys(self) -> Array:
        """For each level, a number that stands for its table."""
        table = self.levels["feature"].astype(np.int64) * len(self.segments)
        return (table + self.levels["segment"]) * FORMS + self.levels["form"]

    def tables(self) -> tuple[SparseTables, Array]:
        """The tables that are present, and one level of each."""
        keys, table = renumber(self.table_keys())
        one_of_each = np.empty(len(keys), np.intp)
        one_of_each[table] = np.arange(len(table))
        tables = SparseTables(len(keys), table, self.levels["role"] == MISSING, self.cells)
        return tables, self.levels.take(one_of_each)

    def crowded_zones(self, share: float) -> Zones:
        """Zones around the merged buckets that hold several values and over `share` of the rows."""
        levels, rows, table = self.levels, self.per_level("rows"), renumber(self.table_keys())[1]
        crowded = (levels["low"] < levels["high"]) & (self.segments[levels["segment"]] != POOLED)
        crowded &= levels["shift"] > 1  # or it is as fine as it can be
        crowded &= rows > share * np.bincount(table, rows)[table]
        involved = np.flatnonzero(np.isin(table, table[crowded]) & self.known)
        return {
            self._owner(at[0]): edges_around(crowded[at], levels["low"][at], levels["high"][at])
            for at in (involved[found] for _, found in members(table[involved]))
        }

    def zoned(self, zones: Zones) -> "PartialCounts":
        """The levels assigned to these zones by their midpoints."""
        levels = self.levels.copy()
        is_zoned = np.isin(levels["feature"], [feature for feature, _ in zones])
        involved = np.flatnonzero(is_zoned & (levels["form"] == BINS))
        for _, found in members(renumber(self.table_keys()[involved])[1]):
            at = involved[found]
            edges = zones.get(self._owner(at[0]))
            if edges is not None:
                levels["zone"][at], levels["room"][at] = zone_of(edges, midpoints(levels[at]))
                levels["shift"][at] = np.minimum(levels["shift"][at], 1)
        return self._replace(levels=levels)

    def _owner(self, level: int) -> tuple[int, int]:
        return int(self.levels["feature"][level]), int(self.segments[self.levels["segment"][level]])

    def _merge_equal(self, at: Array, target: Array) -> Array:
        value = renumber(code_keys(self.identities[at]).codes)[1]
        table = self.table_keys()[at] * 4 + self.levels["role"][at]
        # Most values occur in one table only, and can keep their code. That spares IDs a sort.
        values = int(value.max(initial=-1)) + 1
        one_of_each = np.empty(values, np.int64)
        one_of_each[value] = np.arange(len(at))
        shared = np.flatnonzero(table[one_of_each[value]] != table)
        distinct, place = renumber(pair(renumber(table[shared])[1], value[shared]))
        one_of_each = np.append(one_of_each, np.empty(len(distinct), np.int64))
        one_of_each[values + place] = shared
        target[at] = value
        target[at[shared]] = values + place
        return self.levels.take(at[one_of_each])

    def _merge_buckets(self, at: Array, target: Array) -> Array:
        has_ties = bool(self.levels["tie"].any())
        if has_ties:
            at = at[np.argsort(self.levels["tie"][at])]
        middle, table = midpoints(self.levels)[at], self.table_keys()[at]
        order = sorted_order(table, middle, stable=has_ties)
        at, middle = at[order], middle[order]
        levels = self.levels.take(at)

        begins = run_starts(table[order], levels["zone"])
        histogram, firsts = np.cumsum(begins) - 1, np.flatnonzero(begins)
        position, whole = middle.copy(), levels["scale"] == WHOLE
        position[whole] = positions(middle[whole], levels["zone"][whole])
        gap = gaps(position, run_starts(middle, levels["tie"]))
        needed = least_shifts(histogram, gap, levels["room"][firsts])
        shift = np.maximum(needed, np.maximum.reduceat(levels["shift"], firsts))[histogram]

        begins |= gap > shift
        target[at], firsts = np.cumsum(begins) - 1, np.flatnonzero(begins)
        buckets = levels.take(firsts)
        buckets["low"] = np.minimum.reduceat(levels["low"], firsts)
        buckets["high"] = np.maximum.reduceat(levels["high"], firsts)
        buckets["shift"] = shift[firsts]
        buckets["tie"] *= buckets["shift"] == 0
        return buckets


NO_COUNTS = PartialCounts()


def midpoints(levels: Array) -> Array:
    low, high = levels["low"], levels["high"]
    middle: Array = (low & high) + ((low ^ high) >> 1)  # their sum could overflow
    return middle
