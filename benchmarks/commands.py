"""The command line from cold, spark-submit, and the scheduled job."""

import json
import shutil
import subprocess
import sys
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path

import igspark
from benchmarks import peers
from benchmarks.harness import compare, gains, session
from benchmarks.tables import DATA, path_of
from igspark.cli import main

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


def daily_job() -> None:
    path, home = path_of("28 days"), DATA / "job"
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    (home / "job.toml").write_text(
        f'name = "daily"\ninput = {{ path = "{path}", date_column = "dt" }}\nscore.label = "y"\n'
        f'history.path = "{home}/counts"\noutput.path = "{home}/scores"\nalerts.max_drift = 0.1\n'
    )
    df = session().read.parquet(path).drop("dt")

    def run() -> peers.Gains:
        import pyarrow.parquet as pq

        with redirect_stderr(StringIO()):
            main(["run", str(home / "job.toml"), "--run-date", "2027-01-28"])
        rows = pq.read_table(home / "scores", columns=["feature", "info_gain"]).to_pydict()
        return dict(zip(*rows.values(), strict=True))

    run()  # counts the 27 earlier days
    contenders = {
        "igspark's rescan": lambda: gains(
            igspark.score(session().read.parquet(path), "y", exclude="dt")
        ),
        "Spark": partial(peers.spark_groups, df),
    }
    compare("daily run over 28 days", run, contenders)
