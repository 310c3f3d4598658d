import copy
import json
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import HashingTF, StringIndexer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import functions as F
from sklearn.linear_model import LogisticRegression as PeerRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

import igspark
from igspark import InfoGainSelector, InfoGainSelectorModel
from tests.support import (
    assert_same_scores,
    by_feature,
    customers,
    in_new_process,
    jobs_of,
    setting,
    stored,
)

INPUTS = ["noise", "plan", "country", "age"]


@pytest.fixture(scope="module")
def df(spark, tmp_path_factory):
    return stored(spark, tmp_path_factory.mktemp("selector") / "t", customers(2000))


def selector(**params):
    return InfoGainSelector(
        **{"inputCols": INPUTS, "labelCol": "churned", "numTopFeatures": 2} | params
    )


def test_transform_drops_only_the_unchosen_and_starts_no_job(spark, df):
    model = selector().fit(df)
    assert (model.selectedFeatures, model.selectedNames) == ([1, 3], ["plan", "age"])
    assert_df_equality(model.transform(df), df.drop("noise", "country"))
    assert_same_scores(model.scores, igspark.score(df, "churned", features=INPUTS))
    assert jobs_of(spark, lambda: model.transform(df)) == 0
    with pytest.raises(igspark.IgsparkError, match="'age' not found"):
        model.transform(df.drop("age"))


def test_the_index_encoding(spark):
    rows = [
        ("b'", 1.0, "2024-01-01", 0),
        ("a", 2.0, "2024-01-02", 1),
        ("a", 9.0, "2024-01-09", 1),
        (None, None, None, 0),
    ]

    def typed(own):
        df = spark.createDataFrame(own, "s string, x double, d string, y int")
        return df.selectExpr("struct(s, 1 AS other) AS `in`", "x", "date(d) AS d", "y")

    names = ["in.s", "x", "d"]
    model = InfoGainSelector(
        inputCols=[*names, "in.other"], labelCol="y", keep=names, outputCol="v", encoding="index"
    ).fit(typed(rows))
    out = model.transform(typed([*rows, ("new", float("nan"), None, 0)]))
    expected = [[1, 1, 19723], [0, 2, 19724], [0, 9, 19731], [2, 2, 19724], [3, 2, 19724]]
    assert_df_equality(
        out.select(vector_to_array("v").alias("v")),
        spark.createDataFrame([([float(n) for n in own],) for own in expected], "v array<double>"),
        ignore_nullable=True,
    )
    assert out.schema["v"].metadata["ml_attr"]["attrs"]["nominal"] == [
        {"idx": 0, "name": "in.s", "vals": ["a", "b'", "__missing", "__unseen"]}
    ]
    assert out.schema["in"].dataType.names == ["s"]
    assert "Python" not in out._jdf.queryExecution().executedPlan().toString().replace(
        "ExistingRDD", ""
    )


@pytest.fixture(scope="module")
def vectors(df):
    indexed = StringIndexer(inputCol="plan", outputCol="plan_index").fit(df).transform(df.dropna())
    mostly_zero = {f"z{i}": F.expr(f"IF(calls > {i}, (age - 40) % {i + 5}, 0)") for i in range(5)}
    columns = ["plan_index", "age", "calls", *mostly_zero]
    rows = indexed.withColumns(mostly_zero).select(*columns, "churned")
    return VectorAssembler(inputCols=columns, outputCol="features").transform(rows)


