"""What the reports are given to show."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from igspark.measures.catalogue import CATALOGUE

FLAG_WORDS = {
    "constant": "It has one value, so it can tell nothing.",
    "identifier": "It looks like an ID. It tells rows apart, which won't help with new ones.",
    "leak": "It nearly gives the label away. Check that it is known before the label is.",
    "chance": "It does no better than random noise often would.",
    "gone": "The newest day does not have this column.",
    "no_cut": "Weka's rule found no cut worth its cost, so only missing rows add to its gain.",
}
VALIDATION_WORDS = {
    "shifted": "Its values are spread differently on the other rows.",
    "faded": "It tells less than half as much there.",
    "reversed": "What it said before misleads there.",
}


def shown_flags(flags: Sequence[str], rank_by: str) -> list[str]:
    """Those that bear on what is shown. An identifier's being no better than chance is no news."""
    hidden = {"chance"} if "identifier" in flags else set()
    hidden |= {"no_cut"} if rank_by in ("", "heldout_gain", "information_value") else set()
    return [flag for flag in flags if flag not in hidden]


def trend_words(row: Mapping[str, Any]) -> str:
    is_cycle = row.get("reading", "bins") not in ("values", "bins") and "chance" not in row["flags"]
    return f"by {row['reading']}" if is_cycle else row.get("trend") or ""


class HeldOut(NamedTuple):
    table: tuple[pd.DataFrame, int] | None  # of the best reading, and how many rows it lists
    alpha: float
    saving: float  # of the mean row, before the charge for having tried several readings
    readings: int
    scale: float
    entity: str | None
    days: int
    by_weight: bool


class Working(NamedTuple):
    """One feature's scores in one segment, and the table behind them."""

    row: Mapping[str, Any]
    table: pd.DataFrame  # the listed values, then rows for the others and for missing, if any
    listed: int
    chance: float
    segment: Mapping[str, Any]
    spreads_missing: bool
    is_weighted: bool
    held_out: HeldOut

    @property
    def hides_values(self) -> bool:
        return "identifier" in self.row["flags"]


class Ranking(NamedTuple):
    rows: pd.DataFrame
    label: str
    rank_by: str
    segment_columns: list[str]
    notices: Sequence[str]
    classes: Mapping[Any, float]  # with their weights
    positive: Any  # None unless there are two classes
    working: Callable[[int], Working] | None  # by the index of `rows`
    bins: Callable[[int], pd.DataFrame | None]
    validation: pd.DataFrame | None = None
    pairs: pd.DataFrame | None = None
    picks: Sequence[str] | None = None
    passed_over: pd.DataFrame | None = None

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
