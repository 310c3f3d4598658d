"""From a ranking to a model: what the selector's vector keeps, and how fast bins and pairs are."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml import Pipeline
from pyspark.ml.classification import GBTClassifier, LogisticRegression
from pyspark.ml.feature import Imputer, OneHotEncoder, StringIndexer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sklearn import linear_model
from sklearn.metrics import roc_auc_score

import igspark
from benchmarks.harness import compare, session
from benchmarks.tables import path_of, written

LABELS = {
    "as-published/heloc_dataset_v1": "RiskPerformance",
    "adult": "income",
    "as-published/bank": "y",
    "credit-g": "class",
}
MODELS = {
    "logistic regression": partial(LogisticRegression, labelCol="y", regParam=1e-3),
    "GBTClassifier": partial(GBTClassifier, labelCol="y", maxIter=30, maxDepth=4, seed=0),
}


def _splits(times: int) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Each public table in 70% to train on and 30% to test on."""
    folder = Path(os.environ.get("IGSPARK_REFERENCE_DATA", "none"))
    for name, label in LABELS.items() if folder.exists() else ():
        rows = igspark.read(session(), folder / f"{name}.csv").toPandas()
        y = pd.factorize(rows.pop(label))[0]
        rows = rows.set_axis([f"x{n}" for n in range(rows.shape[1])], axis=1).assign(y=y)
        for seed in range(times):
            train = rows.sample(frac=0.7, random_state=seed)
            yield Path(name).name, train, rows.drop(train.index)


def _frame(rows: pd.DataFrame) -> DataFrame:
    return session().createDataFrame(pa.Table.from_pandas(rows, preserve_index=False)).coalesce(1)


def _auc(stages: list[object], train: DataFrame, test: DataFrame) -> float:
    predicted = Pipeline(stages=stages).fit(train).transform(test)
    rows = predicted.select("y", vector_to_array(F.col("probability"))[1]).toPandas()
    return roc_auc_score(rows["y"], rows.iloc[:, 1])


def _selector(df: DataFrame, **params: object) -> igspark.InfoGainSelector:
    inputs = df.columns[:-1]
    params = {"numTopFeatures": len(inputs)} | params
    return igspark.InfoGainSelector(inputCols=inputs, labelCol="y", outputCol="features", **params)


def _one_hot(df: DataFrame) -> list[object]:
    texts = [name for name, kind in df.dtypes[:-1] if kind in ("string", "boolean")]
    numbers = [name for name in df.columns[:-1] if name not in texts]
    indexed, hot, filled = (
        [f"{n}{end}" for n in own] for own, end in ((texts, "i"), (texts, "h"), (numbers, "f"))
    )
    stages = [
        StringIndexer(inputCols=texts, outputCols=indexed, handleInvalid="keep"),
        OneHotEncoder(inputCols=indexed, outputCols=hot, handleInvalid="keep"),
    ]
    return [
        *(stages if texts else ()),
        Imputer(inputCols=numbers, outputCols=filled, strategy="median"),
        VectorAssembler(inputCols=[*hot, *filled], outputCol="features"),
    ]


def _print_means(name: str, peer: str, aucs: dict[str, list[tuple[float, float]]]) -> None:
    means = {table: np.mean(own, axis=0) for table, own in aucs.items()}
    for table, (ours, theirs) in [*means.items(), ("mean", np.mean([*means.values()], axis=0))]:
        print(f"| {name}, {table} | AUC {ours:.4f} | {peer} {theirs:.4f} |", flush=True)


