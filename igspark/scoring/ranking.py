"""The result table: one row for each feature and segment, best first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from igspark.counting.values import ValueType
from igspark.measures.arrays import Array, run_starts
from igspark.measures.gain import ROUNDING
from igspark.report.text import plain
from igspark.scoring.subject import Field
from igspark.scoring.survey import Survey

MEASURED = (
    *("label_entropy", "conditional_entropy", "info_gain", "gain_share", "split_info"),
    *("gain_ratio", "adjusted_gain", "symmetric_uncertainty", "gini_gain"),
)
COUNTED = ("rows", "missing", "levels")
RESULT_TYPES = {
    "rank": pa.int64(),
    "feature": pa.string(),
    "kind": pa.string(),
    **dict.fromkeys(MEASURED, pa.float64()),
    **dict.fromkeys(COUNTED, pa.int64()),
    "cuts": pa.list_(pa.string()),
    "flags": pa.list_(pa.string()),
}
JOB_TYPES = {  # the columns that a scheduled job adds
    "job": pa.string(),
    "run_date": pa.date32(),
    "pick_order": pa.int64(),
    "gain_change": pa.float64(),
    "rank_change": pa.int64(),
    "drift": pa.float64(),
    "alerts": pa.list_(pa.string()),
}


def segment_columns(segments: Sequence[Field]) -> dict[str, ValueType]:
    """Result columns for the segments. One named like a result column gets a prefix."""
    taken = {*RESULT_TYPES, *JOB_TYPES}
    return {f"segment_{name}" if name.lower() in taken else name: kind for name, kind in segments}


def rank(
    survey: Survey, names: Sequence[str], segments: Sequence[Field], rank_by: str
) -> pd.DataFrame:
    """The ranking, indexed by the survey's table numbers."""
    in_order = sorted(
        range(len(survey.segments)), key=lambda s: [(v is None, v) for v in survey.segments[s]]
    )
    segment = np.argsort(in_order)[survey.segment]
    last = survey.identifier & (rank_by == "adjusted_gain")
    order = best_first(survey.measures[rank_by], segment * 2 + last)
    starts = run_starts(segment[order])

    cuts: list[list[Any]] = [[] for _ in order]
    for table in np.flatnonzero(survey.facts["numeric"] & (survey.measures["levels"] > 1)).tolist():
        cuts[table] = survey.cuts(table)
    flags: list[list[str]] = [[] for _ in order]
    for flag, raised in survey.flags.items():
        for table in np.flatnonzero(raised).tolist():
            flags[table].append(flag)

    columns: dict[str, Any] = {}
    for place, name in enumerate(segment_columns(segments)):
        values = [segment[place] for segment in survey.segments]
        # Left to infer a type, pandas would turn whole numbers beside a null into floats.
        columns[name] = pd.Series(values, dtype=object if None in values else None).array[
            survey.segment[order]
        ]
    columns["rank"] = np.arange(len(order)) - np.flatnonzero(starts)[np.cumsum(starts) - 1] + 1
    columns["feature"] = np.array(names, object)[survey.feature[order]]
    columns["kind"] = np.array(["categorical", "numeric"], object)[
        survey.facts["numeric"][order].astype(int)
    ]
    columns |= {name: survey.measures[name][order] for name in (*MEASURED, *COUNTED)}
    columns |= {
        "cuts": [cuts[table] for table in order],
        "flags": [flags[table] for table in order],
    }
    return pd.DataFrame(columns, index=order)


def best_first(scores: Array, group: Array) -> Array:
    """Positions by group, then by falling score. Scores within rounding keep their order."""
    order = np.lexsort((-scores, group))
    apart = run_starts(group[order])
    apart[1:] |= -np.diff(scores[order]) > ROUNDING
    ranked: Array = order[np.lexsort((order, np.cumsum(apart)))]
    return ranked


def to_arrow(ranking: pd.DataFrame, segments: Sequence[Field]) -> pa.Table:
    """Cuts become text, since one column must hold numbers, dates and timestamps."""
    types = {
        name: pa.string() if kind.family == "string" else kind.arrow
        for name, kind in segment_columns(segments).items()
    }
    cuts = [[str(plain(cut)) for cut in own] for own in ranking["cuts"]]
    columns = {name: cuts if name == "cuts" else ranking[name].tolist() for name in ranking}
    return pa.table(columns, pa.schema(types | RESULT_TYPES))
