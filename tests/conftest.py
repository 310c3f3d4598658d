import json
import os
import sys
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from igspark.cli import main
from tests.jobs import PLAIN
from tests.support import Run, jdbc_drivers, setting

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable
NO_IGSPARK = """
import sys
class Refuser:
    def find_spec(self, name, *_):
        assert not name.startswith("igspark"), "a worker looked for an installed igspark"
sys.meta_path.insert(0, Refuser())
"""


@pytest.fixture(scope="session")
def more_settings():
    return {}


@pytest.fixture(scope="session")
def spark(tmp_path_factory, more_settings):
    """The one session that all tests share. Its driver has Spark's default 1 GB."""
    home = tmp_path_factory.mktemp("spark")
    (home / "sitecustomize.py").write_text(NO_IGSPARK)
    settings = {
        "spark.master": "local[2]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.executorEnv.PYTHONPATH": str(home),  # so that no worker can import igspark
        "spark.driver.extraJavaOptions": f"-Dderby.stream.error.file={home}/derby.log",
        "spark.driver.extraClassPath": jdbc_drivers(),
    }
    session = SparkSession.builder.config(map=settings | more_settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def in_tasks(spark):
    """Count in Spark's tasks however small the table is."""
    with setting(spark, "spark.igspark.driverRows", "0"):
        yield


@pytest.fixture(scope="session")
def reference():
    """Loads a reference dataset's path and expected values by name."""
    folder = os.environ.get("IGSPARK_REFERENCE_DATA")
    if not folder:
        pytest.skip("IGSPARK_REFERENCE_DATA is not set")

    def load(name, answers=None):
        expected = json.loads(Path(folder, f"{answers or name}.json").read_text())
        return str(Path(folder, f"{name}.csv")), expected

    return load


@pytest.fixture
def cli(spark, capsys):
    """Runs the command in this process, on the shared session."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a job for a day of January 2027, in a new folder."""
    monkeypatch.chdir(tmp_path)

    def run_day(day, conf=PLAIN):
        Path("job.toml").write_text(conf)
        return cli("run", "job.toml", "--run-date", f"2027-01-{day:02}")

    return run_day
