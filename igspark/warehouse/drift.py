"""How far each feature's distribution on the newest day is from that of the days before."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from igspark.measures.arrays import Array
from igspark.measures.binning import Binning
from igspark.measures.impurity import entropy_mass
from igspark.scoring.ledger import Ledger
from igspark.scoring.result import Result
from igspark.scoring.subject import Kinds

Key = tuple[Any, ...]  # a feature's name in lower case, and its segment's values
DECILES, COMMONEST = Binning("quantile", 10), 20
DEVIATIONS = 5


class Shift(NamedTuple):
    drift: float
    by_chance: float  # more than two samples of one distribution would plausibly show


def shifts(before: Ledger, newest: Ledger, window: Result) -> Iterator[tuple[Key, Shift]]:
    """Compare the periods as two classes. The earlier one sets the bins and commonest values."""
    both = before.as_class(0, row_weight=1.0) + newest.as_class(1, row_weight=0.0)
    names = [feature.name.lower() for feature in both.subject.features]
    numeric = {name.lower() for name in window.rows.query("kind == 'numeric'")["feature"]}
    survey = both.survey(
        both.options.changed({"missing": "value"}),
        kinds=Kinds.settled([name in numeric for name in names]),
        binning=DECILES,
        shown_values=COMMONEST,
        shown_cells=1 << 24,
    )
    for table, (feature, segment) in enumerate(zip(survey.feature, survey.segment, strict=True)):
        counts = np.vstack(survey.counts(table, "rows"))
        if np.count_nonzero(counts.sum(axis=0)) == 2:
            yield (names[feature], *survey.segments[segment]), _shift(counts)


def _shift(counts: Array) -> Shift:
    """The Jensen–Shannon divergence between two columns of counts."""
    sizes = counts.sum(axis=0)
    shares = counts / sizes
    drift = float(entropy_mass(shares.sum(axis=1)) - entropy_mass(shares).sum()) / 2
    # Between samples of one distribution, it is a multiple of a chi-square variable.
    freedom = np.count_nonzero(counts.sum(axis=1)) - 1
    chi_square = freedom + DEVIATIONS * (math.sqrt(2 * freedom) + 2)
    return Shift(max(0.0, drift), chi_square * (1 / sizes).sum() / (8 * math.log(2)))
