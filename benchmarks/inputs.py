"""`igspark.score` on what people pass in: joins, views, ORC, caches and rows that no file holds."""

from collections.abc import Callable
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks import peers
from benchmarks.harness import compare, session
from benchmarks.scoring import score
from benchmarks.tables import labels, path_of


def read(name: str = "mixed") -> DataFrame:
    return session().read.parquet(path_of(name))


def shuffle_join() -> DataFrame:
    return read("keyed").drop("y").join(session().read.parquet(labels()), "key").drop("key")


def small_join() -> DataFrame:
    return read().join(session().range(30).selectExpr("int(id) AS x7", "id % 3 AS region"), "x7")


def union() -> DataFrame:
    halves = (session().read.parquet(f"{path_of('mixed')}/part-[{own}]*") for own in ("01", "23"))
    return next(halves).unionByName(next(halves))


def view() -> DataFrame:
    read().createOrReplaceTempView("mixed")
    session().sql("CREATE OR REPLACE TEMP VIEW some AS SELECT * FROM mixed WHERE x7 > 9")
    return session().table("some")


def with_ifs(name: str) -> DataFrame:
    df = read(name)
    return df.selectExpr(*(f"IF(y >= 0, {own}, NULL) AS {own}" for own in df.columns[:-1]), "y")


PLANS: dict[str, Callable[[], DataFrame]] = {
    "shuffle join": shuffle_join,
    "small join": small_join,
    "union": union,
    "view": view,
    "ORC": lambda: session().read.orc(path_of("orc")),
}
INPUTS = PLANS | {f"{name}, cached": own for name, own in PLANS.items()}
INPUTS |= {
    "computed label": lambda: read().withColumn("y", F.expr("y = 1 AND x1 = 0")),
    "mixed, with ifs": partial(with_ifs, "mixed"),
    "ints, with ifs": partial(with_ifs, "ints"),
    "mixed, checkpointed": lambda: read().localCheckpoint(),
    "ints, checkpointed": lambda: read("ints").localCheckpoint(),
}


def compared(name: str) -> None:
    df = INPUTS[name]()
    recipe = partial(peers.spark_groups, df)
    if name.endswith("cached"):
        df.cache().count()
    elif name == "shuffle join" or name.endswith("checkpointed"):  # too costly to read often
        recipe = partial(_cached_first, df)
    compare(name, partial(score, df), {"Spark": recipe})
    df.unpersist(blocking=True)


def _cached_first(df: DataFrame) -> peers.Gains:
    df.cache().count()
    return peers.spark_groups(df)