@pytest.mark.parametrize("on_disk", [False, True])
def test_vectors_score_as_their_columns(spark, vectors, tmp_path, in_tasks, on_disk):
    if on_disk:
        vectors.write.parquet(str(tmp_path / "v"))
        vectors = spark.read.parquet(str(tmp_path / "v"))
    assert {type(row.features).__name__ for row in vectors.collect()} == {
        "DenseVector",
        "SparseVector",
    }
    model = InfoGainSelector(
        outputCol="selected", labelCol="churned", numTopFeatures=4, method="jmi"
    ).fit(vectors)
    expected = igspark.select(
        vectors.drop("features"), "churned", 4, "jmi", categorical="plan_index"
    )
    assert_same_scores(model.scores, expected.scores)
    assert set(model.selectedNames) == set(expected.features)

    out = model.transform(vectors)
    chosen = F.array(*(F.col(name).cast("double") for name in model.selectedNames))
    assert_df_equality(
        out.select(vector_to_array("selected").alias("v")),
        out.select(chosen.alias("v")),
        ignore_nullable=True,
    )
    assert out.schema["selected"].metadata["ml_attr"]["attrs"]["nominal"][0]["name"] == "plan_index"


def test_hashed_terms_stay_sparse(spark):
    words = (
        "array(string(id % 997), string(id % 1009 + 5000), IF(id % 2 = 0 AND id % 3 > 0, 'spam', "
        "'ham' || id % 50))"
    )
    hashing = HashingTF(inputCol="words", outputCol="features", numFeatures=2**18)
    df = hashing.transform(spark.range(20_000).selectExpr(f"{words} AS words", "id % 2 AS label"))
    model = InfoGainSelector(outputCol="selected", numTopFeatures=1).fit(df)
    assert model.selectedFeatures == [hashing.indexOf("spam")]
    plain = igspark.score(df.selectExpr("array_contains(words, 'spam') AS spam", "label"), "label")
    assert model.scores.to_pandas()["info_gain"][0] == pytest.approx(
        by_feature(plain).loc["spam", "info_gain"]
    )
    assert type(model.transform(df).first().selected).__name__ == "SparseVector"


def test_vectors_of_the_wrong_size(spark):
    df = spark.createDataFrame(
        [(Vectors.dense(1, 0), 0), (Vectors.dense(0, 1), 1)] * 5, ["features", "label"]
    )
    longer = spark.createDataFrame([(Vectors.dense(1, 0, 0), 0)], ["features", "label"])
    model = InfoGainSelector(outputCol="selected").fit(df)
    with pytest.raises(Exception, match="vectors of size 2"):
        model.transform(longer).collect()
    with pytest.raises(igspark.IgsparkError, match="one size"):
        InfoGainSelector().fit(df.union(longer))


def test_params(df):
    stage = InfoGainSelector(inputCols=INPUTS).setLabelCol("churned")
    assert (stage.getNumTopFeatures(), stage.getRankBy()) == (50, "heldout_gain")
    assert "mrmr" in stage.explainParam("method")
    assert copy.deepcopy(stage).getInputCols() == INPUTS
    assert stage.fit(df, {stage.percentile: 0.25}).selectedNames in (["plan"], ["age"])
    assert stage.setMinScore(0.02).fit(df).selectedNames == ["plan", "age"]
    with pytest.raises(igspark.IgsparkError, match="Did you mean 'numTopFeatures'"):
        InfoGainSelector(numTopFeature=3)
    with pytest.raises(igspark.IgsparkError, match="Did you mean 'jmi'"):
        stage.setMethod("jmii")


def test_on_a_stream(spark, df, tmp_path):
    df.write.parquet(str(tmp_path / "in"))
    model = selector(outputCol="v").fit(df)
    stream = model.transform(spark.readStream.schema(df.schema).parquet(str(tmp_path / "in")))
    stream.writeStream.trigger(availableNow=True).start(
        str(tmp_path / "out"), checkpointLocation=str(tmp_path / "at")
    ).awaitTermination()
    assert_df_equality(
        spark.read.parquet(str(tmp_path / "out")), model.transform(df), ignore_nullable=True
    )


def test_cross_validation(df, tmp_path):
    stage = selector(outputCol="features")
    grid = ParamGridBuilder().addGrid(stage.numTopFeatures, [1, 2]).build()
    pipeline = Pipeline(stages=[stage, LogisticRegression(maxIter=3)])
    search = CrossValidator(
        estimator=pipeline,
        estimatorParamMaps=grid,
        evaluator=BinaryClassificationEvaluator(),
        numFolds=2,
        seed=1,
    )
    search.fit(df.withColumn("label", F.col("churned").cast("double"))).save(str(tmp_path / "cv"))
    assert CrossValidatorModel.load(str(tmp_path / "cv")).bestModel.stages[0].selectedNames == [
        "plan",
        "age",
    ]


