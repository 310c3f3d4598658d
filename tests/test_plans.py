"""Joins, caches, ORC and assembled vectors: cells stay out of the JVM, with the same answer."""

import os
from urllib.parse import unquote, urlparse

import numpy as np
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import functions as F

import igspark
from tests.oracle import assert_sparks_own
from tests.support import (
    assert_same_scores,
    by_feature,
    customers,
    gain_of,
    setting,
    stored,
    through_jvm,
)

ROWS = 9000


@pytest.fixture(scope="module")
def tables(spark, tmp_path_factory):
    """Two wide tables and the labels, which share a key."""
    folder, rng = tmp_path_factory.mktemp("plans") / "a b%é#", np.random.default_rng(0)
    folder.mkdir()
    columns, key = customers(ROWS), np.arange(ROWS)
    y = columns.pop("churned")
    more = {f"m{n}": (rng.integers(0, 4, ROWS) + y * (n == 0))[::-1] for n in range(4)}
    return (
        stored(spark, folder / "features", columns | {"key": key}, row_group_size=2500),
        stored(spark, folder / "more", more | {"key": key[::-1]}),
        stored(spark, folder / "labels", {"key": key[500:], "y": y[500:]}),
    )


def queries_of(spark, action):
    """The physical plans that an action ran."""
    store = spark._jsparkSession.sharedState().statusStore()
    first = store.executionsList().last().executionId() if store.executionsCount() else -1
    action()
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    last = store.executionsList().last().executionId()
    found = (store.execution(n) for n in range(first + 1, last + 1))
    return [own.get().physicalPlanDescription() for own in found if own.isDefined()]


@pytest.mark.parametrize("work", ["score", "cmim", "jmi by gain", "tree"])
@pytest.mark.slow
def test_the_join_is_done_once_and_gives_what_its_rows_would(spark, tables, in_tasks, work):
    def answer(df):
        if work == "tree":
            return igspark.InfoGainTree(labelCol="y", maxDepth=2).fit(df).rules()
        if work == "score":
            return igspark.score(df, "y").to_pandas().round(9).to_csv()
        options = (
            {"method": "cmim"} if work == "cmim" else {"method": "jmi", "rank_by": "info_gain"}
        )
        return igspark.select(df, "y", 3, **options).to_pandas().round(9).to_csv()

    seen = spark.sparkContext.accumulator(0)

    @F.pandas_udf("boolean")
    def noted(labels):
        seen.add(len(labels))
        return labels

    features, more, labels = tables
    df = features.join(more, "key").join(labels, "key").drop("key")
    assert answer(df.withColumn("y", noted("y"))) == answer(through_jvm(df))
    assert seen.value == ROWS - 500


def test_narrow_rows_of_a_large_table_are_not_broadcast(spark, tables, in_tasks):
    df = tables[0].join(spark.range(10**6).selectExpr("id key", "id % 2 y"), "key")
    size = os.path.getsize(unquote(urlparse(tables[0].inputFiles()[0]).path))
    with setting(spark, "spark.sql.autoBroadcastJoinThreshold", size - 1):
        assert "Broadcast" in df.select("key", "y")._jdf.queryExecution().sparkPlan().toString()
        assert not any(
            "Broadcast" in own for own in queries_of(spark, lambda: igspark.score(df, "y"))
        )


def test_bitmaps_give_way_to_a_row_that_comes_twice(spark, tables, in_tasks):
    features = tables[0]
    few = spark.createDataFrame([(0, "a"), (1, "b"), (ROWS - 1, "c")], "key long, z string")
    df = features.withColumn("y", F.expr("calls > 2"))
    assert_sparks_own(df.where("calls != 1").drop("key"), feed="parquet")
    for small in (few, few.union(few.where("key > 1"))):
        assert_sparks_own(df.join(small, "key", "left").drop("key"), feed="parquet")
    unmatched = spark.range(-3000, ROWS).selectExpr("id key", "id % 2 y")
    assert_sparks_own(unmatched.join(features, "key", "left").drop("key"), feed="parquet")


def test_a_cache_is_passed_over_only_while_the_files_hold_its_rows(spark, tmp_path):
    path, rows = tmp_path / "t", {"x": [1, 1, 2, 2], "y": [0, 0, 1, 1]}
    df = stored(spark, path, rows).where("x > 0").cache()
    assert_sparks_own(df, feed="parquet")
    assert_sparks_own(df.join(spark.range(3).selectExpr("id x"), "x").cache(), feed="parquet")
    now = stored(spark, tmp_path / "u", rows).withColumn("at", F.current_timestamp()).cache()
    assert "is cached" in igspark.score(now, "y").notices[0]

    size = path.stat().st_size
    pq.write_table(pa.table(rows | {"x": [1, 2, 1, 2]}), path)
    os.utime(path, (0, path.stat().st_mtime + 5))
    assert path.stat().st_size == size
    for own in (df, spark.read.parquet(str(path)).where("x > 0")):
        assert by_feature(assert_sparks_own(own, feed="dataframe")).loc["x", "info_gain"] == 1
    spark.catalog.clearCache()


def test_a_sample_of_a_cache_and_a_cached_with_clause_are_sparks_own(spark, tmp_path):
    rows = spark.range(10_000, numPartitions=1).selectExpr("id % 2 y", "id % 3 a", "id % 7 day")
    rows.write.parquet(str(tmp_path / "t"), partitionBy="day")
    df = spark.read.parquet(str(tmp_path / "t")).cache()
    for day in range(3):
        assert_sparks_own(df.where(f"day = {day}").sample(0.5, 1), feed="dataframe")
    df.unpersist().createOrReplaceTempView("days")
    half = "reflect('java.lang.Math', 'random') < 0.5"
    query = f"WITH t AS (SELECT * FROM days) SELECT * FROM t WHERE {half}"
    assert_sparks_own(spark.sql(query).cache(), feed="dataframe")
    spark.catalog.clearCache()


