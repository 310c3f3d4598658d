"""Checks igspark's tables against the rows that Spark itself gives."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F

import igspark

ALPHAS = 2.0 ** np.arange(17)


def rows_of(df):
    """Spark's distinct rows, each with how often it occurs."""
    grouped = df.toDF(*(f"c{n}" for n in range(len(df.columns))))
    grouped = grouped.groupBy(*grouped.columns).count()
    batches = grouped.toArrow() if hasattr(grouped, "toArrow") else grouped._collect_as_arrow()
    table = batches if isinstance(batches, pa.Table) else pa.Table.from_batches(batches)
    for *values, times in zip(*(column.to_pylist() for column in table), strict=True):
        plain = (None if isinstance(v, float) and math.isnan(v) else v for v in values)
        yield dict(zip(df.columns, plain, strict=True)), times


def assert_sparks_own(df, label="y", feed=None, **options):
    """Every table holds what Spark's own rows give, under the cuts that igspark reports."""
    scores = igspark.score(df, label, **{"binning": "quantile"} | options)
    assert feed in (None, scores.feed), scores.notices
    ranking, segment_by = scores.to_pandas(), options.get("segment_by", [])
    roles = {label, options.get("weight_col"), *segment_by}
    for name in options.get("features", ()):  # a vector
        slots = vector_to_array(name)
        own = (slots[n].alias(f"{name}_{n}") for n in range(ranking["feature"].nunique()))
        df = df.select(*filter(None, roles), *own)
    assert set(ranking["feature"]) == set(df.columns) - roles

    by_segment = defaultdict(list)
    for row, times in rows_of(df):
        if row[label] is not None:
            amount = times * row.get(options.get("weight_col"), 1)
            by_segment[tuple(row[name] for name in segment_by)].append((row, amount))
    assert len(ranking) == len(by_segment) * ranking["feature"].nunique()
    for result in ranking.to_dict("records"):
        name, segment = result["feature"], tuple(result[own] for own in segment_by)
        table = scores.table(name, *[segment] * bool(segment_by))
        expected = Counter()
        for row, amount in by_segment[segment]:
            value = row[name]
            if value is None:
                value = "(missing)"
            elif result["kind"] == "numeric":
                number = float(value) if isinstance(value, str) else value
                value = table.index[bisect_left(result["cuts"], number)]
            expected[value if value in table.index else "(other)", row[label]] += amount
        actual = {
            (value, own): amount
            for value, amounts in zip(table.index, table.to_numpy(), strict=True)
            for own, amount in zip(table.columns, amounts, strict=True)
            if amount
        }
        assert actual == pytest.approx(dict(+expected)), (name, segment)
        if result["kind"] == "categorical":
            assert result["levels"] == len({row[name] for row, _ in by_segment[segment]} - {None})
    return scores


def stored_cells(counts):
    rows = counts.to_spark().where("feature IS NOT NULL AND reading IS NULL")
    return rows.groupBy("feature", "value", "class").agg(F.sum("rows").alias("rows"))


def leave_one_out(values, labels):
    """Each row predicted from all the others, one row at a time. Returns bits by row and alpha."""
    values, labels, bits = (
        pd.factorize(pd.Series(values), use_na_sentinel=False)[0],
        np.array(labels),
        [],
    )
    for row in range(len(labels)):
        others, other_labels = np.delete(values, row), np.delete(labels, row)
        prior = max((other_labels == labels[row]).sum(), 0.5) / len(others)
        alike = other_labels[others == values[row]]
        guess = ((alike == labels[row]).sum() + ALPHAS * prior) / (len(alike) + ALPHAS)
        bits.append(np.log2(guess / prior))
    return np.array(bits)
