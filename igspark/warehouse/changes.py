"""What changed between the newest day and the days before: drift, and the alerts that it raises.

An alert also needs a change too large for chance, or small segments would raise one daily.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from igspark.measures.binning import Binning
from igspark.measures.impurity import entropy_mass
from igspark.scoring.ledger import Ledger
from igspark.scoring.result import Result
from igspark.warehouse.config import Alerts

Key = tuple[Any, ...]  # a feature's name in lower case, and its segment's values
DECILES, COMMONEST = Binning("quantile", 10), 20
DATES = ("date", "timestamp", "timestamp_ntz")
WATCHED_GAIN = 0.01
DEVIATIONS = 5
MDL_BITS = 100  # with less evidence than this, MDL may find no cut in an unchanged feature


class Shift(NamedTuple):
    drift: float
    by_chance: float  # more than two samples of one distribution would plausibly show
    went_missing: bool


def keyed(rows: pd.DataFrame, segment_columns: list[str]) -> dict[Key, Mapping[str, Any]]:
    """Result rows by key, in order; none if they lack one of the segment columns."""
    if not set(segment_columns) <= set(rows):
        return {}
    return {
        (
            row["feature"].lower(),
            *(None if pd.isna(row[name]) else row[name] for name in segment_columns),
        ): row
        for row in rows.to_dict("records")
    }


def shifts(before: Ledger, newest: Ledger, window: Result) -> dict[Key, Shift]:
    """Compare the periods as two classes. The earlier one sets the bins and commonest values."""
    both = before.as_class(0, 1.0) + newest.as_class(1, 0.0)
    subject, rows = both.subject, window.rows
    numeric = {name.lower() for name in rows["feature"][rows["kind"] == "numeric"]}
    is_numeric = {
        number: feature.name.lower() in numeric for number, feature in enumerate(subject.features)
    }
    kinds = subject.kinds(both.options)._replace(
        numeric=frozenset(n for n in is_numeric if is_numeric[n]),
        categorical=frozenset(n for n in is_numeric if not is_numeric[n]),
        whole=frozenset(),
    )
    survey = both.survey(
        replace(both.options, missing="value"),
        kinds=kinds,
        binning=DECILES,
        shown_values=COMMONEST,
        shown_cells=1 << 24,
    )
    found: dict[Key, Shift] = {}
    for table in range(len(survey.feature) if len(survey.classes) == 2 else 0):
        counts, rest, missing = survey.counts(table, "rows")
        counts = np.vstack([counts, rest, missing])[:, np.argsort(survey.classes)]
        sizes = counts.sum(axis=0)
        if sizes.all():
            shares = counts / sizes
            drift = max(
                0.0, float(entropy_mass(shares.sum(axis=1)) - entropy_mass(shares).sum()) / 2
            )
            freedom = np.count_nonzero(counts.sum(axis=1)) - 1
            chi_square = freedom + DEVIATIONS * (math.sqrt(2 * freedom) + 2)
            by_chance = chi_square * (1 / sizes).sum() / (8 * math.log(2))
            went_missing = (
                shares[-1, 1] == 1 and shares[-1, 0] ** sizes.min() < 1e-6 and sizes.min() >= 10
            )
            key = (
                subject.features[survey.feature[table]].name.lower(),
                *survey.segments[survey.segment[table]],
            )
            found[key] = Shift(drift, by_chance, bool(went_missing))
    return found


def has_drift(row: Mapping[str, Any], family: str) -> bool:
    """Identifiers and dates are new every day."""
    return "identifier" not in row["flags"] and family not in DATES


def raised(
    limits: Alerts,
    shift: Shift | None,
    drift: float | None,
    before: Mapping[str, Any] | None,
    newest: Mapping[str, Any] | None,
) -> list[str]:
    """The alerts of one feature. `before` and `newest` are its scores in the two periods."""
    alerts = []
    if (
        shift
        and drift is not None
        and limits.max_drift is not None
        and drift > max(limits.max_drift, shift.by_chance)
    ):
        alerts.append("drift")
    if (
        before
        and newest
        and limits.max_gain_drop is not None
        and _gain_dropped(before, newest, limits.max_gain_drop)
    ):
        alerts.append("gain_drop")
    emptied = (
        before
        and newest
        and newest["missing"] == newest["rows"] >= 10
        and 2 * before["missing"] < before["rows"]
    )
    if emptied or (shift and shift.went_missing):
        alerts.append("all_missing")
    return alerts


def _gain_dropped(before: Mapping[str, Any], newest: Mapping[str, Any], limit: float) -> bool:
    had, lost = before["adjusted_gain"], before["adjusted_gain"] - newest["adjusted_gain"]
    if (
        had < WATCHED_GAIN
        or lost <= limit * had
        or "identifier" in before["flags"]
        or not newest["label_entropy"]
    ):
        return False
    if before["kind"] == "numeric" and had * newest["rows"] < MDL_BITS:
        return False
    # 2·ln 2·rows·gain follows a noncentral chi-square law, whose root has unit deviation.
    root = math.sqrt(had) - math.sqrt(newest["adjusted_gain"])
    noise = (1 + before["levels"] / (newest["rows"] * had)) * (
        1 / before["rows"] + 1 / newest["rows"]
    )
    return root > (DEVIATIONS - 1) * math.sqrt(noise / (2 * math.log(2)))
