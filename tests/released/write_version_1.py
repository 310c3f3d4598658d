"""Wrote the samples in `version_1`, when run in that folder with igspark at commit 6c5d5a2.

`answers.json` holds what that release made of each sample.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

import igspark
import igspark.warehouse.history
from igspark.cli import main

JOB = """name = "churn"
input = { path = "rows", date_column = "dt" }
score = { label = "churned", segment_by = ["country"] }
select.k = 2
history = { path = "history", window_days = 7 }
output.path = "results"
alerts = { max_drift = 0.3, max_gain_drop = 0.9 }
"""


def day_of(seed, rows=240):
    rng = np.random.default_rng(seed)
    plan, age = rng.choice(["basic", "plus", "it's 中"], rows), rng.integers(36, 140, rows) / 2
    churned = rng.random(rows) < 1 / (1 + np.exp(1 - 2 * (plan == "basic") - (age - 44) / 8))
    return {
        "plan": plan,
        "age": pa.array(age, mask=rng.random(rows) < 0.1),
        "calls": rng.integers(0, 4, rows) + churned,
        "country": rng.choice(["de", "jp"], rows),
        "churned": churned,
    }


def records(frame):
    return json.loads(json.dumps(frame.to_dict("records"), default=str))


spark = SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate()
spark.conf.set("spark.sql.session.timeZone", "UTC")
here, answers = Path.cwd(), {}
for day in (1, 2, 3, 4):
    (here / f"rows/dt=2027-01-0{day}").mkdir(parents=True)
    pq.write_table(pa.table(day_of(day)), here / f"rows/dt=2027-01-0{day}/part-0.parquet")
spark.read.parquet("rows").selectExpr(
    *day_of(0),
    "date_add(date'2024-01-01', int(age)) AS day",
    "timestamp_seconds(1.7e9 + 9000 * int(age)) AS moment",
    "cast(age AS decimal(9, 2)) AS price",
    "cast(calls AS decimal(38, 0)) + 1e30BD AS wide",
    "1 + calls / 4 AS weight",
).coalesce(1).write.parquet("table")
df = spark.read.parquet("table")

fine = spark.range(0, 6000, 1, 1).selectExpr("randn(1) AS fine", "fine + randn(2) > 0 AS churned")
for name, counts in {
    "plain": igspark.count(df, "churned"),
    "buckets": igspark.count(fine, "churned"),
    "options": igspark.count(
        df,
        "age",
        label_bins=[30, 50],
        weight_col="weight",
        segment_by="country",
        numeric="calls",
        binning="quantile",
    ),
}.items():
    counts.write(f"counts/{name}")
    answers[f"counts/{name}"] = records(counts.score().to_pandas())

inputs = ["plan", "age", "calls", "country", "day", "moment", "price", "wide"]
selector = igspark.InfoGainSelector(
    inputCols=inputs, labelCol="churned", outputCol="v", numTopFeatures=5, method="mrmr"
).setKeep(["moment", "wide"])
selector.save("stages/unfitted")
for name, stages in {
    "selector": [selector],
    "vector": [
        VectorAssembler(inputCols=["weight", "calls"], outputCol="features"),
        igspark.InfoGainSelector(labelCol="churned", outputCol="v", numTopFeatures=1),
    ],
    "tree": [igspark.InfoGainTree(inputCols=inputs, labelCol="churned", probabilityCol="v")],
}.items():
    model = Pipeline(stages=stages).fit(df)
    model.save(f"stages/{name}")
    out, fitted = model.transform(df), model.stages[-1]
    answers[f"stages/{name}"] = {
        "columns": out.columns,
        "metadata": out.schema["v"].metadata,
        "vectors": [row.v.toArray().tolist() for row in out.head(40)],
        "shown": fitted.rules() if name == "tree" else records(fitted.scores.to_pandas()),
    }

Path("job.toml").write_text(JOB)
for day in (1, 2, 3):
    # The second day is stored as a folder, as a large day would be.
    igspark.warehouse.history.SMALL_ROWS = 0 if day == 2 else 50_000
    assert main(["run", "job.toml", "--run-date", f"2027-01-0{day}"]) == 0

Path("answers.json").write_text(json.dumps(answers, ensure_ascii=False))
for checksum in here.rglob("*.crc"):
    checksum.unlink()
shutil.rmtree("spark-warehouse", ignore_errors=True)