def test_an_outer_join_leaves_rows_without_a_vector(tables):
    features, _, labels = tables
    assembler = VectorAssembler(inputCols=["age", "calls"], outputCol="v", handleInvalid="keep")
    df = labels.join(assembler.transform(features.where("key < 900")), "key", "left")
    with pytest.raises(igspark.IgsparkError, match="a vector that is null"):
        igspark.score(df, "y", features="v")


def test_a_sample_of_a_shuffle_is_left_to_spark(tables):
    features, _, labels = tables
    assert igspark.score(features.join(labels, "key").sample(0.5, 1), "y").feed == "dataframe"
    train = features.withColumn("y", F.expr("calls > 2")).drop("key").randomSplit([1.0, 1.0], 1)[0]
    assert_sparks_own(train, feed="parquet")


def test_orc_in_stripes_splits_and_partitions(spark, tmp_path, in_tasks):
    for day in (1, 2):
        table = pa.table(customers(ROWS, day)).rename_columns(
            ["plan", "AGE", "calls", "a.b", "noise", "y"]
        )
        (tmp_path / f"day={day}").mkdir()
        pyarrow.orc.write_table(
            table, tmp_path / f"day={day}" / "a.orc", stripe_size=30_000, batch_size=1000
        )
    assert pyarrow.orc.ORCFile(tmp_path / "day=1" / "a.orc").nstripes > 2
    df = spark.read.orc(str(tmp_path))
    with setting(spark, "spark.sql.files.maxPartitionBytes", 50_000):
        for condition in ("true", "day = 2", "day = 1 AND calls > 3"):
            assert_sparks_own(df.where(condition), feed="orc")


def test_orc_that_spark_reads_its_own_way(spark, tmp_path):
    pyarrow.orc.write_table(pa.table({"_col0": [1, 2], "_col1": [0, 1]}), tmp_path / "hive")
    assert_sparks_own(
        spark.read.schema("x long, y long").orc(str(tmp_path / "hive")), feed="dataframe"
    )
    spark.sql(
        "SELECT timestamp(t) t, date(t) d, CAST(y / 4 AS DECIMAL(20, 2)) n, y "
        "FROM VALUES ('1000-01-01', 1), ('2020-01-01 10:00:00', 0) AS (t, y)"
    ).write.orc(str(tmp_path / "old"))
    assert_sparks_own(spark.read.orc(str(tmp_path / "old")))


@pytest.mark.parametrize("invalid", ["keep", "skip", "error"])
@pytest.mark.slow
def test_an_assembled_vector_counts_as_its_columns(tables, in_tasks, invalid):
    features, _, labels = tables
    assembler = VectorAssembler(
        inputCols=["age", "calls", "noise"], outputCol="v", handleInvalid=invalid
    )
    df = assembler.transform(features.join(labels, "key"))
    if invalid == "error":
        with pytest.raises(Exception, match="null while assembling"):
            igspark.score(df, "y", features="v")
        return
    direct, slow = (
        igspark.select(own, "y", 2, "cmim", features="v") for own in (df, through_jvm(df))
    )
    assert (direct.scores.feed, slow.scores.feed) == ("parquet", "dataframe")
    assert_same_scores(direct.scores, slow.scores)
    assert_same_scores(direct.to_pandas(), slow.to_pandas())


def test_spark_groups_the_computed_columns_that_have_few_values(spark, tables, in_tasks):
    df = tables[0].selectExpr(
        "upper(plan) plan",
        "calls + 1 calls",
        "nanvl(age, 0) age",
        "IF(key < 5000, 0, key) late",  # the sample shows only one of its values
        "concat(country, '!') s",
        "IF(key % 9 = 0, NULL, calls > 2) y",
    )
    scores = assert_sparks_own(df, feed="dataframe", segment_by=["s"])
    assert_same_scores(
        scores,
        igspark.score(through_jvm(df), "y", segment_by="s", binning="quantile"),
        ("s", "feature"),
    )
    assert any("HashAggregate" in own for own in queries_of(spark, lambda: igspark.score(df, "y")))


@pytest.mark.parametrize("entity", [None, "e"])
def test_texts_that_occur_once_in_a_task_may_occur_in_another(spark, tmp_path, in_tasks, entity):
    rng, rows = np.random.default_rng(0), 60_000
    codes = np.where(rng.random(rows) < 0.003, 7, rng.integers(0, 40 * rows, rows))
    texts = pa.array([f"user-{n:012}" for n in codes], mask=rng.random(rows) < 0.1)
    columns = {"x": texts, "e": np.arange(rows) // 3, "y": (codes + (rng.random(rows) < 0.1)) % 3}
    df = stored(spark, tmp_path / "t", columns, row_group_size=20_000, use_dictionary=False)
    options = {"features": "x", "categorical": "x", "entity_col": entity}
    scores = igspark.score(df, "y", **options)
    assert by_feature(scores).loc["x", "info_gain"] == pytest.approx(
        gain_of(texts.to_pylist(), columns["y"])
    )
    assert_same_scores(scores, igspark.count(df, "y", **options).score())
    assert scores.table("x").index[0] == "user-000000000007"
