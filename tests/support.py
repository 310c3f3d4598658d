"""Helpers for the tests, and plain calculations that serve as independent answers."""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest
from pyspark.sql import functions as F
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

ROOT = Path(__file__).parent.parent
LOANS = ROOT / "examples" / "loans.csv"
DATASETS = (
    *("weather-nominal", "weather-numeric", "iris", "vote", "soybean", "credit-g"),
    *("diabetes", "labor", "mushroom", "adult", "titanic", "lung"),
)
WEKAS = ["feature", "info_gain", "gain_ratio", "rows", "missing", "levels"]
needs_spark_4 = pytest.mark.skipif(pyspark.__version__ < "4", reason="needs Spark 4")


class Run(NamedTuple):
    status: int
    out: str
    err: str


def in_new_process(*arguments, cwd=None, env=None, program=(sys.executable, "-m", "igspark")):
    # PySpark sets SPARK_HOME in this process, which would tie a child to this Python's Spark.
    inherited = {key: value for key, value in os.environ.items() if key != "SPARK_HOME"}
    done = subprocess.run(
        [*map(str, (*program, *arguments))],
        cwd=cwd,
        env=inherited | (env or {}),
        capture_output=True,
        text=True,
        timeout=600,
    )
    return Run(done.returncode, done.stdout, done.stderr)


@contextmanager
def setting(spark, key, value):
    before = spark.conf.get(key, None)
    spark.conf.set(key, value)
    try:
        yield
    finally:
        spark.conf.unset(key) if before is None else spark.conf.set(key, before)


def stored(spark, path, columns, **options):
    """Columns written by pyarrow, and read by Spark."""
    pq.write_table(pa.table(columns), path, **options)
    return spark.read.parquet(str(path))


def through_jvm(df):
    """The same rows in a plan that hides their files, so that they take the DataFrame feed."""
    return df.observe(uuid4().hex, F.count("*"))


def by_feature(scores):
    return scores.to_pandas().set_index("feature")


def jobs_of(spark, action):
    group = uuid4().hex
    spark.sparkContext.setJobGroup(group, "")
    action()
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    return len(spark.sparkContext.statusTracker().getJobIdsForGroup(group))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def jdbc_drivers():
    """Debian's, for the slow tests."""
    return os.pathsep.join(
        f"/usr/share/java/{n}.jar" for n in ("postgresql", "mariadb-java-client")
    )


def gain_of(values, labels):
    codes = (pd.factorize(pd.Series(own), use_na_sentinel=False)[0] for own in (values, labels))
    return mutual_info_score(*codes) / np.log(2)


def mdl_gain(values, labels):
    """Fayyad–Irani on sorted rows, with no histogram, for two classes."""
    order = np.argsort(values, kind="stable")
    values, labels = np.asarray(values)[order], np.asarray(labels)[order].astype(int)

    def bits(ones, rows):
        return entropy([ones, rows - ones], base=2, axis=0)

    def cuts(low, high):
        places = np.flatnonzero(values[low + 1 : high] != values[low : high - 1]) + 1
        if not len(places):
            return []
        rows, ones = high - low, np.cumsum(labels[low:high])
        left, right = (
            bits(ones[places - 1], places),
            bits(ones[-1] - ones[places - 1], rows - places),
        )
        whole = bits(ones[-1], rows)
        gains = whole - (places * left + (rows - places) * right) / rows
        best = gains.argmax()
        k, k1, k2 = (1 + (h > 0) for h in (whole, left[best], right[best]))
        delta = np.log2(3**k - 2) - (k * whole - k1 * left[best] - k2 * right[best])
        if gains[best] <= max(0, (np.log2(len(places)) + delta) / rows):
            return []
        at = low + places[best]
        return [*cuts(low, at), at, *cuts(at, high)]

    return gain_of(np.searchsorted(cuts(0, len(values)), np.arange(len(values)), "right"), labels)


def customers(rows, seed=0):
    """A table with one strong, one weak and one useless column of each kind."""
    rng = np.random.default_rng(seed)
    plan, age = rng.choice(["basic", "plus", "pro"], rows), rng.normal(40, 12, rows).round(1)
    calls = rng.integers(0, 6, rows)
    odds = 1.5 * (plan == "basic") + (age - 40) / 15 + 0.15 * calls - 1.5
    return {
        "plan": plan,
        "age": pa.array(age, mask=rng.random(rows) < 0.05),
        "calls": calls,
        "country": rng.choice(["de", "fr", "jp"], rows),
        "noise": rng.integers(0, 900, rows) / 8,
        "churned": rng.random(rows) < 1 / (1 + np.exp(-odds)),
    }


def assert_same_scores(actual, expected, keys=("feature",), within=1e-9):
    actual, expected = (
        (own if isinstance(own, pd.DataFrame) else own.to_pandas())
        .sort_values(list(keys))
        .reset_index(drop=True)
        for own in (actual, expected)
    )
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=0, atol=within)


def write_day(folder, day, rows=3000, seed=None, **changes):
    """One day of customers, as a partition of `folder`. A change of None drops that column."""
    columns = customers(rows, day if seed is None else seed) | changes
    partition = Path(folder, f"dt=2027-01-{day:02}")
    partition.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        pa.table({name: own for name, own in columns.items() if own is not None}),
        partition / "part-0.parquet",
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (met := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return met


@contextmanager
def running(command, log, **options):
    """A server or job in a process group of its own, which is killed on leaving."""
    with open(log, "w") as output:
        process = subprocess.Popen(
            [*map(str, command)],
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def submit_from(home):
    """Puts `dist`, Spark and a Python with no igspark in a folder. Returns their environment."""
    for name in ("igspark", "jobs"):
        (home / name).symlink_to(ROOT / name)
    subprocess.run(
        ["make", "-f", ROOT / "Makefile", "dist", f"PYTHON={sys.executable}"], cwd=home, check=True
    )
    (home / "igspark").unlink()

    # This Python's libraries, less the hook that installs igspark.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "python"], check=True)
    (site,) = (home / "python").glob("lib/*/site-packages")
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if "igspark" not in library.name:
            (site / library.name).symlink_to(library)
    python = home / "python/bin/python"
    assert in_new_process("-c", "import igspark", program=[python], cwd=home).status == 1

    (home / "spark").mkdir()
    for name in ("bin", "jars", "python"):
        (home / "spark" / name).symlink_to(Path(pyspark.__file__).parent / name)
    return {
        "SPARK_HOME": str(home / "spark"),
        "PYSPARK_PYTHON": str(python),
        "PYSPARK_DRIVER_PYTHON": str(python),
    }
