from datetime import date, datetime, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import igspark
from tests.support import (
    assert_same_scores,
    by_feature,
    customers,
    gain_of,
    mdl_gain,
    stored,
    through_jvm,
)

ROWS = 200_000


@pytest.fixture(scope="module")
def df(spark, tmp_path_factory):
    return stored(spark, tmp_path_factory.mktemp("scoring") / "t", customers(3000))


def spreads(rng):
    """Columns in the order of one hidden quantity, spread in awkward ways."""
    hidden = rng.normal(size=ROWS)
    stray = rng.random(ROWS) < 0.05
    return hidden, {
        "normal": hidden,
        "heavy": np.exp(8 * hidden),
        "heavy_whole": np.exp(4 * hidden + 20).astype(np.int64),
        "epoch": np.where(stray, 0, 1.7e9 + 1e6 * hidden).astype(np.int64),
        "city": np.where(stray, rng.uniform(-180, 180, ROWS), 48.85 + hidden / 1e4),
        "nested": np.where(
            stray, rng.normal(size=ROWS) * 10.0 ** rng.uniform(-9, 9, ROWS) + 5, 5 + hidden / 1e11
        ),
        "huge": 2**60 + (hidden * 3000).astype(np.int64),
        "spike": np.where(np.abs(hidden) < 0.3, 0.1, hidden),
    }


@pytest.mark.slow
def test_many_values_come_within_a_thousandth_however_spread(spark, tmp_path):
    rng = np.random.default_rng(0)
    hidden, columns = spreads(rng)
    y = rng.random(ROWS) < 1 / (1 + np.exp(-2 * hidden))
    df = stored(
        spark,
        tmp_path / "t",
        columns | {"y": y, "day": rng.integers(0, 3, ROWS)},
        row_group_size=70_000,
    )
    scores = igspark.score(df, "y", exclude="day")
    added = sum(
        igspark.count(df.where(F.col("day") == day), "y", exclude="day") for day in range(3)
    ).score()
    for name, values in columns.items():
        exact = mdl_gain(values, y)
        assert by_feature(scores).loc[name, "info_gain"] == pytest.approx(exact, abs=1e-3), name
        assert by_feature(added).loc[name, "info_gain"] == pytest.approx(exact, abs=1e-3), name
    assert not any(scores.to_pandas()["flags"])
    assert_same_scores(
        igspark.score(through_jvm(df.repartition(5, "normal")), "y", exclude="day"), scores
    )

    by_day = igspark.score(df, "y", segment_by="day").to_pandas()
    assert_same_scores(
        by_day[by_day["day"] == 1], igspark.score(df.where("day = 1"), "y", exclude="day")
    )


def test_4096_values_are_exact(spark, tmp_path):
    rng = np.random.default_rng(1)
    values = np.sort(rng.normal(size=4096) ** 5)[np.arange(60_000) % 4096]
    y = (values > np.sort(values)[20_000]) ^ (rng.random(60_000) < 0.1)
    scores = igspark.score(stored(spark, tmp_path / "t", {"x": values, "y": y}), "y")
    assert scores.to_pandas()["info_gain"][0] == pytest.approx(mdl_gain(values, y), abs=1e-9)


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [
        (1, 4, 2.5),
        (2**53, 2**53 + 1, 2**53),
        (-(2**63), 2**63 - 1, -0.5),
        (-0.0, 5e-324, 0.0),
        (1.0, float("inf"), 1.0),
        (1e308, 1.5e308, 1.25e308),
        (Decimal("1.10"), Decimal("1.15"), Decimal("1.125")),
        (date(2024, 1, 1), date(2024, 1, 5), date(2024, 1, 3)),
        (datetime(2024, 1, 1), datetime(2024, 1, 2), datetime(2024, 1, 1, 12)),
        (*(datetime(2024, 1, 1, hour, tzinfo=timezone.utc) for hour in (0, 2, 1)),),
    ],
)
def test_cuts_are_in_the_columns_own_type(spark, tmp_path, low, high, cut):
    scores = igspark.score(
        stored(spark, tmp_path / "t", {"x": [low, high] * 20, "y": [0, 1] * 20}), "y", numeric="x"
    )
    (row,) = scores.to_pandas().itertuples()
    assert (row.info_gain, row.cuts, type(row.cuts[0])) == (1, [cut], type(cut))
    assert len(scores.to_spark().first().cuts) == 1


def test_nan_is_missing_and_zeros_are_one(spark, tmp_path):
    df = stored(spark, tmp_path / "t", {"x": [0.0, -0.0, float("nan"), None], "y": [0, 1, 0, 1]})
    table = igspark.score(df, "y", categorical="x").table("x")
    assert (list(table.index), table.to_numpy().tolist()) == ([0.0, "(missing)"], [[1, 1], [1, 1]])


