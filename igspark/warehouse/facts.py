"""What one day showed on its own, from its scores or from an earlier run's results."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.partial import POOLED
from igspark.measures.arrays import Array, join_records
from igspark.scoring.flags import identifiers
from igspark.scoring.tables import FeatureTables
from igspark.text import shown

ALL = ""  # in place of a segment's key, for all the segments together
MEASURES = ("rows", "missing", "levels", "gain", "entropy", "trend")
OTHERS = "\x00"  # in place of a class, for all but the positive one


class DayFacts(NamedTuple):
    day: date
    classes: dict[str, dict[str, int]]  # rows by segment and class; empty if they are not known
    unlabelled: dict[str, int]
    tables: pa.Table  # key, feature, segment and the MEASURES. An identifier's gain is NaN


def facts_of(day: date, tables: FeatureTables) -> DayFacts:
    schema, totals, own = tables.plan.schema, tables.totals.counts.unfolded(), all_tables(tables)
    keys = segment_keys(tables)
    classes, unlabelled = dict[str, Counter[str]](), Counter[str]()
    for level, label, rows, *_ in totals.cells.tolist():
        name = totals.classes[label]
        for segment in {keys[totals.segments[totals.levels["segment"][level]]], ALL}:
            by_class = classes.setdefault(segment, Counter())
            if name is None:
                unlabelled[segment] += rows
            else:
                by_class[class_text(tables, name)] += rows
    gain = np.where(np.isin(own["feature"], identifiers(tables)), np.nan, own["heldout_gain"])
    measures = own["rows"], own["missing"], own["levels"], gain, own["label_entropy"], 0 * gain
    names = [schema.features[number].name for number in own["feature"].tolist()]
    segments = [keys[key] for key in own["segment"].tolist()]
    table = _table(names, segments, measures, schema.case_sensitive)
    return DayFacts(day, {key: dict(own) for key, own in classes.items()}, dict(unlabelled), table)


def facts_in(
    results: pa.Table, day: date, segment_columns: Sequence[str], positive: str, exact: bool
) -> DayFacts | None:
    """Of a run without history. None if it was segmented otherwise."""
    if (segments := segments_in(results, segment_columns)) is None:
        return None
    # Version 1 has no held-out gain, and says nothing about the label.
    is_old = "positive" not in results.column_names or results["positive"].null_count
    rows = results.to_pydict()
    gain = rows["adjusted_gain" if is_old else "heldout_gain"]
    gain = np.where(["identifier" in own for own in rows["flags"]], np.nan, gain)
    classes, unlabelled, trend = dict[str, dict[str, int]](), dict[str, int](), 0 * gain
    if not is_old and rows["positive"][0] == positive:
        trend = np.array([(own == "rises") - (own == "falls") for own in rows["trend"]])
        for row in np.flatnonzero(np.equal(rows["rank"], 1)).tolist():
            size, rate = rows["day_rows"][row], rows["day_label_rate"][row]
            for segment in {segments[row], ALL}:
                own = classes.setdefault(segment, {positive: 0, OTHERS: 0})
                own[positive] += round(size * rate)
                own[OTHERS] += size - round(size * rate)
                unlabelled[segment] = unlabelled.get(segment, 0) + rows["day_unlabelled_rows"][row]
    measures = rows["rows"], rows["missing"], rows["levels"], gain, rows["label_entropy"], trend
    return DayFacts(day, classes, unlabelled, _table(rows["feature"], segments, measures, exact))


def all_tables(tables: FeatureTables) -> Array:
    """The TABLEs of each segment, and then those over all the segments."""
    return join_records([tables.measured, tables.overall]) if tables.plan.pools else tables.measured


def class_text(tables: FeatureTables, name: Any) -> str:
    return shown(tables.plan.schema.class_names([name])[0])


def segment_keys(tables: FeatureTables) -> dict[int, str]:
    """For each segment's number, a text that stays the same from day to day."""
    names = tables.totals.names
    texts = [
        column.type.python_to_text([own[place] for own in names.values()])
        for place, column in enumerate(tables.plan.schema.segments)
    ]
    return dict(zip(names, _keys(texts, len(names)), strict=True)) | {POOLED: ALL}


def segments_in(results: pa.Table, columns: Sequence[str]) -> list[str] | None:
    """The key of each result row's segment, or None if the run had other segments."""
    if not set(columns) <= set(results.column_names):
        return None
    values = (results[name] for name in columns)
    plain = (v.cast(pa.timestamp("us")) if pa.types.is_timestamp(v.type) else v for v in values)
    keys = _keys([own.cast(pa.string()).to_pylist() for own in plain], len(results))
    return keys if len(set(keys)) == pc.sum(pc.equal(results["rank"], 1)).as_py() else None


def table_keys(features: Iterable[str], segments: Iterable[str], exact: bool) -> pa.Array:
    pairs = zip(features if exact else map(str.lower, features), segments, strict=True)
    return pa.array([f"{segment} {feature}" for feature, segment in pairs], pa.string())


def places(keys: pa.Array, among: pa.Array) -> Array:
    """Where each key is, or -1."""
    return pc.index_in(keys, among).fill_null(-1).to_numpy(zero_copy_only=False)


def _keys(texts: list[list[str | None]], size: int) -> list[str]:
    return [json.dumps(own) for own in zip(*texts, strict=True)] if texts else [ALL] * size


def _table(
    features: Sequence[str], segments: Sequence[str], measures: Sequence[Any], exact: bool
) -> pa.Table:
    texts = (pa.array(own, pa.string()) for own in (features, segments))
    return pa.table(
        [table_keys(features, segments, exact), *texts, *(np.array(m, float) for m in measures)],
        ["key", "feature", "segment", *MEASURES],
    )
