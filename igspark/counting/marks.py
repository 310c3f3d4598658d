"""The user's own cuts and special values, at which a histogram must be exact."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from igspark.counting.histogram import Zones
from igspark.counting.partial import BINS, POOLED, PartialCounts
from igspark.measures.arrays import Array


class Marks(NamedTuple):
    features: Sequence[int] | None  # None for all the slots of a vector
    keys: Array  # in order
    are_cuts: bool  # or special values


def marked(counts: PartialCounts, marks: Sequence[Marks]) -> Iterator[tuple[Marks, Array]]:
    """Each set of marks, with the levels of histograms that it bears on."""
    is_number = counts.known & (counts.levels["form"] == BINS)
    for own in marks:
        bears = own.features is None or np.isin(counts.levels["feature"], own.features)
        yield own, np.flatnonzero(is_number & bears)


def marked_zones(counts: PartialCounts, marks: Sequence[Marks]) -> Zones:
    """Zones for the histograms in which a bucket straddles a cut, or hides a special value."""
    zones: dict[tuple[int, int], Array] = {}
    for (_, keys, are_cuts), at in marked(counts, marks):
        edges, levels = keys + 1 if are_cuts else np.union1d(keys, keys + 1), counts.levels[at]
        holds_edge = np.not_equal(
            *(edges.searchsorted(levels[end], "right") for end in ("low", "high"))
        )
        levels = levels[holds_edge & (levels["shift"] > 1)]
        for owner in set(
            zip(
                levels["feature"].tolist(), counts.segments[levels["segment"]].tolist(), strict=True
            )
        ):
            if owner[1] != POOLED:
                zones[owner] = np.union1d(edges, zones.get(owner, edges))
    return zones
