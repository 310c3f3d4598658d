"""Over Spark Connect. The client has its own process, as it can't share one with a JVM session."""

import json
import sys
from pathlib import Path

import pytest

import igspark
from tests.support import LOANS, customers, free_port, in_new_process, running, stored, wait_for

CLIENT = """
import json, os, sys
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession
import igspark

spark = SparkSession.builder.getOrCreate()
df = igspark.read(spark, "t.parquet")
scores = igspark.score(df, "churned")
(igspark.count(df, "churned") + igspark.count(df, "churned")).write(os.path.abspath("counts"))

selector = igspark.InfoGainSelector(inputCols=["noise", "plan", "age"], outputCol="v")
selector.setLabelCol("churned").setNumTopFeatures(2).setMethod("jmi")
for _ in range(2):
    selector.fit(df).write().overwrite().save(os.path.abspath("selector"))
model = igspark.InfoGainSelectorModel.load(os.path.abspath("selector"))
again = igspark.InfoGainSelector(featuresCol="v", outputCol="w", labelCol="churned")
again.setNumTopFeatures(1)
stages = [selector, again, igspark.InfoGainTree(labelCol="churned")]
Pipeline(stages=stages).fit(df).save(os.path.abspath("all"))
out = PipelineModel.load(os.path.abspath("all")).transform(df)
spark.conf.set("spark.igspark.driverRows", "0")
grouped = igspark.score(df, "churned").to_pandas()
assert (grouped["info_gain"] - scores.to_pandas()["info_gain"]).abs().max() < 1e-12
counts = igspark.Counts.read(spark, os.path.abspath("counts"))
print(json.dumps({
    "gains": dict(scores.to_spark().select("feature", "info_gain").collect()),
    "feed": scores.feed,
    "rows": int(counts.score().to_pandas()["rows"][0]),
    "picked": model.selectedNames,
    "sizes": [len(out.first().v), len(out.first().w), out.where("prediction IS NOT NULL").count()],
}))
"""


@pytest.mark.slow
def test_scoring_and_stages(spark, tmp_path):
    df, port, log = (
        stored(spark, tmp_path / "t.parquet", customers(2000)),
        free_port(),
        tmp_path / "log",
    )
    settings = [
        "spark.connect.grpc.binding.address=127.0.0.1",
        f"spark.connect.grpc.binding.port={port}",
        "spark.ui.enabled=false",
        "spark.log.level=INFO",
    ]
    command = [
        Path(sys.executable).with_name("spark-submit"),
        "--master",
        "local[2]",
        *(part for own in settings for part in ("--conf", own)),
    ]
    remote = {"SPARK_REMOTE": f"sc://127.0.0.1:{port}"}
    with running(
        [*command, "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"],
        log,
        cwd=tmp_path,
    ):
        wait_for(lambda: "Spark Connect server started" in log.read_text())
        run = in_new_process("-c", CLIENT, program=[sys.executable], cwd=tmp_path, env=remote)
        assert "owns_house" in in_new_process("score", LOANS, "--label", "approved", env=remote).out
    assert run.status == 0, run.err[-3000:]
    expected = igspark.score(df, "churned").to_pandas()
    assert json.loads(run.out) == {
        "gains": pytest.approx(dict(zip(expected["feature"], expected["info_gain"], strict=True))),
        "feed": "dataframe",
        "rows": 4000,
        "picked": ["plan", "age"],
        "sizes": [3, 1, 2000],
    }