def test_saving_and_versions(df, tmp_path):
    path = str(tmp_path / "saved")
    selector(bins=np.int64(4), keep=["plan"]).save(path)
    assert InfoGainSelector.load(path).getBins() == 4
    model = selector(inputCols=["*"]).fit(
        df.withColumn("day", F.expr("date_add(date'2024-01-01', int(age))"))
    )
    model.write().overwrite().save(path)
    pd.testing.assert_frame_equal(
        InfoGainSelectorModel.load(path).scores.to_pandas(), model.scores.to_pandas()
    )
    with pytest.raises(igspark.IgsparkError, match="not a InfoGainSelector"):
        InfoGainSelector.load(path)

    (file,) = (tmp_path / "saved" / "metadata").glob("part-*")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"igsparkFormat": 99}))
    (file.parent / f".{file.name}.crc").unlink()
    with pytest.raises(igspark.IgsparkError, match="newer igspark"):
        InfoGainSelectorModel.load(path)


@pytest.mark.slow
def test_a_pipeline_loads_in_a_new_process(df, tmp_path):
    stages = [
        selector(outputCol="v"),
        igspark.InfoGainTree(inputCols=["plan", "age"], labelCol="churned"),
    ]
    model = Pipeline(stages=stages).fit(df)
    model.save(str(tmp_path / "model"))
    df.write.parquet(str(tmp_path / "rows"))
    script = """
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
model = PipelineModel.load("model")
predicted = model.transform(spark.read.parquet("rows"))
print(model.stages[0].scores.top(), predicted.where("prediction").count())
"""
    run = in_new_process("-c", script, cwd=tmp_path, program=[sys.executable])
    assert (
        run.out.strip()
        == f"{model.stages[0].scores.top()} {model.transform(df).where('prediction').count()}"
    )


def test_slots_with_no_entry_are_ranked_last_without_being_counted(spark):
    rows = [(Vectors.sparse(10**5, {70_000 + n % 2: 1, 90_000: n % 3}), n % 2) for n in range(60)]
    df = spark.createDataFrame(rows, ["features", "label"])
    model = InfoGainSelector(numTopFeatures=3, keep=["features_55555"]).fit(df)
    assert model.selectedFeatures == [55_555, 70_000, 70_001]
    ranking = model.scores.to_pandas()
    assert list(ranking["rank"]) == list(range(1, 10**5 + 1)) and ranking["feature"].is_unique
    assert ranking.iloc[-1][["flags", "rows", "info_gain"]].tolist() == [["constant"], 60, 0]


def vectors_of(model, df):
    return np.array(model.transform(df).select(vector_to_array("v")).toPandas().iloc[:, 0].tolist())


