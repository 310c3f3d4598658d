"""CSV and JSON Lines, from the path to the scores."""

import os
from functools import partial

import igspark
from benchmarks import peers
from benchmarks.harness import compare, in_own_process, peaks, session, timed
from benchmarks.scoring import score
from benchmarks.tables import path_of

ROUTES = {"on the driver": str(1 << 40), "on the executors": "0"}
CLUSTERS = [("200,000 rows of CSV", 2), ("2M rows of CSV", 2), ("2M rows of CSV", 1)]


def texts() -> None:
    for name, kind in (("csv", "csv"), ("200,000 rows of JSON", "json")):
        path = path_of(name)
        recipe = {"Spark": partial(_inferred, path, kind)}
        for route, most in ROUTES.items():
            session().conf.set("spark.igspark.driverBytes", most)
            compare(f"{name}, {route}", partial(_read_and_score, path), recipe)
    session().conf.unset("spark.igspark.driverBytes")


def text_scaling() -> None:
    for name, executors in CLUSTERS:
        in_own_process(_measure, name, path_of(name), executors)


def _read_and_score(path: str) -> peers.Gains:
    return score(igspark.read(session(), path))


def _inferred(path: str, kind: str) -> peers.Gains:
    df = session().read.load(path, kind, header=True, inferSchema=True).cache()
    gains = peers.spark_groups(df)
    df.unpersist(blocking=True)
    return gains


def _measure(name: str, path: str, executors: int) -> None:
    # Left free, one executor's JVM and its Python worker would use a core each.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:executors])
    spark = session(master := f"local-cluster[{executors},1,2048]")
    score(igspark.read(spark, path_of(CLUSTERS[0][0])))  # the executors start, and warm up
    seconds, _ = timed(lambda: score(igspark.read(spark, path)))
    row = "| {} on {} | {:.3g} s | task {} MB, driver {} MB |"
    print(row.format(name, master, seconds, *peaks()))
