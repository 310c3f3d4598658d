"""The best bins along which the label only rises, or only falls."""

import numpy as np

from igspark.measures.arrays import Array, ratio
from igspark.measures.impurity import entropy_mass

BIN_BITS = 1  # what a further bin must save


def monotone_cuts(counts: Array, least: float, most_bins: int) -> list[int]:
    """Where to cut a table of classes (in order) × levels, with `least` weight in each bin."""
    below = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
    spans = np.maximum(below[:, None, :] - below[:, :, None], 0)  # class × from × to
    weight = spans.sum(axis=0)
    rate = ratio(np.tensordot(np.arange(len(counts)), spans, 1), weight)
    cost = np.where(
        (weight >= least * (1 - 1e-9)) & (weight > 0), entropy_mass(spans) + BIN_BITS, np.inf
    )

    lowest, cuts = cost[0, -1], list[int]()
    for own in (rate, -rate):
        barred = np.where(own[:, :, None] < own[None, :, :], 0, np.inf)  # bin (h, i), then (i, j)
        # The least cost of covering the levels up to j with so many bins, the last of them (i, j).
        best, came_from = np.where(np.arange(len(cost))[:, None] == 0, cost, np.inf), []
        for _ in range(min(most_bins, len(cost)) - 1):
            ways = best[:, :, None] + barred
            came_from.append(ways.argmin(axis=0))
            best = ways.min(axis=0) + cost
            if best[:, -1].min() < lowest:
                lowest, edges = best[:, -1].min(), [int(best[:, -1].argmin()), len(cost) - 1]
                for step in came_from[:0:-1]:
                    edges.insert(0, int(step[edges[0], edges[1]]))
                cuts = edges[:-1]
    return cuts
