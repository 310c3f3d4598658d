import re
from datetime import date, datetime, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F
from sklearn.tree import DecisionTreeClassifier

import igspark
from igspark import InfoGainTree, InfoGainTreeModel
from tests.support import LOANS, customers, jobs_of, stored, through_jvm


def leaves(rules):
    return [
        (int(rows.replace(",", "")), float(purity))
        for rows, purity in re.findall(r"\(([\d,]+) rows?, ([\d.]+)%", rules)
    ]


def assert_transform_follows_the_rules(model, df):
    """Spark's expressions must send each row to the leaf in which the kernel counted it."""
    sizes = model.transform(df).groupBy("probability").count().toPandas()
    by_purity = pd.Series(
        sizes["count"].values, [int(max(own) * 1000) / 10 for own in sizes["probability"]]
    )
    stated = pd.DataFrame(leaves(model.rules())).groupby(1)[0].sum()
    assert dict(by_purity.groupby(level=0).sum()) == dict(stated)


@pytest.mark.parametrize("criterion", ["info_gain", "gain_ratio", "gini"])
def test_loans_give_house_then_job(spark, criterion):
    model = InfoGainTree(labelCol="approved", criterion=criterion).fit(igspark.read(spark, LOANS))
    assert model.rules().splitlines() == [
        "owns_house = no",
        "|   has_job = no: no (6 rows, 100%)",
        "|   has_job = yes: yes (3 rows, 100%)",
        "owns_house = yes: yes (6 rows, 100%)",
    ]


@pytest.mark.parametrize("name", ["weather-nominal", "weather-numeric", "iris"])
def test_wekas_trees(spark, reference, name):
    path, expected = reference(name)
    model = InfoGainTree(labelCol=expected["label"], numeric=expected["numeric"]).fit(
        igspark.read(spark, path)
    )

    def shape(rules):  # J48 moves each threshold down to a value in the data
        lines = (
            re.sub(r"([<>]=?) [\d.]+", r"\1", line).lower()
            for line in rules.splitlines()
            if re.search("[=>]", line)
        )
        return sorted(re.sub(r"\((\d+).*", r"\1", line) for line in lines)

    assert shape(model.rules()) == shape(expected["j48"])


def test_iris_splits_as_scikit_learn_does(spark, reference):
    rows = pd.read_csv(reference("iris")[0])
    params = {"criterion": "info_gain", "maxDepth": 3, "prune": False, "minInstancesPerNode": 1}
    df = spark.createDataFrame(rows)
    shares = (
        InfoGainTree(labelCol="class", **params).fit(df).transform(df).toPandas()["probability"]
    )
    peer = DecisionTreeClassifier(criterion="entropy", max_depth=3, random_state=0).fit(
        rows.iloc[:, :4], rows["class"]
    )
    assert np.array([own.toArray() for own in shares]) == pytest.approx(
        peer.predict_proba(rows.iloc[:, :4])
    )


@pytest.mark.slow
def test_both_feeds_one_pass_per_level(spark, tmp_path, in_tasks):
    df = stored(spark, tmp_path / "t", customers(4000) | {"id": np.arange(4000).astype(str)})
    stage = InfoGainTree(labelCol="churned", maxDepth=3, prune=False)
    model = stage.fit(df)
    assert stage.fit(through_jvm(df.repartition(3))).rules() == model.rules()
    assert "id =" not in model.rules() and "age is missing" in model.rules()
    assert jobs_of(spark, lambda: stage.fit(df)) == 3 * jobs_of(
        spark, lambda: igspark.score(df, "churned")
    )
    assert_transform_follows_the_rules(model, df)
    assert len(leaves(stage.setPrune(True).fit(df).rules())) < len(leaves(model.rules()))


def test_missing_and_unseen_values_follow_the_largest_branch(spark):
    schema = "s string, y tinyint"
    model = InfoGainTree(labelCol="y").fit(
        spark.createDataFrame([("it's", 1)] * 4 + [("b\\", 2)] * 6, schema)
    )
    out = model.transform(spark.createDataFrame([("it's", 0), ("new", 0), (None, 0)], schema))
    assert_df_equality(
        out.select("prediction"),
        spark.createDataFrame([(1,), (2,), (2,)], "prediction tinyint"),
        ignore_nullable=True,
    )
    with pytest.raises(igspark.IgsparkError, match="was string"):
        model.transform(spark.range(1).toDF("s"))


@pytest.mark.parametrize(
    "pair",
    [
        (2**53, 2**53 + 1),
        (1.0, float("inf")),
        (Decimal("0.01"), Decimal("0.02")),
        (date(2024, 1, 1), date(2024, 1, 2)),
        (False, True),
        tuple(datetime(2024, 1, 1, 0, 0, 0, us, timezone.utc) for us in (0, 1)),
        (datetime(2024, 1, 1), datetime(2024, 1, 2)),
    ],
)
def test_every_type_as_feature_and_label_survives_saving(spark, tmp_path, pair):
    df = stored(spark, tmp_path / "t", {"x": pair * 5, "y": pair * 5})
    for kind in ("numeric", "categorical"):
        model = InfoGainTree(labelCol="y", **{kind: ["x"]}).fit(df)
        model.write().overwrite().save(str(tmp_path / "m"))
        loaded = InfoGainTreeModel.load(str(tmp_path / "m"))
        assert loaded.rules() == model.rules()
        assert_df_equality(
            loaded.transform(df).select(F.col("prediction").alias("y")),
            df.select("y"),
            ignore_nullable=True,
        )


@pytest.mark.slow
def test_a_tree_stops_at_ten_thousand_nodes(spark, tmp_path, caplog):
    rng = np.random.default_rng(0)
    df = stored(
        spark,
        tmp_path / "t",
        {name: rng.random(40_000) for name in "abc"}
        | {"d": rng.integers(0, 9, 40_000), "y": rng.integers(0, 2, 40_000)},
    )
    model = InfoGainTree(
        labelCol="y", criterion="info_gain", maxDepth=None, prune=False, minInstancesPerNode=1
    ).fit(df)
    assert (
        9_900 < len(model.rules().splitlines()) < 10_000 and "limit of 10,000 nodes" in caplog.text
    )
    assert_transform_follows_the_rules(model, df)


def test_many_classes(spark):
    df = spark.range(4000).selectExpr("string(id % 50) AS x", "id % 100 AS y")
    row = InfoGainTree(labelCol="y").fit(df).transform(df).where("y = 57").first()
    assert (row.prediction, list(row.probability)) == (7, [0.5 * (n % 50 == 7) for n in range(100)])
