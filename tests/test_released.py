"""What a release stored still opens, whole. The samples are in `released/`."""

import json
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.feature import VectorAssembler

import igspark
from tests.support import WEKAS, assert_same_scores

SAMPLES = Path(__file__).parent / "released" / "version_1"
ANSWERS = json.loads((SAMPLES / "answers.json").read_text())


@pytest.fixture(scope="module")
def table(spark):
    return spark.read.parquet(str(SAMPLES / "table"))


def assert_as_released(scores, released, keys=("feature",)):
    rows = json.loads(json.dumps(scores.to_pandas().to_dict("records"), default=str))
    for row in rows:  # these flags have been raised more widely since
        row["flags"] = [flag for flag in row["flags"] if flag not in ("chance", "leak")]
    assert_same_scores(pd.DataFrame(rows), pd.DataFrame(released), keys)


def last_stage(name, kind):
    return kind.load(str(max((SAMPLES / "stages" / name / "stages").iterdir())))


@pytest.mark.parametrize("name", ["plain", "buckets", "options"])
def test_counts(spark, name):
    scores = igspark.Counts.read(spark, SAMPLES / "counts" / name).score(rank_by="adjusted_gain")
    keys = ("country", "feature") if name == "options" else ("feature",)
    assert_as_released(scores, ANSWERS[f"counts/{name}"], keys)


def test_counts_add_to_new_ones_and_are_stored_again(spark, table, tmp_path):
    more = table.where("calls > 1")
    both = igspark.Counts.read(spark, SAMPLES / "counts/plain") + igspark.count(more, "churned")
    both.write(tmp_path / "both")
    assert_same_scores(
        igspark.Counts.read(spark, tmp_path / "both").score(),
        igspark.score(table.union(more), "churned").to_pandas()[WEKAS],
    )


@pytest.mark.parametrize("name", ["selector", "vector", "tree"])
def test_models(table, tmp_path, name):
    kind = igspark.InfoGainTreeModel if name == "tree" else igspark.InfoGainSelectorModel
    if name == "vector":
        assembler = VectorAssembler(inputCols=["weight", "calls"], outputCol="features")
        table = assembler.transform(table)
    opened, released = last_stage(name, kind), ANSWERS[f"stages/{name}"]
    opened.save(str(tmp_path / "again"))
    for model in (opened, kind.load(str(tmp_path / "again"))):
        out = model.transform(table)
        assert out.columns == released["columns"]
        assert out.schema["v"].metadata == released["metadata"]
        assert np.array_equal([row.v.toArray() for row in out.head(40)], released["vectors"])
        if name == "tree":
            assert model.rules() == released["shown"]
        else:
            assert_as_released(model.scores, released["shown"])


def test_an_unfitted_selector_fits_as_it_did(table):
    model = igspark.InfoGainSelector.load(str(SAMPLES / "stages/unfitted")).fit(table)
    vectors = [row.v.toArray() for row in model.transform(table).head(40)]
    assert np.array_equal(vectors, ANSWERS["stages/selector"]["vectors"])


def test_a_job_carries_on(spark, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "job"))
    before = pd.read_parquet("results")
    rescan = igspark.score(
        igspark.read(spark, "rows"), "churned", segment_by="country", exclude="dt"
    )
    for day in (1, 2, 3):  # so that only history can know these days
        shutil.rmtree(f"rows/dt=2027-01-0{day}")

    run = cli("run", "job.toml", "--run-date", "2027-01-04")
    assert run.status == 0 and "rows=960 features=3 days=4 counted=1" in run.err
    rows = spark.read.parquet(str(Path("results").resolve())).toPandas()
    now, keys = rows[rows["run_date"] == date(2027, 1, 4)], ["country", "feature"]
    assert_same_scores(now, rescan.to_pandas()[["country", *WEKAS]], keys)
    assert_same_scores(
        rows.drop(now.index), before[["run_date", "country", *WEKAS]], ["run_date", *keys]
    )
    then = before[before["run_date"] == date(2027, 1, 3)].set_index(keys)["info_gain"]
    now = now.set_index(keys)
    assert dict(now["gain_change"]) == pytest.approx(dict(now["info_gain"] - then))
