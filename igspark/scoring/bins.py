"""One feature's bins as they were learned: for people to read, and to apply to other rows."""

import calendar
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from igspark.counting.groupings import Grouping
from igspark.counting.partial import BEST, BINS, DAY, HOUR, MONTH, VALUES, WEEKDAY
from igspark.counting.schema import Attribute
from igspark.counting.values import ValueType
from igspark.measures.arrays import Array, ratio
from igspark.measures.evidence import weights_of_evidence
from igspark.measures.heldout import ALPHAS
from igspark.scoring.listing import contingency_of
from igspark.scoring.readable import are_rare, joined_down
from igspark.scoring.tables import FeatureTables
from igspark.text import bin_names, range_words, shown

CYCLE_WORDS: dict[int, Callable[[Any], str]] = {
    HOUR: "{:02}:00".format,
    WEEKDAY: lambda day: calendar.day_name[day - 1],
    DAY: "day {}".format,
    MONTH: calendar.month_name.__getitem__,
}


class Bins(NamedTuple):
    """Its groups are those of a `Grouping`: the bins or the unlisted, the listed, and missing."""

    feature: Attribute
    form: int
    kind: ValueType  # of its cuts and values
    cuts: list[Any]
    listed: list[Any]  # categories in order, then special values
    specials: int
    rows: Array  # groups × classes
    weight: Array
    alpha: float

    def grouping(self, kind: ValueType) -> Grouping:
        """For a column whose values in this form are now of type `kind`."""
        return Grouping(self.form, kind.keys_at_most(self.cuts), kind.identities_of(self.listed))

    def readable(self, in_words: bool = False) -> tuple[list[Any], Array]:
        """The names of the bins for people, and the bin that each group is in, or -1."""
        rows, first = self.rows.sum(axis=1), len(self.cuts) + 1
        names, target = [*bin_names(self.cuts), *self.listed], np.arange(len(rows))
        if in_words:
            ranges = range_words(self.cuts, self.kind.family == "integer")
            names = [*ranges, *(CYCLE_WORDS.get(self.form, shown)(own) for own in self.listed)]
        if self.form != BINS:
            pooled = (target < len(names) - self.specials) & are_rare(rows, rows.sum())
            target = np.where((pooled & (self.form == VALUES)) | (target == 0), len(names), target)
        target[-1] = len(names) + 1
        is_shown: Array = np.bincount(target, rows) > 0
        is_shown[:first] |= self.form == BINS and bool(self.cuts)
        names = [
            own
            for own, wanted in zip([*names, "(other)", "(missing)"], is_shown, strict=True)
            if wanted
        ]
        return names, np.where(is_shown, np.cumsum(is_shown) - 1, -1).take(target)

    def frame(self, classes: Sequence[Any], positive: int, in_words: bool) -> pd.DataFrame:
        names, target = self.readable(in_words)
        rows, weight = (summed(own, target, len(names)) for own in (self.rows, self.weight))
        rates: Array = np.where(
            rows.any(axis=1, keepdims=True),
            ratio(weight, weight.sum(axis=1, keepdims=True)),
            np.nan,
        )
        columns = {
            "rows": rows.sum(axis=1).astype(np.int64),
            "share": ratio(weight.sum(axis=1), weight.sum()),
        }
        if len(classes) != 2:
            columns |= {f"rate_{name}": rates[:, place] for place, name in enumerate(classes)}
        else:
            columns["rate"] = rates[:, positive]
            columns["lift"] = ratio(
                rates[:, positive], ratio(weight[:, positive].sum(), weight.sum())
            )
            columns["woe"], columns["iv"] = weights_of_evidence(
                np.zeros(len(names), int),
                weight[:, positive],
                weight[:, 1 - positive],
                columns["rows"],
            )
        return pd.DataFrame(columns, pd.Index(names, dtype=object, name=self.feature.name))

    def guesses(self) -> Array:
        """Each group's class rates, drawn toward the overall ones as far as its rows are few."""
        overall, rows = (
            ratio(self.weight.sum(axis=0), self.weight.sum()),
            self.rows.sum(axis=1, keepdims=True),
        )
        own = ratio(self.weight, self.weight.sum(axis=1, keepdims=True))
        rows = rows * own.any(axis=1, keepdims=True)
        return (own * rows + self.alpha * overall) / (rows + self.alpha)


def summed(amounts: Array, target: Array, size: int) -> Array:
    """The rows of `amounts` added up by target, less those whose target is -1."""
    sums = np.zeros((size + 1, amounts.shape[1]))
    np.add.at(sums, target, amounts)
    return sums[:-1]


def bins_of(tables: FeatureTables, table: int, hides_values: bool, of_best: bool = False) -> Bins:
    """With `of_best`, a number's bins are its best reading's, even if `binning` found others."""
    own, schema = tables.measured[table], tables.plan.schema
    form = BINS if own["numeric"] else VALUES
    found = [tables.contingency(table, amount) for amount in ("rows", "weight")]
    best = tables.counts(table, BEST) if of_best or (own["numeric"] and own["shows_best"]) else None
    if best and len(best.levels):
        form = int(own["best_form"])
        best = joined_down(best, tables.summarizer.binning.bins) if form == BINS else best
        kind, most = schema.type_of(own["feature"], form), None if form == BINS else 31
        found = [
            contingency_of(best, kind, tables.classes, amount, most)
            for amount in ("rows", "weight")
        ]

    values, rows, special = found[0].values, found[0].counts.sum(axis=1), list(found[0].special)
    listed = []
    if form != BINS and not hides_values:  # a value with one row has nothing to teach
        is_kept = (rows > 1) | ~are_rare(rows, own["rows"])
        listed = sorted(np.flatnonzero(is_kept).tolist(), key=values.__getitem__)
    amounts = []
    for _, counts, rest, missing, specials in found:
        first = (
            counts
            if form == BINS and len(counts)
            else np.delete(counts, listed, 0).sum(axis=0) + rest
        )
        amounts.append(np.vstack([first, counts[listed], *specials.values(), missing]))
    return Bins(
        schema.features[own["feature"]],
        form,
        schema.type_of(own["feature"], form),
        values if form == BINS else [],
        [*(values[place] for place in listed), *special],
        len(special),
        amounts[0],
        amounts[1],
        float(ALPHAS[own["alpha"]]),
    )
