"""mRMR, JMI and CMIM: one pick at a time, each judged beside those before it."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from igspark.measures.arrays import Array
from igspark.measures.gain import ROUNDING


class Terms(ABC):
    """What the criteria are made of. Candidates go by their place in `tables`."""

    is_free = False  # whether `given` costs no pass

    def __init__(self, tables: Array, own: Array) -> None:
        self.tables, self.own = tables, own  # own is I(X;Y)

    @abstractmethod
    def given(self, pick: int, is_open: Array) -> tuple[Array, Array, Array]:
        """For each open candidate X beside the pick W, three things.

        I(X;W) for mRMR, or else I(X;Y|W); the share of X's gain that W leaves; and whether X is
        a copy of W.
        """

    def outlook(self, picks: list[int], is_open: Array, room: int) -> tuple[Array, Array]:
        """What each candidate gains through pairs, and whether it is still worth picking."""
        return np.zeros(len(self.own)), is_open


class Picks(NamedTuple):
    criteria: dict[int, float]  # by table number, in the order picked
    redundant_with: dict[int, int]


def pick_greedily(terms: Terms, method: str, kept: list[int], most: int) -> Picks:
    first, own = terms.tables.searchsorted(kept).tolist(), terms.own
    is_open, is_kept = np.ones(len(own), bool), np.isin(terms.tables, kept)
    criterion, summed, picks = own.copy(), np.zeros(len(own)), dict[int, float]()
    least_left, rival = np.ones(len(own)), np.zeros(len(own), int)
    while len(picks) < most:
        bonus, is_worthy = terms.outlook([*picks], is_open, most - len(picks))
        merit = np.where(is_worthy, criterion + bonus, -np.inf)
        if len(picks) >= len(first) and not is_worthy.any():
            break
        pick = (
            first[len(picks)]
            if len(picks) < len(first)
            else int(np.argmax(merit >= merit.max() - ROUNDING))
        )
        picks[pick], is_open[pick] = float((criterion + bonus)[pick]), False
        if not is_open.any() or (len(picks) == most and not terms.is_free):
            break
        term, left, is_copy = terms.given(pick, is_open)
        rival[is_open & (left < least_left)] = pick
        least_left = np.where(is_open, np.minimum(least_left, left), least_left)
        is_open &= ~is_copy | is_kept
        summed += term + own[pick] * (method == "jmi")
        if method == "cmim":
            criterion = np.minimum(criterion, np.maximum(term, 0))
        else:
            criterion = summed if method == "jmi" else own - summed / len(picks)

    table = terms.tables.tolist()
    redundant = [
        place for place in np.flatnonzero((least_left < 0.5) & (own > 0)) if place not in picks
    ]
    return Picks(
        {table[place]: value for place, value in picks.items()},
        {table[place]: table[rival[place]] for place in redundant},
    )
