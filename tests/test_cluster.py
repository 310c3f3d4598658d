"""The jobs under spark-submit, on a standalone cluster whose Python has no igspark."""

import json
import os
import signal
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import igspark
from tests.support import (
    LOANS,
    ROOT,
    customers,
    free_port,
    in_new_process,
    running,
    stored,
    submit_from,
    wait_for,
    write_day,
)

pytestmark = pytest.mark.slow

# Imported by each Python worker when the tests put it on their path.
NO_PARQUET = """
import pyarrow
def refuse(*_): raise PermissionError("no credentials")
pyarrow.OSFile = refuse
"""
FIRST_TASK_HANGS = """
import os, time, pyarrow
open_file = pyarrow.OSFile
def hang_once(*arguments):
    try:
        os.symlink(str(os.getpgid(os.getppid())), os.environ["HANG_MARK"] + ".taken")
    except FileExistsError:
        return open_file(*arguments)
    daemon = open(f"/proc/{os.getppid()}/stat").read().split()
    os.symlink(daemon[3], os.environ["HANG_MARK"])  # the executor's process
    time.sleep(20)
    os._exit(1)
pyarrow.OSFile = hang_once
"""


class Cluster:
    def __init__(self, home, environment, master):
        self.home, self.environment, self.master = home, environment, master

    def command(self, job, *arguments, worker_setup=None, **settings):
        settings |= {
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.igspark.driverRows": "0",
        }
        if worker_setup:
            (self.home / "setup").mkdir(exist_ok=True)
            (self.home / "setup" / "sitecustomize.py").write_text(worker_setup)
            settings["spark.executorEnv.PYTHONPATH"] = self.home / "setup"
        flags = [part for key, value in settings.items() for part in ("--conf", f"{key}={value}")]
        dist = self.home / "dist"
        ships = ["--py-files", dist / "igspark.zip"] if job != "driver_only.py" else []
        return [
            self.home / "spark/bin/spark-submit",
            "--master",
            self.master,
            *flags,
            *ships,
            dist / job,
            *arguments,
        ]

    def submit(self, *arguments, cwd=None, **settings):
        return in_new_process(
            program=self.command(*arguments, **settings), env=self.environment, cwd=cwd or self.home
        )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")
    environment = submit_from(home)
    on_path = f"import sys; sys.path.insert(0, '{home}/dist/igspark.zip')\n"
    (home / "dist/driver_only.py").write_text(on_path + (ROOT / "jobs/score.py").read_text())
    port = free_port()

    def daemon(role, log, *arguments):
        command = [
            home / "spark/bin/spark-class",
            f"org.apache.spark.deploy.{role.lower()}.{role}",
            "--host",
            "127.0.0.1",
            "--webui-port",
            "0",
            *arguments,
        ]
        own = {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
        return running(command, home / log, cwd=home, env=os.environ | environment | own)

    with ExitStack() as daemons:
        daemons.enter_context(daemon("Master", "master.log", "--port", port))
        wait_for(lambda: "ALIVE" in (home / "master.log").read_text())
        for number in (1, 2):
            daemons.enter_context(
                daemon(
                    "Worker",
                    f"{number}.log",
                    "-c",
                    1,
                    "-m",
                    "1g",
                    "-d",
                    home / f"work{number}",
                    f"spark://127.0.0.1:{port}",
                )
            )
        wait_for(lambda: (home / "master.log").read_text().count("Registering worker") == 2)
        yield Cluster(home, environment, f"spark://127.0.0.1:{port}")


@pytest.fixture(scope="module")
def table(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "t.parquet"
    fine = pa.array(np.random.default_rng(0).normal(size=200_000))
    df = stored(spark, path, customers(200_000) | {"fine": fine}, row_group_size=50_000)
    scores = igspark.score(df, "churned").to_pandas()
    return path, dict(zip(scores["feature"], scores["info_gain"], strict=True))


def gains(text):
    return {row["feature"]: row["info_gain"] for row in json.loads(text)}


@pytest.mark.parametrize(
    ("setup", "feed"),
    [(None, "Parquet feed"), (NO_PARQUET, "DataFrame feed: pyarrow could not read")],
)
def test_score_with_igspark_on_the_driver_alone(cluster, table, setup, feed):
    arguments = table[0], "--label", "churned", "--format", "json", "--verbose"
    run = cluster.submit("driver_only.py", *arguments, worker_setup=setup)
    assert run.status == 0 and feed in run.err
    assert gains(run.out) == pytest.approx(table[1], abs=1e-12)


def test_a_join(cluster, table):
    rows = f"parquet.`{table[0]}`"
    plans = f"(SELECT DISTINCT plan FROM {rows})"
    query = f"SELECT /*+ MERGE(b) */ a.* FROM {rows} a JOIN {plans} b USING (plan)"
    arguments = "--sql", query, "--label", "churned", "--format", "json", "--verbose"
    run = cluster.submit("driver_only.py", *arguments)
    assert run.status == 0 and "Parquet feed: Spark picks the rows" in run.err
    assert gains(run.out) == pytest.approx(table[1], abs=1e-12)


def test_an_executor_killed_in_mid_count(cluster, table, tmp_path):
    mark = tmp_path / "executor"
    arguments = table[0], "--label", "churned", "--output", tmp_path / "o.json", "--verbose"
    command = cluster.command(
        "score.py",
        *arguments,
        worker_setup=FIRST_TASK_HANGS,
        **{"spark.executorEnv.HANG_MARK": mark},
    )
    with running(
        command, tmp_path / "log", cwd=tmp_path, env=os.environ | cluster.environment
    ) as job:
        wait_for(mark.is_symlink)
        executor = int(os.readlink(mark))
        assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
        os.kill(executor, signal.SIGKILL)
        assert job.wait(180) == 0
    assert "Lost executor" in (tmp_path / "log").read_text()
    assert gains((tmp_path / "o.json").read_text()) == pytest.approx(table[1], abs=1e-12)


def test_select_and_tree(cluster):
    assert (
        "has_job"
        in cluster.submit(
            "select_features.py", LOANS, "--label", "approved", "-k", "2", "--method", "jmi"
        ).out
    )
    assert (
        "has_job = yes: yes"
        in cluster.submit(
            "tree.py",
            LOANS,
            "--label",
            "approved",
            **{"spark.igspark.scratch": cluster.home / "scratch"},
        ).out
    )
    assert not list((cluster.home / "scratch").iterdir())


def test_two_dates_at_once(cluster, tmp_path):
    for day in (1, 2, 3):
        write_day(tmp_path / "warehouse/customers", day)
    commands = [
        cluster.command(
            "run.py",
            ROOT / "conf/daily.toml",
            "--run-date",
            f"2027-01-0{day}",
            **{"spark.cores.max": 1},
        )
        for day in (2, 3)
    ]
    with ExitStack() as stack:
        jobs = [
            stack.enter_context(
                running(
                    own, tmp_path / f"{n}.log", cwd=tmp_path, env=os.environ | cluster.environment
                )
            )
            for n, own in enumerate(commands)
        ]
        assert [job.wait(240) for job in jobs] == [0, 0], (tmp_path / "0.log").read_text()
    rows = pd.read_parquet(tmp_path / "warehouse/churn_scores").query("feature == 'plan'")
    assert list(rows.groupby("run_date")["rows"].sum()) == [6000, 9000]
    assert (tmp_path / "reports/churn-2027-01-03.html").exists()
