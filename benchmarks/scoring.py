"""`igspark.score` on Parquet of many shapes, and on other DataFrames."""

from functools import partial

from pyspark.sql import DataFrame

import igspark
from benchmarks import peers
from benchmarks.harness import compare, gains, same_gains, session
from benchmarks.tables import SHAPES, path_of


def score(df: DataFrame, **options: object) -> peers.Gains:
    return gains(igspark.score(df, "y", **options))


def parquet(name: str) -> None:
    shape, path = SHAPES[name], path_of(name)
    df = session().read.parquet(path)
    # Where opening the files costs more than counting them, every peer reads them just once.
    at_once = shape.files > 1000 or shape.columns > 1000
    recipe = partial(peers.spark_groups, df, 1 if shape.classes > 2 else 3, ids=shape.ids)
    contenders = {
        "Spark": partial(peers.spark_explode, df) if at_once else recipe,
        "Polars": partial(peers.polars, path, at_once=at_once),
        "DuckDB": partial(peers.duckdb, path, at_once),
    }
    if shape.columns > 2000:  # the other two take over five minutes
        contenders = {"Polars": contenders["Polars"]}
    compare(name, partial(score, df), contenders)


def recipes() -> None:
    """Shows which Spark recipe is the one to beat."""
    df = session().read.parquet(path_of("mixed"))
    contenders = {
        "loop": partial(peers.spark_loop, df),
        "posexplode": partial(peers.spark_explode, df),
    }
    contenders |= {
        f"{width} columns a query": partial(peers.spark_groups, df, width) for width in (1, 2, 3, 4)
    }
    compare("Spark recipes on mixed", partial(score, df), contenders)


def doubles() -> None:
    path = path_of("doubles")
    df = session().read.parquet(path)
    contenders = {
        "QuantileDiscretizer": partial(peers.spark_quantiles, df),
        "Polars": partial(peers.polars, path, quantiles=True),
    }
    compare(
        "doubles",
        partial(score, df, binning="quantile"),
        contenders,
        partial(same_gains, within=2e-3),
    )
    compare("doubles, MDL", partial(score, df), {})


def entity() -> None:
    df = session().read.parquet(path_of("three IDs")).drop("x1", "x2")
    plain = {"without it": lambda: score(df.drop("x0")) and None}
    compare("mixed, with an ID as entity_col", partial(score, df, entity_col="x0"), plain)


def tiny() -> None:
    df = session().read.parquet(path_of("15 rows"))
    for name, own in {
        "15 rows of Parquet": df,
        "15 rows in memory": session().createDataFrame(df.toArrow()),
    }.items():
        compare(
            name,
            partial(score, own),
            {"one groupBy": lambda own=own: own.groupBy("x0", "y").count().collect() and None},
        )
