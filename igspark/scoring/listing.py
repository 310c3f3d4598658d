"""The part of each table that reaches the driver: all its bins, or its commonest values."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from igspark.counting.partial import (
    FORMS,
    MISSING,
    REST,
    SPECIAL,
    VALUE,
    VALUES,
    PartialCounts,
    midpoints,
)
from igspark.counting.plan import TEXT_BYTES
from igspark.counting.values import ValueType
from igspark.measures.arrays import Array, ranks_within, renumber, spans, stable_order


class Contingency(NamedTuple):
    """One table, with classes along the last axis. `rest` sums the values that are not listed."""

    values: list[Any]  # commonest first; for a numeric feature, the cuts between its bins
    counts: Array
    rest: Array
    missing: Array
    special: dict[Any, Array]  # numbers that are outside the order


def shortened(
    counts: PartialCounts, values: int, cells: int, fraction: float, is_split: bool
) -> PartialCounts:
    """With at most so many `values` for a table, and fewer if all shares would pass `cells`."""
    at = np.flatnonzero(counts.known & (counts.levels["form"] == VALUES))
    at = at[np.argsort(-counts.per_level("weight")[at], kind="stable")]
    table = renumber(counts.table_keys()[at])[1]
    order = stable_order(table)
    at, rank = at[order], ranks_within(table[order])

    sizes = np.bincount(counts.cells["level"], minlength=len(counts.levels))[at]
    spent = np.cumsum(np.bincount(np.minimum(rank, values), sizes))
    most = min(values, max(int(spent.searchsorted(cells * fraction, "right")), 2))
    # A split table's values are in all the shares, so each sends its part, with a margin.
    limit = int(min(most, 4 * most * fraction + 50)) if is_split else most
    target = np.arange(len(counts.levels))
    target[at] = at[np.arange(len(at)) - np.maximum(rank - limit, 0)]
    kept, target = renumber(target)
    levels = counts.levels.take(kept)
    levels["role"][target[at[rank == limit]]] = REST
    return counts.regrouped(target, levels).with_texts_within(max(4 * TEXT_BYTES * fraction, 1e5))


def features_of_emails(values: PartialCounts) -> Array:
    """Those of whose kept texts at least half are email addresses."""
    text = values.texts.text
    if not len(text) or not pc.any(pc.match_substring(text, "@")).as_py():
        return np.zeros(0, int)
    place = values.texts.places(values.identities)
    feature, place = (own[(place >= 0) & values.known] for own in (values.levels["feature"], place))
    is_email = pc.match_substring_regex(text, r"^[^@\s]+@[^@\s]+\.\w+$").to_numpy(False)[place]
    return np.flatnonzero(2 * np.bincount(feature, is_email) >= np.maximum(np.bincount(feature), 1))


class Listing:
    """Finds a table among shortened counts."""

    def __init__(self, counts: PartialCounts) -> None:
        self._counts = counts
        self._segment = {key: place for place, key in enumerate(counts.segments.tolist())}
        self._order = np.argsort(keys := counts.table_keys(), kind="stable")
        self._keys, self._text = keys[self._order], counts.texts.places(counts.identities)
        self._first_cell = counts.cells["level"].searchsorted(np.arange(len(keys) + 1, dtype="i4"))

    def levels(self, feature: int, segment: int, form: int) -> Array:
        return self._counts.levels.take(self._places(feature, segment, form))

    def table(self, feature: int, segment: int, form: int) -> PartialCounts:
        at, first, counts = self._places(feature, segment, form), self._first_cell, self._counts
        cells = counts.cells.take(spans(first[at], first[at + 1] - first[at]))
        cells["level"] = at.searchsorted(cells["level"])
        texts = counts.texts.at(self._text[at])
        return counts._replace(levels=counts.levels.take(at), cells=cells, texts=texts)

    def _places(self, feature: int, segment: int, form: int) -> Array:
        key = (feature * len(self._segment) + self._segment[segment]) * FORMS + form
        first, end = self._keys.searchsorted([key, key + 1])
        return self._order[first:end]


def contingency_of(
    table: PartialCounts,
    kind: ValueType,
    classes: list[Any],
    amount: str,
    most: int | None,
    cuts: list[Any] | None = None,
) -> Contingency:
    """Of one table's bins; or of its values, if the `most` of those to list is given."""
    levels, cells, place = table.levels, table.cells, {name: c for c, name in enumerate(classes)}
    label = np.array([place.get(name, 0) for name in table.classes], int)[cells["label"]]
    counts = np.zeros((len(levels), len(classes)))
    counts[cells["level"], label] = cells[amount]
    shown, apart = (np.flatnonzero(levels["role"] == role) for role in (VALUE, SPECIAL))
    if most is None:
        values = cuts or kind.cuts_between(levels[shown])
    else:
        text = table.texts.of(table.identities[shown])
        if kind.family == "string":  # a rare value's text may not have been kept
            shown, text = shown[text.is_valid().to_numpy(False)], text.drop_null()
        found, weights = (
            kind.to_python(levels["low"][shown], text),
            table.per_level("weight")[shown],
        )
        order = sorted(range(len(found)), key=lambda row: (-weights[row], found[row]))[:most]
        values, shown = [found[row] for row in order], shown[order]
    is_missing = levels["role"] == MISSING
    is_rest = ~is_missing
    is_rest[shown] = is_rest[apart] = False
    specials = kind.to_python(levels["low"][apart]) if len(apart) else []
    special = dict(sorted(zip(specials, counts[apart], strict=True), key=lambda own: own[0]))
    listed = counts[shown]
    if cuts:  # the user's own, between some of which there may be no rows
        listed = np.zeros((len(cuts) + 1, len(classes)))
        np.add.at(
            listed, kind.keys_at_most(cuts).searchsorted(midpoints(levels[shown])), counts[shown]
        )
    return Contingency(values, listed, is_rest @ counts, is_missing @ counts, special)
