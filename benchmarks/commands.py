"""The command line from cold, and spark-submit."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import compare, session
from benchmarks.tables import path_of

ROOT = Path(__file__).parent.parent
BARE = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate()
spark.read.parquet({!r}).groupBy("x0", "y").count().collect()
"""
CSV_RECIPE = """
import json
from benchmarks import harness, peers
df = harness.session().read.csv({!r}, header=True, inferSchema=True).cache()
print(json.dumps(peers.spark_groups(df)))
"""


def _output(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), cwd=ROOT, check=True, capture_output=True, text=True
    ).stdout


def _score(
    path: str, program: tuple[object, ...] = (sys.executable, "-m", "igspark", "score")
) -> peers.Gains:
    rows = json.loads(_output(*program, path, "--label", "y", "--format", "json"))
    return {row["feature"]: row["info_gain"] for row in rows}


def cold() -> None:
    session()  # sets the environment that the commands inherit
    path, csv = path_of("15 rows"), path_of("csv")
    bare = {"bare PySpark": lambda: _output(sys.executable, "-c", BARE.format(path)) or None}
    compare("15 rows, command from cold", partial(_score, path), bare)
    compare("mixed, command from cold", partial(_score, path_of("mixed")), {})
    submit = (
        Path(sys.executable).with_name("spark-submit"),
        "--conf",
        "spark.ui.enabled=false",
        "jobs/score.py",
    )
    compare("mixed, spark-submit", partial(_score, path_of("mixed"), submit), {})
    recipe = {"Spark": lambda: json.loads(_output(sys.executable, "-c", CSV_RECIPE.format(csv)))}
    compare("1M × 100 CSV, command from cold", partial(_score, csv), recipe)
