"""Selection, the Pipeline stage and the tree, against MLlib."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.ml import Pipeline
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import StringIndexer, UnivariateFeatureSelector, VectorAssembler
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sklearn.model_selection import StratifiedKFold

import igspark
from benchmarks.harness import compare, session
from benchmarks.tables import DATA, path_of

PICKS = 5  # few enough that chi-square and gain must agree on them


def _ours(df: DataFrame, **params: object) -> list[int]:
    return (
        igspark.InfoGainSelector(labelCol="y", numTopFeatures=PICKS, **params)
        .fit(df)
        .selectedFeatures
    )


def _chi_square(df: DataFrame) -> list[int]:
    selector = UnivariateFeatureSelector(labelCol="y").setSelectionThreshold(PICKS * 4)
    return (
        selector.setFeatureType("categorical").setLabelType("categorical").fit(df).selectedFeatures
    )


def _among(ours: list[int], theirs: list[int]) -> bool:
    return set(ours) <= set(theirs)  # p-values of strong features all round to 0


def selector() -> None:
    df = session().read.parquet(path_of("ints"))
    inputs = df.columns[:-1]
    assembled = (
        VectorAssembler(inputCols=inputs, outputCol="features")
        .transform(df)
        .select("features", "y")
    )
    compare(
        "selector, inputCols",
        partial(_ours, df, inputCols=inputs),
        {"MLlib": partial(_chi_square, assembled)},
        _among,
    )
    compare(
        "selector, VectorAssembler's output",
        partial(_ours, assembled),
        {"MLlib": partial(_chi_square, assembled)},
        _among,
    )

    thinned = df.selectExpr(
        *(f"IF({name} = 1, {place % 7 + 1}, 0) AS {name}" for place, name in enumerate(inputs)), "y"
    )
    sparse = (
        VectorAssembler(inputCols=inputs, outputCol="features")
        .transform(thinned)
        .select("features", "y")
    )
    for name, vectors in {"dense": assembled, "sparse": sparse}.items():
        if not (DATA / name / "_SUCCESS").exists():
            vectors.write.parquet(str(DATA / name), "overwrite")
        own = session().read.parquet(str(DATA / name))
        compare(
            f"selector, {name} vectors in Parquet",
            partial(_ours, own),
            {"MLlib": partial(_chi_square, own)},
            _among,
        )


def hashed_terms() -> None:
    from pyspark.ml.feature import HashingTF

    words = (
        "transform(sequence(1, 100), i -> string(int(pow(1e6, pmod(xxhash64(id, i), 1000003) / "
        "1000003))))"
    )
    documents = session().range(200_000).selectExpr(f"{words} AS words", "id % 2 AS y")
    df = (
        HashingTF(inputCol="words", outputCol="features").transform(documents).drop("words").cache()
    )
    df.count()
    compare("selector, 200,000 × 2^18 hashed terms", partial(_ours, df), {})
    df.unpersist()


def mrmr() -> None:
    df = session().read.parquet(path_of("ints"))
    compare(
        "ten mRMR picks",
        partial(igspark.select, df, "y", 10, "mrmr"),
        {"one score": lambda: igspark.score(df, "y") and None},
    )


def tree() -> None:
    train = session().read.parquet(path_of("tree"))
    strings = [name for name, kind in train.dtypes if kind == "string"]
    indexed = [f"{name}_index" if name in strings else name for name in train.columns[:-1]]
    stages = [
        StringIndexer(inputCols=strings, outputCols=[f"{name}_index" for name in strings]),
        VectorAssembler(inputCols=indexed, outputCol="features"),
        DecisionTreeClassifier(labelCol="y", maxDepth=5, impurity="entropy"),
    ]

    def no_worse(*models: object) -> bool:
        from benchmarks.tables import SHAPES, rows_of

        unseen = session().createDataFrame(
            rows_of(SHAPES["tree"], number=99)[:200_000].cast(train.limit(1).toArrow().schema)
        )
        ours, theirs = (
            m.transform(unseen).agg(F.avg(F.expr("int(prediction = y)"))).first()[0] for m in models
        )
        print(f"| tree, accuracy on unseen rows | {ours:.2%} | MLlib {theirs:.2%} |")
        return ours >= theirs - 0.002

    compare(
        "tree of depth 5",
        partial(igspark.InfoGainTree(labelCol="y").fit, train),
        {"MLlib": partial(Pipeline(stages=stages).fit, train)},
        no_worse,
    )


def tree_accuracy() -> None:
    """Stratified 10-fold accuracy against Weka's J48, on the data in IGSPARK_REFERENCE_DATA."""
    spark, both = session(), []
    for file in sorted(Path(os.environ.get("IGSPARK_REFERENCE_DATA", "none")).glob("*.json")):
        known = json.loads(file.read_text())
        rows = igspark.read(spark, file.with_suffix(".csv")).toArrow()
        labels, right = rows[known["label"]].to_pandas(), 0
        folds = StratifiedKFold(min(10, labels.value_counts().max()), shuffle=True, random_state=1)
        stage = igspark.InfoGainTree(
            labelCol=known["label"], maxDepth=None, numeric=known["numeric"]
        )
        for train, test in folds.split(labels, pd.factorize(labels)[0]):
            model = stage.fit(spark.createDataFrame(rows.take(train)))
            predicted = model.transform(spark.createDataFrame(rows.take(test)))
            right += predicted.where(F.col("prediction") == F.col(known["label"])).count()
        both.append((right / len(rows), known["j48_cv_accuracy"]))
        print(f"| accuracy, {file.stem} | {both[-1][0]:.1%} | J48 {both[-1][1]:.1%} |", flush=True)
    if both:
        print("| accuracy, mean | {:.1%} | J48 {:.1%} |".format(*np.mean(both, axis=0)))
