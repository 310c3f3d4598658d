"""The result table: one row for each feature and segment, best first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from igspark.counting.schema import Attribute, CountSchema
from igspark.counting.values import ValueType
from igspark.errors import IgsparkError
from igspark.measures.arrays import Array, members, ranks_within, run_starts
from igspark.measures.catalogue import CATALOGUE, CHANCE_AWARE
from igspark.measures.gain import ROUNDING
from igspark.scoring.flags import flags_of
from igspark.scoring.kinds import FEW_VALUES
from igspark.scoring.readable import FALLS, RISES, TRENDS
from igspark.scoring.readings import READING_NAMES
from igspark.scoring.tables import FeatureTables
from igspark.text import plain

RESULT_TYPES = {
    "rank": pa.int64(),
    "feature": pa.string(),
    "kind": pa.string(),
    **{name: pa.type_for_alias(measure.type) for name, measure in CATALOGUE.items()},
    "reading": pa.string(),
    "trend": pa.string(),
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
    "day_gain": pa.float64(),
    "day_rows": pa.int64(),
    "day_unlabelled_rows": pa.int64(),
    "day_label_rate": pa.float64(),
    "positive": pa.string(),
    "events": pa.list_(
        pa.struct(
            dict.fromkeys(("alert", "state", "feature", "segment"), pa.string())
            | {"before": pa.float64(), "after": pa.float64()}
            | {"first_seen": pa.date32(), "message": pa.string()}
        )
    ),
}


def segment_columns(segments: Sequence[Attribute]) -> dict[str, ValueType]:
    """Result columns for the segments. One named like a result column gets a prefix."""
    taken = {*RESULT_TYPES, *JOB_TYPES}
    return {f"segment_{name}" if name.lower() in taken else name: kind for name, kind in segments}


def rank(tables: FeatureTables, rank_by: str, positive: Any) -> pd.DataFrame:
    """The ranking, indexed by table number."""
    schema, raised = tables.plan.schema, flags_of(tables)
    keys, segment = np.unique(tables["segment"], return_inverse=True)
    names = [tables.totals.names[key] for key in keys.tolist()]
    in_order = sorted(range(len(names)), key=lambda s: [(v is None, v) for v in names[s]])
    last = raised["identifier"] & (rank_by in CHANCE_AWARE)
    if rank_by == "information_value" and len(tables.classes) > 2:
        raise IgsparkError(
            "information_value needs a label of two classes. Rank by another measure."
        )
    order = best_first(tables[rank_by], np.argsort(in_order)[segment] * 2 + last)

    columns: dict[str, Any] = {}
    for place, name in enumerate(segment_columns(schema.segments)):
        values = [own[place] for own in names]
        # Left to infer a type, pandas would turn whole numbers beside a null into floats.
        series = pd.Series(values, dtype=object if None in values else None)
        columns[name] = series.array[segment[order]]
    features, feature = np.unique(tables["feature"][order], return_inverse=True)
    columns["rank"] = ranks_within(segment[order]) + 1
    columns["feature"] = np.array([schema.features[n].name for n in features.tolist()], object)[
        feature
    ]
    columns["kind"] = np.array(["categorical", "numeric"], object)[tables["numeric"][order] * 1]
    columns |= {name: tables[name][order] for name in CATALOGUE}
    columns["reading"] = np.array(READING_NAMES, object)[tables["reading"][order]]
    has_no_trend = raised["chance"] | raised["constant"] | raised["identifier"]
    columns["trend"] = np.array(TRENDS, object)[(_trends(tables, positive) * ~has_no_trend)[order]]
    has_cuts = (tables["levels"] > 1) | np.isin(tables["feature"], [*tables.summarizer.kinds.cuts])
    cuts, flags = np.empty((2, len(order)), object)
    cuts.fill([])  # rows share their lists, which would otherwise outweigh all their numbers
    for table in tables.in_quick_order(np.flatnonzero(tables["numeric"] & has_cuts)):
        cuts[table] = tables.cuts(table)
    for _, at in members(np.packbits(list(raised.values()), axis=0)[0]):
        flags[at] = pd.Series([[flag for flag, own in raised.items() if own[at[0]]]]).to_numpy()
    columns |= {"cuts": cuts[order], "flags": flags[order]}
    return pd.DataFrame(columns, index=order, copy=False)


def _trends(tables: FeatureTables, positive: Any) -> Array:
    """Reducers follow the last class in order, which need not be the positive one."""
    trend = tables["trend"] * (tables["numeric"] | (tables["levels"] <= FEW_VALUES))
    if tables.plan.schema.label_cuts is not None:
        return trend
    if len(tables.classes) == 2 and positive == tables.classes[0]:
        return np.where(np.isin(trend, (RISES, FALLS)), RISES + FALLS - trend, trend)
    return trend * (len(tables.classes) == 2)


def with_empty_slots(ranking: pd.DataFrame, schema: CountSchema) -> pd.DataFrame:
    """The ranking, and after it the slots of a wide vector in which no row has an entry."""
    if schema.segments or len(ranking) >= schema.vector_size:
        return ranking
    names = pd.Index([slot.name for slot in schema.features]).difference(ranking["feature"], False)
    rows, entropy = ranking.iloc[0][["rows", "label_entropy"]]
    empty = dict.fromkeys(CATALOGUE, 0) | {"feature": names, "kind": "categorical", "rows": rows}
    empty |= {"label_entropy": entropy, "conditional_entropy": entropy, "levels": 1}
    empty |= {"reading": "values", "trend": None} if "reading" in ranking else {}
    empty |= {"cuts": [[] for _ in names], "flags": [["constant"] for _ in names]}
    empty["rank"] = len(ranking) + 1 + np.arange(len(names))
    return pd.concat([ranking, pd.DataFrame(empty)], ignore_index=True)


def best_first(scores: Array, group: Array) -> Array:
    """Positions by group, then by falling score. Scores within rounding keep their order."""
    order = np.lexsort((-scores, group))
    apart = run_starts(group[order])
    apart[1:] |= -np.diff(scores[order]) > ROUNDING
    ranked: Array = order[np.lexsort((order, np.cumsum(apart)))]
    return ranked


def to_arrow(ranking: pd.DataFrame, segments: Sequence[Attribute]) -> pa.Table:
    """Cuts become text, since one column must hold numbers, dates and timestamps."""
    types = {
        name: pa.string() if kind.family == "string" else kind.arrow
        for name, kind in segment_columns(segments).items()
    }
    cuts = [[str(plain(cut)) for cut in own] for own in ranking["cuts"]]
    types |= {name: kind for name, kind in RESULT_TYPES.items() if name in ranking}
    columns = {name: cuts if name == "cuts" else ranking[name].tolist() for name in ranking}
    columns |= {name: pa.array(ranking[name], types[name]) for name in CATALOGUE if name in ranking}
    return pa.table(columns, pa.schema(types))