def test_threshold_and_quantile_binning(spark, tmp_path):
    x = np.arange(1000.0)
    df = stored(spark, tmp_path / "t", {"x": x, "y": (x >= 100) & (x < 700)})
    assert igspark.score(df, "y").to_pandas()["cuts"][0] == [99.5, 699.5]
    assert igspark.score(df, "y", binning="threshold").to_pandas()["cuts"][0] == [699.5]
    assert igspark.score(df, "y", binning="quantile", bins=4).to_pandas()["cuts"][0] == [
        249.5,
        499.5,
        749.5,
    ]


@pytest.mark.parametrize("weighted", [False, True])
def test_the_default_ranking_is_not_fooled(spark, tmp_path, weighted):
    rng, rows = np.random.default_rng(2), 204_000
    customer, merchant = np.arange(rows) // 12, rng.integers(0, 300, rows)
    y = (rng.random(rows // 12) < 0.3)[customer]
    merchant = np.where(
        rng.random(rows) < 0.15, rng.permutation(300)[merchant // 2 + 150 * y], merchant
    )
    columns = {
        "signal": rng.random(rows) < 0.45 + 0.13 * y,
        "row": np.arange(rows) * 7919 % rows,
        "email": np.char.add("u", np.arange(rows).astype(str)),
        "key": np.char.add("c", customer.astype(str)),
        "whole_key": customer,
        "sparse_key": rng.integers(0, 10**12, rows // 12)[customer],
        "code": rng.integers(0, 3000, rows),
        "text_code": rng.integers(0, 5000, rows).astype(str),
        "float": rng.random(rows),
        "merchant": merchant,
        "copy": np.where(y, "gone", "here"),
        "reason": pa.array(
            rng.choice(["price", "moved"], rows), mask=~y | (rng.random(rows) < 0.3)
        ),
        "same": np.ones(rows),
    }
    df = stored(spark, tmp_path / "t", columns | {"y": y, "w": rng.lognormal(0, 1.5, rows)})
    scores = igspark.score(df, "y", **{"weight_col" if weighted else "exclude": "w"})
    rows = by_feature(scores)
    assert set(scores.top(4)) == {"copy", "reason", "merchant", "signal"}
    assert rows.loc["signal", "info_gain"] == pytest.approx(0.01, abs=0.003)
    flagged = {
        flag: {name for name, own in rows["flags"].items() if flag in own}
        for flag in ("leak", "identifier", "constant", "no_cut")
    }
    assert flagged["leak"] == {"copy", "reason"} and flagged["constant"] == {"same"}
    assert flagged["identifier"] == {"row", "email", "key", "whole_key", "sparse_key"}
    assert {"row", "float"} <= flagged["no_cut"] and rows.loc["email", "adjusted_gain"] == 0
    if not weighted:
        assert rows.loc["merchant", "info_gain"] == pytest.approx(gain_of(merchant, y), abs=1e-9)


def test_count_col_repeats_rows_and_weights_scale_freely(df):
    counted = df.withColumn("n", F.col("calls") % 3)
    repeated = counted.withColumn(
        "n", F.explode(F.array_repeat(F.lit(0), F.col("n").cast("int")))
    ).drop("n")
    assert_same_scores(
        igspark.score(counted, "churned", count_col="n"), igspark.score(repeated, "churned")
    )
    weighed = [
        igspark.score(counted.withColumn("n", F.col("n") * scale), "churned", weight_col="n")
        for scale in (1e-6, 1e6)
    ]
    assert_same_scores(*weighed)
    assert by_feature(weighed[0]).loc["plan", "info_gain"] == pytest.approx(
        by_feature(igspark.score(repeated, "churned")).loc["plan", "info_gain"]
    )


def test_segments_equal_scoring_each_alone(df):
    df = df.withColumn("kind", F.when(F.col("calls") > 0, F.col("calls") > 2))
    df = df.withColumn("churned", F.col("churned") & (F.col("country") != "jp"))
    scores = igspark.score(df, "churned", segment_by=["country", "kind"], missing="merge")
    rows = scores.to_pandas()
    alone = igspark.score(
        df.where("country = 'fr' AND kind IS NULL"),
        "churned",
        exclude=["country", "kind"],
        missing="merge",
    )
    assert_same_scores(rows[(rows["country"] == "fr") & rows["segment_kind"].isna()], alone)
    assert scores.top(2, segment=("fr", None)) == alone.top(2)
    assert scores.table("plan", segment={"country": "fr", "kind": None}).equals(alone.table("plan"))
    assert not rows[rows["country"] == "jp"]["info_gain"].any()
    assert scores.to_spark().count() == 9 * 4
    with pytest.raises(igspark.IgsparkError, match="segment="):
        scores.top(2)


@pytest.mark.slow
def test_a_thousand_segments_of_a_hundred_features(spark, tmp_path):
    rng, rows = np.random.default_rng(4), 300_000
    columns = {
        f"x{i}": rng.integers(0, 6, rows) if i % 4 else rng.normal(size=rows) for i in range(100)
    }
    df = stored(
        spark,
        tmp_path / "t",
        columns | {"s": rng.integers(0, 1000, rows), "y": columns["x0"] + columns["x1"] > 3},
    )
    rows = igspark.score(df, "y", segment_by="s").to_pandas()
    assert len(rows) == 100_000
    assert_same_scores(rows[rows["s"] == 77], igspark.score(df.where("s = 77"), "y", exclude="s"))


def test_label_bins(df):
    by_cuts = igspark.score(df, "age", label_bins=np.array([50, 30]), features="churned")
    binned = df.withColumn("age", (F.col("age") > 30).cast("int") + (F.col("age") > 50).cast("int"))
    assert_same_scores(
        by_cuts, igspark.score(binned, "age", features="churned").to_pandas().assign(trend="rises")
    )
    assert list(by_cuts.table("churned").columns) == ["(-inf, 30]", "(30, 50]", "(50, inf)"]
    assert any("Left out" in notice for notice in by_cuts.notices)
    quarters = igspark.score(df, "age", label_bins=4).table("plan").sum()
    assert list(quarters / quarters.sum()) == pytest.approx([0.25] * 4, abs=0.01)


@pytest.mark.parametrize(
    "label",
    [
        "string(churned)",
        "date_add(date'2024-01-01', int(churned))",
        "array(churned)",
        "binary(string(churned))",
        "decimal(int(churned)) / 3",
    ],
)
def test_labels_of_any_type(df, label):
    assert_same_scores(
        igspark.score(df.withColumn("churned", F.expr(label)), "churned"),
        igspark.score(df, "churned"),
    )


def test_awkward_names(df, tmp_path, spark):
    names = ["a.b", "`x` y", "count", "年龄[*]", "${value}", "Label"]
    renamed = df.toDF(*names)
    renamed.write.parquet(str(tmp_path / "t"))
    expected = igspark.score(df, "churned").to_pandas()
    expected["feature"] = expected["feature"].map(dict(zip(df.columns, names, strict=True)))
    for own in (
        renamed,
        through_jvm(renamed),
        spark.read.parquet(str(tmp_path / "t")).where("count >= 0"),
    ):
        assert_same_scores(igspark.score(own, "label", features=names[:-1]), expected)


def test_structs_globs_and_unscorable_types(df):
    nested = df.select(
        F.struct("plan", F.struct("age").alias("more")).alias("who"),
        F.array("calls").alias("list"),
        "calls",
        "churned",
    )
    scores = igspark.score(nested, "churned")
    assert sorted(scores.top()) == ["calls", "who.more.age", "who.plan"]
    assert "Skipped 'list'" in scores.notices[0]
    assert (
        by_feature(scores).loc["who.plan", "info_gain"]
        == by_feature(igspark.score(df, "churned")).loc["plan", "info_gain"]
    )
    assert igspark.score(nested, "churned", features="WHO", exclude="*.age").top() == ["who.plan"]
    with pytest.raises(igspark.IgsparkError, match="array<bigint>"):
        igspark.score(nested, "churned", features="list")


def test_ties_keep_column_order(df):
    twins = df.select(F.col("plan").alias("z"), F.reverse("plan").alias("a"), "plan", "churned")
    assert igspark.score(twins, "churned", features=["plan", "a", "z"]).top() == ["z", "a", "plan"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"label": "chruned"}, "Did you mean 'churned'"),
        (None, {"exclude": ["plna"]}, "Did you mean 'plan'"),
        (None, {"rank_by": "gain_ration"}, "Did you mean 'gain_ratio'"),
        (None, {"weights": "age"}, "Did you mean 'weight_col'"),
        (None, {"label": "age"}, "continuous.*label_bins"),
        (None, {"numeric": "plan"}, "holds text"),
        (None, {"bins": 1}, "from 2 to"),
        (None, {"exclude": "*"}, "No column is left"),
        (None, {"count_col": "noise"}, "not a whole number"),
        (lambda df: df.where("calls < 0"), {}, "no rows"),
        (lambda df: df.limit(0), {}, "no rows"),
        (lambda df: df.where("churned"), {}, "only one class"),
        (lambda df: df.withColumn("churned", F.lit(None)), {}, "null in every row"),
        (
            lambda df: df.withColumn("churned", F.monotonically_increasing_id()),
            {},
            "over 1,000 classes",
        ),
        (
            lambda df: df.limit(10).withColumn("w", F.lit(-1)),
            {"weight_col": "w"},
            "^10 rows have a weight",
        ),
        (lambda df: df.withColumn("w", F.lit(0)), {"weight_col": "w"}, "Every weight"),
        (
            lambda df: df.sparkSession.range(99_999).selectExpr("id", "1 x", "id > 5 churned"),
            {"segment_by": "id"},
            "over 10,000 segments",
        ),
    ],
)
def test_bad_input(df, change, options, message):
    with pytest.raises(igspark.IgsparkError, match=message):
        igspark.score(change(df) if change else df, **{"label": "churned"} | options)
