"""Seeded random tables, files, plans and options: every feed must give Spark's own answer."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest
from chispa import assert_df_equality
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

import igspark
from tests.oracle import assert_sparks_own, stored_cells
from tests.support import setting, stored, through_jvm

POOLS = {
    pa.string(): ["", "a", "A", "a ", "中", "null"],
    pa.bool_(): [True, False],
    pa.int8(): [-128, 0, 127],
    pa.int32(): [3, 4, 70_000, -(2**31)],
    pa.int64(): [2**53, 2**53 + 1, -(2**63), 2**63 - 1],
    pa.float32(): [0.1, -0.0, 0.0, float("inf")],
    pa.float64(): [0.1, -0.0, 0.0, float("nan"), float("-inf"), 1e300],
    pa.decimal128(9, 2): [Decimal("1.50"), Decimal("-0.01")],
    pa.decimal128(38, 0): [Decimal(10**30), Decimal(10**30 + 1), Decimal(-(10**30) - 1)],
    pa.date32(): [date(2024, 2, 29), date(1969, 12, 31)],
    pa.timestamp("us", "UTC"): [datetime(2024, 1, 1, 0, 0, 0, 1), datetime(1950, 6, 1)],
}


NARROWER = {pa.int64(): pa.int32(), pa.float64(): pa.float32()}
VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
PLANS = [
    lambda df: df,
    lambda df: df.where("k % 3 > 0"),
    lambda df: df.sample(0.7, seed=1),
    lambda df: df.select(*(name.swapcase() for name in df.columns)).toDF(*df.columns),
    lambda df: df.withColumn("y", F.when(F.col("k") > 0, F.col("y"))),
    lambda df: df.withColumn("k", F.col("k") * 2),
    lambda df: df.withColumn("k", F.col("k") + 1).where("s < 2"),
    lambda df: through_jvm(df.repartition(3)),
]


def drawn(rng, kind, rows, nulls):
    at = pa.array(rng.integers(len(POOLS[kind]), size=rows), mask=rng.random(rows) < nulls)
    return pa.array(POOLS[kind], kind).take(at)


def vectors(rng, rows):
    def vector(values, is_sparse):
        at = np.flatnonzero(values)
        sparse = {"type": 0, "size": 3, "indices": at, "values": values[at]}
        return sparse if is_sparse else {"type": 1, "values": values}

    values = rng.integers(0, 3, (rows, 3)) * np.array([1, 0.25, -1]) * (rng.random((rows, 3)) < 0.6)
    return pa.array(map(vector, values, rng.random(rows) < rng.choice([0, 0.5, 1])), VECTOR)


def random_table(rng):
    rows, kinds = int(rng.choice([60, 400, 7000], p=[0.3, 0.45, 0.25])), list(POOLS)
    types = [kinds[n] for n in rng.integers(len(kinds), size=3)]
    columns = {
        f"x{place}": drawn(rng, kind, rows, rng.choice([0, 0, 0.3, 1]))
        for place, kind in enumerate([types[0], *[types[1]] * rng.choice([1, 4])])
    }
    return pa.table(
        columns
        | {
            "fine": rng.normal(size=rows) ** 3,  # past 4,096 values in the larger tables
            "large": rng.integers(-(10**9), 10**9, rows),
            "text": pa.array(rng.zipf(1.3, rows) % 1500).cast(pa.string()).cast(pa.binary()),
            "v": vectors(rng, rows),
            "other": vectors(rng, rows),
            "k": rng.integers(0, 9, rows),
            "s": rng.integers(0, 3, rows),
            "w": rng.integers(0, 5, rows) / 4,
            "y": drawn(rng, types[2], rows, rng.choice([0, 0.2])),
        }
    )


def write_unevenly(rng, table, folder):
    """Each file has its own order of columns, spellings, widths, gaps and layout."""
    for number, rows in enumerate(np.array_split(np.arange(len(table)), rng.integers(1, 4))):
        columns = {}
        for name in rng.permutation(table.column_names).tolist():
            values = table[name].take(rows)
            if name in ("large", "fine") and pyspark.__version__ >= "4" and rng.random() < 0.3:
                values = values.cast(NARROWER[values.type])
            if not (name.startswith("x") and rng.random() < 0.15):
                columns[name.upper() if rng.random() < 0.3 else name] = values
        pq.write_table(
            pa.table(columns),
            folder / f"{number}.parquet",
            row_group_size=max(7, int(len(rows) * rng.random() * 1.5)),
            use_dictionary=bool(rng.integers(2)),
        )


def in_files(spark, rng, table, folder):
    write_unevenly(rng, table, folder)
    schema = from_arrow_schema(table.drop_columns(["v", "other", "text"]).schema)
    schema = schema.add("text", "string").add("v", VectorUDT()).add("other", VectorUDT())
    return spark.read.schema(schema).parquet(str(folder))


def other_table(spark, rng, folder):
    """Its keys repeat, are null or match nothing. It is Parquet or ORC, perhaps in partitions."""
    rows, kinds = int(rng.choice([5, 14])), list(POOLS)
    columns = {f"o{n}": drawn(rng, kinds[rng.integers(len(kinds))], rows, 0.2) for n in range(5)}
    columns["k"] = pa.array(rng.integers(3, 12, rows), mask=rng.random(rows) < 0.15)
    rows = stored(spark, folder / "other", columns | {"p": rng.integers(0, 2, rows)})
    kind, path = str(rng.choice(["parquet", "orc"])), str(folder / "others")
    rows.write.save(path, kind, partitionBy=["p"] * rng.integers(2))
    return spark.read.load(path, kind)


def in_sql(df, other):
    df.createOrReplaceTempView("facts")
    other.createOrReplaceTempView("others")
    df.sparkSession.sql("CREATE OR REPLACE TEMP VIEW odd AS SELECT * FROM facts WHERE s != 1")
    return df.sparkSession.sql(
        "WITH o AS (SELECT * FROM others WHERE p = 0 OR k > 4) SELECT * FROM odd LEFT JOIN o "
        "USING (k) WHERE k NOT IN (SELECT k + 3 FROM o WHERE k > 4)"
    )


def renamed(df, *kept):
    return df.toDF(*(name if name in kept else f"{name}_2" for name in df.columns))


JOINS = [
    *(
        lambda df, other, how=how: df.join(other, "k", how)
        for how in ("inner", "left", "right", "full", "semi", "anti")
    ),
    lambda df, other: df.join(renamed(df.where("large % 20 = 0"), "large"), "large", "left"),
    lambda df, other: df.where("k < 4").union(df.withColumn("s", F.col("s") + 1).where("k > 2")),
    lambda df, other: df.join(other, "k").union(df.join(other.where("p = 1"), "k", "left")),
    lambda df, other: df.unionByName(df.where("k > 5")).join(other.union(other), "k", "full"),
    lambda df, other: df.join(other.groupBy("k").agg(F.count("*").alias("n")), "k", "left"),
    in_sql,
]


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.slow) for n in range(12, 48))]
)
def test_any_join_union_or_view(spark, tmp_path, seed):
    rng = np.random.default_rng(seed)
    df = in_files(spark, rng, random_table(rng), tmp_path).drop("v", "other")
    df = JOINS[seed % len(JOINS)](df, other_table(spark, rng, tmp_path))
    options = {"segment_by": ["s"]} if rng.random() < 0.3 else {}
    with (
        setting(spark, "spark.sql.autoBroadcastJoinThreshold", int(rng.choice([-1, 1 << 20]))),
        setting(spark, "spark.sql.adaptive.enabled", bool(rng.integers(2))),
        setting(spark, "spark.igspark.driverRows", int(rng.choice([0, 0, 50_000]))),
    ):
        if is_cached := rng.random() < 0.3:
            df.cache()
        scores = assert_sparks_own(df, **options)
    df.unpersist()
    assert is_cached or scores.feed in ("parquet", "orc"), scores.notices


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(n, marks=pytest.mark.slow) for n in range(16, 32))]
)
def test_any_files_plan_and_options(spark, tmp_path, seed):
    rng = np.random.default_rng(seed)
    df = PLANS[seed % len(PLANS)](in_files(spark, rng, random_table(rng), tmp_path))

    options = {"weight_col": "w"} if rng.random() < 0.4 else {}
    options |= {"segment_by": ["s"]} if rng.random() < 0.4 else {}
    if rng.random() < 0.25:
        options["features"] = ["v"]
    else:
        df = df.drop("v", "other")
    with (
        setting(spark, "spark.sql.ansi.enabled", bool(rng.integers(2))),
        setting(spark, "spark.sql.adaptive.enabled", bool(rng.integers(2))),  # off: many shares
        setting(spark, "spark.igspark.driverRows", int(rng.choice([0, 0, 50_000]))),
    ):
        assert_sparks_own(df, feed="dataframe" if seed % 8 == 7 else "parquet", **options)


def test_every_type_in_stored_counts(spark, tmp_path):
    rng = np.random.default_rng(0)
    columns = {f"x{place}": drawn(rng, kind, 300, 0.1) for place, kind in enumerate(POOLS)}
    df = stored(spark, tmp_path / "t", columns | {"y": rng.integers(0, 3, 300)})
    types = {field.name: field.dataType.simpleString() for field in df.schema[:-1]}

    def canonical(sql, kind):
        if kind in ("float", "double"):
            return f"string(nanvl(double({sql}), NULL) + 0)"
        return f"string(CAST({sql} AS {kind}))"

    cells = ", ".join(f"'{name}', {canonical(name, kind)}" for name, kind in types.items())
    expected = df.selectExpr(f"stack({len(types)}, {cells}) AS (feature, value)", "string(y) class")
    expected = expected.groupBy("feature", "value", "class").agg(F.count("*").alias("rows"))
    cases = " ".join(f"WHEN '{n}' THEN {canonical('value', kind)}" for n, kind in types.items())
    for own in (df, through_jvm(df)):
        actual = stored_cells(igspark.count(own, "y"))
        actual = actual.withColumn("value", F.expr(f"CASE feature {cases} END"))
        assert_df_equality(
            actual, expected, ignore_row_order=True, ignore_nullable=True, ignore_metadata=True
        )
