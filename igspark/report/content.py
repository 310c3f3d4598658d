"""What the reports are given to show."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from igspark.measures.catalogue import CATALOGUE

FLAG_WORDS = {
    "constant": "It has one value, so it can tell nothing.",
    "identifier": (
        "It looks like an ID: its gain comes from telling rows apart, and won't carry over to "
        "new rows."
    ),
    "leak": "It nearly gives the label away. Check that it is known before the label is.",
    "no_cut": (
        "No cut was worth its cost, so its 0 means too little evidence. "
        "Quantile binning shows more."
    ),
}


class Working(NamedTuple):
    """One feature's scores in one segment, and the table behind them."""

    row: Mapping[str, Any]
    table: pd.DataFrame  # the listed values, then rows for the others and for missing, if any
    listed: int
    chance: float
    segment: Mapping[str, Any]
    spreads_missing: bool
    is_weighted: bool
    hides_values: bool  # it is an identifier, here or in another segment


class Ranking(NamedTuple):
    rows: pd.DataFrame
    label: str
    rank_by: str
    segment_columns: list[str]
    notices: Sequence[str]
    working: Callable[[int], Working] | None  # by the index of `rows`
    history: pd.DataFrame | None = None  # result rows of this and earlier runs, with `run_date`

    @property
    def title(self) -> str:
        return f"Features ranked by {CATALOGUE[self.rank_by].title} about {self.label!r}"

    def by_segment(self) -> list[tuple[dict[str, Any], pd.DataFrame]]:
        firsts = [*np.flatnonzero(self.rows["rank"] == 1), len(self.rows)]
        parts = [self.rows.iloc[first:end] for first, end in pairwise(firsts)]
        return [({name: own[name].iloc[0] for name in self.segment_columns}, own) for own in parts]


class Branch(NamedTuple):
    """A node of a tree, with the condition that leads to it from its parent."""

    depth: int
    condition: str
    is_leaf: bool
    prediction: str
    rows: float
    purity: float

    @property
    def outcome(self) -> str:
        rows = f"{self.rows:,.0f} row{'s' * (self.rows != 1)}"
        return f"{self.prediction} ({rows}, {int(self.purity * 1000) / 10:g}%)"