@pytest.mark.parametrize("encoding", ["auto", "woe"])
def test_the_vector_keeps_what_each_column_was_picked_for(spark, tmp_path, encoding):
    rng, rows = np.random.default_rng(0), 8000
    y = rng.random(rows) < 0.3

    def sign():
        return rng.random(rows) < 0.25 + 0.5 * y

    seconds = 86_400 * rng.integers(18_000, 19_000, rows) + 3600 * (
        12 * sign() + rng.integers(0, 12, rows)
    )
    columns = {
        "grade": np.clip(rng.normal(5.7 + 2.6 * y, 2.5), 1, 13).round().astype(int),
        "gappy": pa.array(rng.normal(size=rows), mask=sign()),
        "balance": np.where(sign(), -999, rng.normal(0, 2000, rows).round(2)),
        "spiked": rng.normal(size=rows) * sign(),
        "code": rng.permutation(200)[2 * rng.integers(0, 100, rows) + sign()],
        "text": np.char.add("it's ", (2 * rng.integers(0, 9, rows) + sign()).astype(str)),
        "spelled": (rng.normal(size=rows) + y).round(3).astype(str),
        "moment": pa.array(seconds * 10**6, pa.timestamp("us", "UTC")),
    }
    df = stored(spark, tmp_path / "t", columns | {"y": y})
    stage = InfoGainSelector(
        inputCols=list(columns), labelCol="y", outputCol="v", encoding=encoding
    )
    stage.setSpecialValues({"balance": [-999]}).fit(df).save(str(tmp_path / "m"))
    model = InfoGainSelectorModel.load(str(tmp_path / "m"))
    with setting(spark, "spark.sql.session.timeZone", "Asia/Tokyo"):
        assert jobs_of(spark, lambda: model.transform(df)) == 0
        vectors, out = vectors_of(model, df), model.transform(df)
    assert "Python" not in out._jdf.queryExecution().executedPlan().toString()
    slots = [own["name"] for own in out.schema["v"].metadata["ml_attr"]["attrs"]["numeric"]]
    for name in columns:
        own = scale(vectors[:, [slot.startswith(name) for slot in slots]])
        assert roc_auc_score(y, PeerRegression().fit(own, y).decision_function(own)) > 0.73, name
        if encoding == "woe":  # each row got its own bin's
            found = pd.Series(vectors[:, slots.index(name)]).value_counts()
            assert dict(found) == dict(model.scores.bins(name).groupby("woe")["rows"].sum())
    if encoding == "auto":
        assert slots[:3] == ["grade", "gappy", "gappy (missing)"]
        assert list(vectors[:, 0]) == list(columns["grade"]) and -999 not in vectors
        assert list(vectors[:, -2]) == list(seconds // 3600 % 24)


def test_a_slot_for_each_class_beyond_two_and_the_usual_odds_for_a_new_value(df):
    model = InfoGainSelector(
        inputCols=["churned", "country"], labelCol="plan", outputCol="v", keep=["country"]
    ).fit(df)
    shares = df.toPandas()["plan"].value_counts(normalize=True).sort_index().to_numpy()
    new = vectors_of(model, df.withColumn("country", F.lit("new")).limit(1))[0]
    assert len(new) == 6 and new[3:] == pytest.approx(np.log(shares / (1 - shares)))


def test_a_saved_selector_keeps_each_picks_criterion(df, tmp_path):
    selector(method="mrmr", numTopFeatures="auto").fit(df).save(str(tmp_path / "m"))
    saved = InfoGainSelectorModel.load(str(tmp_path / "m")).selection
    pd.testing.assert_frame_equal(
        saved.to_pandas(),
        igspark.select(df, "churned", "auto", "mrmr", features=INPUTS).to_pandas(),
    )
    assert "were picked" in saved.to_html()


def test_a_line_can_use_the_night_and_a_number_with_a_stand_in(spark, tmp_path):
    rng, rows = np.random.default_rng(0), 6000
    hours, bureau = rng.integers(0, 2400, rows), rng.normal(650, 60, rows).round()
    has_record = rng.random(rows) > 0.08
    odds = 2 * ((hours + 2) % 24 < 4) - np.where(has_record, (bureau - 650) / 50, -2) - 1.5
    y = rng.random(rows) < 1 / (1 + np.exp(-odds))
    columns = {
        "at": pa.array(hours * 3600 * 10**6, pa.timestamp("us", "UTC")),
        "bureau": np.where(has_record, bureau, -999),
    }
    df = stored(spark, tmp_path / "t", columns | {"label": y})
    selector = igspark.InfoGainSelector(inputCols=["at", "bureau"], outputCol="v")
    slots = np.array([own.v.toArray() for own in selector.fit(df).transform(df).collect()])
    slots = np.column_stack([slots, np.ones(rows)])
    line = slots @ np.linalg.lstsq(slots, odds, rcond=None)[0]
    assert np.corrcoef(line, odds)[0, 1] > 0.99
