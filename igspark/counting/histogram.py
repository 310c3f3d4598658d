"""Buckets for numeric columns that come out the same however the rows are divided.

A histogram drops the fewest low bits (its `shift`) that leave at most `room` occupied buckets.
Fewer rows never need a greater shift, so partial histograms merge exactly. Where that leaves
crowded buckets, the axis is cut into zones and each zone becomes a histogram of its own.
"""

from collections.abc import Mapping

import numpy as np

from igspark.counting.values import HIGHEST, LOWEST, float_keys
from igspark.measures.arrays import Array, run_starts, stable_order

ROOM = 4096
FIRST_ZONE = LOWEST

# For each (feature, segment), the keys at which its zones after the first begin.
Zones = Mapping[tuple[int, int], Array]
NO_ZONES: Zones = {}


def positions(keys: Array, zone: Array | int) -> Array:
    """Whole numbers on the logarithmic scale that floats have, so that heavy tails spread out."""
    if np.all(zone == FIRST_ZONE):
        return float_keys(keys)
    offsets = (keys - zone).view(np.uint64)
    return float_keys(np.where(zone == FIRST_ZONE, keys.astype(float), offsets.astype(float)))


def sorted_order(group: Array, keys: Array, stable: bool = False) -> Array:
    by_key = np.argsort(keys, kind="stable" if stable else None)
    return by_key[stable_order(group[by_key])]


def gaps(position: Array, differs: Array) -> Array:
    """For each sorted value, the least shift at which it shares a bucket with the one before."""
    return np.maximum(differing_bits(position, np.roll(position, 1)), differs).astype(np.int8)


def differing_bits(one: Array, other: Array) -> Array:
    """How many low bits must be dropped for two keys to be equal."""
    changed = (one ^ other).view(np.uint64)
    changed &= ~(changed >> np.uint64(1))  # so that rounding to a float can't carry into a new bit
    return np.frexp(changed.astype(float))[1]


def least_shifts(histogram: Array, gap: Array, room: Array) -> Array:
    """The shift that each histogram needs. Its values are contiguous and sorted."""
    shifts = np.zeros(len(room), np.int8)
    inner = ~run_starts(histogram) & (gap > 0)
    full = np.bincount(histogram, inner, len(room)) >= room
    inner &= full[histogram]
    number = (np.cumsum(full) - 1)[histogram[inner]]
    by_gap = np.bincount(number * 65 + gap[inner], minlength=65 * full.sum()).reshape(-1, 65)
    occupied = 1 + by_gap.sum(axis=1, keepdims=True) - by_gap.cumsum(axis=1)
    shifts[full] = (occupied <= room[full, None]).argmax(axis=1)
    return shifts


def zone_of(edges: Array, keys: Array) -> tuple[Array, int]:
    """The first key of each key's zone, and the room that each of these zones has."""
    firsts = np.append(FIRST_ZONE, edges)
    return firsts[np.searchsorted(edges, keys, "right")], max(
        256, min(ROOM, 4 * ROOM // len(firsts))
    )


def edges_around(crowded: Array, low: Array, high: Array) -> Array:
    """Zone edges that set each run of crowded buckets apart from its neighbours."""
    begins = crowded & ~np.append(False, crowded[:-1])
    ends = crowded & ~np.append(crowded[1:], False) & (high < HIGHEST)
    return np.union1d(low[begins], high[ends] + 1)


def with_edges(zones: Zones, more: Zones) -> Zones:
    return {
        **zones,
        **{owner: np.union1d(edges, zones.get(owner, edges)) for owner, edges in more.items()},
    }
