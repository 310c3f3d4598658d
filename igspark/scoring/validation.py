"""What the bins and rates that were learned are worth on other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from igspark.counting.checks import check_two_classes
from igspark.counting.partial import NO_COUNTS, PartialCounts
from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.counting.schema import CountSchema, Slots
from igspark.errors import IgsparkError, listing
from igspark.measures.arrays import Array, ratio
from igspark.measures.evidence import weights_of_evidence
from igspark.measures.heldout import ALPHAS, log_ratio, standard_error
from igspark.scoring.bins import Bins, summed
from igspark.scoring.dataset import Dataset, Table
from igspark.scoring.options import Options

SHIFTED_PSI, DEVIATIONS = 0.25, 3


def validated(
    df: Table,
    schema: CountSchema,
    classes: Sequence[Any],
    ranking: pd.DataFrame,
    bins: Mapping[int, Bins],
) -> pd.DataFrame:
    """One row for each of the ranking's rows that has `bins`."""
    names = [own.feature.name for own in bins.values()]
    options = Options(
        schema.label_name,
        (schema.features.vector,) if isinstance(schema.features, Slots) else tuple(names),
        weight_col=schema.weight_col,
        count_col=schema.count_col,
        label_bins=None if schema.label_cuts is None else tuple(schema.label_cuts),
        label_case="fold" if schema.folds_label_case else "keep",
    )
    later = Dataset(df, options, takes_vector=bool(schema.vector_size))
    now, known = replace(later.schema, time_zone=schema.time_zone), later.schema.names
    numbers = [known.find(name, "The column") for name in names]
    groupings = {}
    for number, own in zip(numbers, bins.values(), strict=True):
        kind, was = now.type_of(number), own.feature.type
        if kind.family != was.family and not (kind.is_number and was.is_number):
            raise IgsparkError(
                f"{own.feature.name!r} was {was.family}, and is {kind.family} here. Cast it back."
            )
        groupings[number] = own.grouping(now.type_of(number, own.form))

    def count(passes: Passes, plan: CountPlan) -> PartialCounts:
        plan = plan.only(numbers, schema=now, groupings=groupings, viewed=frozenset())
        _, totals, rounds = passes.count(plan, lambda _, counts, __: (counts, NO_COUNTS))
        check_two_classes(totals, now)
        if not set(totals.classes) & set(classes):
            raise IgsparkError(
                f"The label has none of its earlier classes here, such as {listing(classes, 3)}."
            )
        return PartialCounts.join([NO_COUNTS._replace(classes=classes), *rounds[0].results])

    counts, rows = later.counted(count), []
    by_feature = dict(counts.split(counts.levels["feature"]))
    for number, (table, own) in zip(numbers, bins.items(), strict=True):
        part, amounts = by_feature[number], np.zeros((2, len(own.rows), len(counts.classes)))
        group = np.where(part.known, part.levels["low"], -1)[part.cells["level"]]
        amounts[:, group, part.cells["label"]] = part.cells["rows"], part.cells["weight"]
        rows.append(_compared(ranking.loc[table], own, *amounts))
    return pd.DataFrame(rows, columns=["feature", "heldout_gain", "later_gain", "psi", "flags"])


def _compared(row: pd.Series, bins: Bins, rows: Array, weight: Array) -> tuple[Any, ...]:
    lift = np.ones(weight.shape)  # a class that is new is as likely in one bin as in another
    overall = ratio(bins.weight.sum(axis=0), bins.weight.sum())
    lift[:, : len(overall)] = np.where(overall > 0, ratio(bins.guesses(), overall), 1)
    shares = weight / weight.sum()
    base = rates = shares.sum(axis=0)
    for _ in range(50):  # scale the classes until the guesses add up to their new rates
        guess = ratio(lift * base, (lift @ base)[:, None])
        base = base * ratio(rates, shares.sum(axis=1) @ guess)
    bits = np.log2(ratio(guess, rates), out=np.zeros(guess.shape), where=shares > 0)
    gain, size = float((shares * bits).sum()), rows.sum()
    error = standard_error(gain * size, (shares * bits**2).sum() * size, size)

    names, target = bins.readable()
    target = np.where(target < 0, len(names), target)  # what was never seen is a bin too
    before, after = (summed(own, target, len(names) + 1).sum(axis=1) for own in (bins.rows, rows))
    psi = float(
        weights_of_evidence(np.zeros(len(after), int), after, before, after + before)[1].sum()
    )

    # Bins for people may be coarser than the best reading, and are judged by what they had.
    had = row["heldout_gain"]
    if np.array_equal(bins.rows, bins.weight):
        had = min(had, max(_own_gain(bins.rows), 0))
    is_real = "chance" not in row["flags"] and had > 0
    flags = {
        "shifted": psi > SHIFTED_PSI,
        "faded": is_real
        and gain < had / 2
        and had - gain > DEVIATIONS * np.hypot(error, row["heldout_error"]),
        "reversed": is_real and gain < -DEVIATIONS * error,
    }
    return row["feature"], had, gain, psi, [flag for flag in flags if flags[flag]]


def _own_gain(rows: Array) -> float:
    prior = np.maximum(rows.sum(axis=0) - 1, 0.5) / max(rows.sum() - 1, 1)
    rest = np.maximum(rows - 1, 0), np.maximum(rows.sum(axis=1, keepdims=True) - 1, 0)
    return (
        max(float((rows * log_ratio(*rest, prior, alpha)).sum()) for alpha in ALPHAS) / rows.sum()
    )