def woe_vector() -> None:
    """optbinning keeps every column. Unless told to, igspark drops those that could be chance."""
    from optbinning import BinningProcess

    def auc(encode: Callable[[pd.DataFrame], object], train: pd.DataFrame, test: pd.DataFrame):
        model = linear_model.LogisticRegression(max_iter=1000).fit(encode(train), train["y"])
        return roc_auc_score(test["y"], model.decision_function(encode(test)))

    def ours(model: igspark.InfoGainSelectorModel, rows: pd.DataFrame) -> np.ndarray:
        return np.stack(model.transform(_frame(rows)).toPandas()["features"])

    def theirs(binning: BinningProcess, rows: pd.DataFrame) -> pd.DataFrame:
        return binning.transform(rows.drop(columns="y"), metric_missing="empirical")

    cases = {"all columns": {"keep": ["*"]}, "its own picks": {}}
    aucs: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for name, train, test in _splits(10):
        df, inputs = _frame(train), train.drop(columns="y")
        peer = auc(partial(theirs, BinningProcess([*inputs]).fit(inputs, train["y"])), train, test)
        for case, params in cases.items():
            own = auc(partial(ours, _selector(df, encoding="woe", **params).fit(df)), train, test)
            aucs.setdefault(case, {}).setdefault(name, []).append((own, peer))
    for case, own in aucs.items():
        _print_means(f"`woe` vector of {case}", "optbinning", own)


def default_vector() -> None:
    for model, make in MODELS.items():
        aucs: dict[str, list[tuple[float, float]]] = {}
        for name, *rows in _splits(3):
            train, test = map(_frame, rows)
            encoders = [_selector(train)], _one_hot(train)
            aucs.setdefault(name, []).append(
                tuple(_auc([*own, make()], train, test) for own in encoders)
            )
        if aucs:
            _print_means(f"default vector, {model}", "one-hot", aucs)


def families() -> None:
    """200 columns: ten noisy measures of each of twelve causes, and 80 of noise."""

    def table(seed: int, rows: int = 50_000) -> pa.Table:
        rng = np.random.default_rng(seed)
        causes = rng.normal(size=(12, rows))
        columns = [
            own + rng.normal(size=rows) * (0.2 + n / 10) for own in causes for n in range(10)
        ]
        columns += list(rng.normal(size=(80, rows)))
        y = np.geomspace(0.8, 0.08, 12) @ causes + rng.logistic(size=rows) > 2
        return pa.table([*columns, y * 1], [*(f"x{n}" for n in range(200)), "y"])

    train, test = (session().read.parquet(written(f"families{n}", [table(n)])) for n in range(2))
    selector, model = (
        _selector(train, numTopFeatures="auto", method="cmim"),
        MODELS["logistic regression"],
    )
    everything = VectorAssembler(inputCols=train.columns[:-1], outputCol="features")
    ours, theirs = (_auc([own, model()], train, test) for own in (selector, everything))
    picks = len(selector.fit(train).selectedFeatures)
    print(f'| CMIM, `k="auto"` | AUC {ours:.4f} with {picks} columns | all 200: {theirs:.4f} |')


def bins() -> None:
    from optbinning import BinningProcess

    path = path_of("doubles")
    df = session().read.parquet(path)

    def ours() -> dict[str, float]:
        scores = igspark.score(df, "y", binning="monotone", bins=20)
        return {name: scores.bins(name)["iv"].sum() for name in df.columns[:-1]}

    def theirs() -> dict[str, float]:
        rows = pd.read_parquet(path)
        y = rows.pop("y")
        summary = BinningProcess(list(rows), n_jobs=os.cpu_count()).fit(rows, y).summary()
        return dict(zip(summary["name"], summary["iv"], strict=True))

    def agree(ours: dict[str, float], theirs: dict[str, float]) -> bool:
        return all(abs(ours[name] - own) < 0.03 * own + 1e-4 for name, own in theirs.items())

    compare("bins and information value", ours, {"optbinning": theirs}, agree)


def pairs() -> None:
    df = session().read.parquet(path_of("mixed"))
    one_score = {"one score": lambda: igspark.score(df, "y") and None}
    compare("all 4,950 pairs of mixed", lambda: igspark.pairs(df, "y").to_pandas(), one_score)
