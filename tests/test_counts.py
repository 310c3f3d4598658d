import numpy as np
import pytest
from pyspark.sql import functions as F

import igspark
from tests.support import ROOT, WEKAS, assert_same_scores, by_feature, customers, stored


@pytest.fixture(scope="module")
def df(spark, tmp_path_factory):
    rows = stored(spark, tmp_path_factory.mktemp("counts") / "t", customers(12_000))
    extra = (
        "rand(1) AS fine",
        "date_add(date'2024-01-01', int(age)) AS day",
        "timestamp_seconds(age * 999) AS moment",
        "cast(age AS decimal(9, 2)) AS price",
        "cast(age AS decimal(30, 2)) + 1e25BD AS wide",
    )
    return rows.selectExpr("*", *extra)


@pytest.mark.parametrize("options", [{}, {"segment_by": ["country"], "weight_col": "noise"}])
@pytest.mark.slow
def test_added_counts_equal_the_union(spark, df, tmp_path, options):
    days = [
        igspark.count(df.where(own), "churned", **options) for own in ("calls < 2", "calls >= 2")
    ]
    days[0].write(tmp_path / "monday")
    (igspark.Counts.read(spark, tmp_path / "monday") + days[1]).write(tmp_path / "both")
    keys = (*options.get("segment_by", ()), "feature")
    for scoring in ({}, {"missing": "merge", "binning": "quantile", "numeric": ["calls"]}):
        expected = igspark.score(df, "churned", **options, **scoring)
        assert_same_scores(sum(days).score(**scoring), expected, keys)
        # Storing moves the edges between rare numbers, and with them the cuts and any near tie.
        read = igspark.Counts.read(spark, tmp_path / "both").score(**scoring)
        numbers = expected.to_pandas().drop(columns=["cuts", "rank", "flags", "trend", "reading"])
        assert_same_scores(read, numbers.drop(columns="information_value"), keys, within=1e-3)


def test_sql_can_query_stored_counts(spark, df, tmp_path):
    igspark.count(df, "churned").write(tmp_path / "c")
    query = (
        f"SELECT rows FROM parquet.`{tmp_path}/c` WHERE feature = 'plan' AND value = 'pro' AND "
        "class = 'true'"
    )
    assert spark.sql(query).collect() == [(df.where("plan = 'pro' AND churned").count(),)]
    with pytest.raises(igspark.IgsparkError, match="new path"):
        igspark.count(df, "churned").write(tmp_path / "c")


def test_brackets_in_a_path_are_no_pattern(spark, df, tmp_path):
    igspark.count(df, "churned", features=["plan"]).write(tmp_path / "c[1]")
    assert igspark.Counts.read(spark, tmp_path / "c[1]").score().top() == ["plan"]


def test_new_columns_classes_and_widths_are_normal(df):
    monday = df.selectExpr("int(calls) calls", "string(NULL) age", "string(churned) y")
    tuesday = df.selectExpr("calls", "age", "plan", "IF(calls = 0, 'new', string(churned)) y")
    added = by_feature((igspark.count(monday, "y") + igspark.count(tuesday, "y")).score())
    assert dict(added["rows"]) == {"calls": 24_000, "age": 24_000, "plan": 12_000}
    assert added.loc["plan", "info_gain"] == pytest.approx(
        by_feature(igspark.score(tuesday, "y")).loc["plan", "info_gain"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "plan"}, "labels"),
        ({"weight_col": "noise"}, "weight_col"),
        ({"segment_by": "plan"}, "segment_by"),
        ({"label": "age", "label_bins": 3}, "list of cuts"),
        ({}, "'calls' is integer in one and string"),
    ],
)
def test_counts_that_do_not_add(df, options, message):
    df = df.select("calls", "plan", "noise", "age", "churned")
    other = igspark.count(
        df.withColumn("calls", F.col("calls").cast("string")), **{"label": "churned"} | options
    )
    with pytest.raises(igspark.IgsparkError, match=message):
        igspark.count(df, "churned") + other


@pytest.mark.slow
def test_large_identifiers_are_scored_but_not_stored(spark, tmp_path, caplog):
    rows = 700_000  # too many cells for the driver, so they stay in Spark
    ids = np.arange(rows)
    df = stored(
        spark,
        tmp_path / "t",
        {"email": np.char.add("u", ids.astype(str)), "x": ids % 4, "y": ids % 2},
    )
    both = df.union(df.withColumn("y", 1 - F.col("y")).where("x = 0"))
    counts = igspark.count(both, "y") + igspark.count(df, "y")
    assert_same_scores(counts.score(), igspark.score(both.union(df), "y").to_pandas()[WEKAS])
    assert "Count again with it as entity_col" in caplog.text
    counts.write(tmp_path / "c")
    assert "Left 'email' out" in caplog.text
    assert igspark.Counts.read(spark, tmp_path / "c").score().top() == ["x"]
    assert spark.read.parquet(str(tmp_path / "c")).where("value LIKE 'u%'").isEmpty()


def test_what_counts_cannot_answer(spark, df, tmp_path):
    counts = igspark.count(df, "churned")
    with pytest.raises(igspark.IgsparkError, match="fixed when counting"):
        counts.score(segment_by="plan")
    with pytest.raises(igspark.IgsparkError, match="counted in buckets"):
        counts.score(categorical="fine")
    for name, rows in {
        "plain": df,
        "newer": counts.to_spark().withMetadata("feature", {"igspark.counts": '{"version": 99}'}),
    }.items():
        rows.write.parquet(str(tmp_path / name))
    with pytest.raises(igspark.IgsparkError, match="does not hold igspark counts"):
        igspark.Counts.read(spark, tmp_path / "plain")
    with pytest.raises(igspark.IgsparkError, match="newer igspark"):
        igspark.Counts.read(spark, tmp_path / "newer")


def test_the_folders_of_one_path_add_up_as_plus_does(spark, df, tmp_path):
    for day, cuts in enumerate(([30], [30], [50])):
        igspark.count(df, "age", features="plan", label_bins=cuts).write(tmp_path / f"dt={day}")
        if day == 1:
            rows = igspark.Counts.read(spark, tmp_path).score().to_pandas()["rows"][0]
            assert rows == 2 * df.where("age IS NOT NULL").count()
    with pytest.raises(igspark.IgsparkError, match="different label_bins"):
        igspark.Counts.read(spark, tmp_path)


@pytest.mark.parametrize("released", [False, True])
def test_a_lost_file_is_noticed(spark, df, tmp_path, released):
    rows = igspark.count(df, "churned").to_spark()
    if released:
        rows = spark.read.parquet(str(ROOT / "tests/released/version_1/counts/plain"))
    rows.repartition(3).write.parquet(str(tmp_path / "c"))
    assert igspark.Counts.read(spark, tmp_path / "c").score().top()
    min((tmp_path / "c").glob("part-*")).unlink()
    with pytest.raises(igspark.IgsparkError, match=f"{tmp_path}/c don't add up"):
        igspark.Counts.read(spark, tmp_path / "c")
