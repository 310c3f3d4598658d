"""Greedy picks by held-out gain, from one pass over all pairs.

The table of two columns together is too thin to say how much a weak one adds. So that comes from
how the columns' own predictions go together, and the pair's table only adds clear synergy.
"""

import numpy as np

from igspark.measures.arrays import Array, ratio
from igspark.scoring.flags import luck_among
from igspark.scoring.pair_tables import PairTables, real_synergy
from igspark.scoring.tables import FeatureTables
from igspark.selection.greedy import Terms

COPY, KIN = 0.9, 0.05  # overlaps
LEAST_SHARE = 0.002  # of what the picks tell so far, that is worth a further column
COARSENESS = 0.03  # the share of a pick's gain that its eight groups lose, and a copy would regain


class HeldOutTerms(Terms):
    is_free = True

    def __init__(
        self, tables: FeatureTables, paired: PairTables, is_real: Array, method: str, stops: bool
    ) -> None:
        super().__init__(paired.tables, tables["heldout_gain"][paired.tables])
        self._paired, self._is_real, self._method, self._stops = paired, is_real, method, stops
        self._bit = tables.design_effect / tables.totals.rows
        self._features = len(tables)
        # Only where a column matters more in the pair than alone.
        is_clear = real_synergy(tables, paired) & (paired.synergy > self.own[:, None])
        self._synergy = paired.synergy * is_clear * (method != "mrmr")
        self._told, self._adds = 0.0, self.own

    def given(self, pick: int, is_open: Array) -> tuple[Array, Array, Array]:
        left, paired = np.minimum(self._left([pick]), 1), self._paired
        term = paired.shared[pick] if self._method == "mrmr" else self.own * left
        return term, left, (paired.likeness[pick] >= COPY) & (left < 0.1)

    def outlook(self, picks: list[int], is_open: Array, room: int) -> tuple[Array, Array]:
        synergy = self._synergy.copy()
        for pick in picks:  # a pick has already brought the synergy of its kin
            kin = self._paired.overlap[pick] > KIN
            synergy[kin] = np.minimum(
                synergy[kin], self._synergy[kin] - self._paired.synergy[pick].clip(0)
            )
        synergy[synergy < self._synergy / 2] = 0
        with_picks = synergy[:, picks].max(axis=1, initial=0)
        bonus = np.maximum(with_picks, synergy[:, is_open].max(axis=1, initial=0) / 2 * (room > 1))
        if not self._stops:
            return bonus, is_open & (self._is_real | (bonus > 0))
        if picks:
            self._told += self._adds[picks[-1]]
        left = np.maximum(self._left(picks) - COARSENESS, 0) / (1 - COARSENESS)
        self._adds = self.own * left * self._is_real + bonus
        luck = (1.5 + luck_among(self._features - len(picks))) * self._bit
        return bonus, is_open & (self._adds > max(luck, LEAST_SHARE * self._told))

    def _left(self, picks: list[int]) -> Array:
        """The share of each column's gain that a sum of the picks' predictions leaves to it."""
        covariance = self._paired.covariance
        own = np.diag(covariance)
        slopes = covariance[:, picks] @ np.linalg.pinv(covariance[np.ix_(picks, picks)], 1e-9, True)
        unexplained, unshared = (
            own - slopes @ own[picks],
            own - (slopes * covariance[:, picks]).sum(axis=1),
        )
        left = ratio(unexplained**2, own * unshared * (unshared > 1e-9 * own))
        return np.where(own > 0, left, 1)
