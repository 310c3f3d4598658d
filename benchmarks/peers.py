"""What an expert would run instead. Each returns the information gain of every column."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from pyspark.ml.feature import QuantileDiscretizer
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

Gains = dict[str, float]
QUERIES_AT_ONCE = 4  # keeps the cores busy while the driver plans


def gain(counts: pa.Table, name: str) -> float:
    """From rows of (the column, y, count), which may be grouped by other columns too."""

    def bits(*keys: str) -> float:
        n = (
            counts.group_by(keys)
            .aggregate([("count", "sum")])["count_sum"]
            .to_numpy()
            .astype(float)
        )
        return float(-(n / n.sum() * np.log2(n / n.sum())).sum())

    return bits(name) + bits("y") - bits(name, "y")


def spark_groups(
    df: DataFrame, width: int = 3, threads: int = QUERIES_AT_ONCE, ids: int = 0
) -> Gains:
    """One groupBy for every few columns. The first `ids` columns are reduced inside Spark."""
    names = [name for name in df.columns if name != "y"]

    def of_group(group: list[str]) -> Gains:
        counts = df.groupBy(*group, "y").count().toArrow()
        return {name: gain(counts, name) for name in group}

    groups = [names[start : start + width] for start in range(ids, len(names), width)]
    with ThreadPoolExecutor(threads) as pool:
        parts = [pool.submit(_spark_id, df, name) for name in names[:ids]]
        parts += [pool.submit(of_group, group) for group in groups]
    return {name: own for part in parts for name, own in part.result().items()}


def spark_loop(df: DataFrame) -> Gains:
    return spark_groups(df, width=1, threads=1)


def spark_explode(df: DataFrame) -> Gains:
    """One pass, for inputs that are costly to read again."""
    names = [name for name in df.columns if name != "y"]
    is_mixed = len({df.schema[name].dataType for name in names}) > 1
    cells = ", ".join(f"string({name})" if is_mixed else name for name in names)
    counts = df.selectExpr("y", f"posexplode(array({cells}))").groupBy("pos", "col", "y").count()
    counts = counts.toArrow().sort_by("pos")
    starts = np.searchsorted(counts["pos"].to_numpy(), np.arange(len(names) + 1))
    return {name: gain(counts[starts[i] : starts[i + 1]], "col") for i, name in enumerate(names)}


def spark_quantiles(df: DataFrame) -> Gains:
    names = [name for name in df.columns if name != "y"]
    bins = [f"{name}_bin" for name in names]
    binned = (
        QuantileDiscretizer(numBuckets=10, inputCols=names, outputCols=bins).fit(df).transform(df)
    )
    return spark_explode(binned.select(*bins, "y").toDF(*names, "y"))


def _spark_id(df: DataFrame, name: str) -> Gains:
    classes = df.groupBy("y").count().toArrow()
    pivot = [F.count_if(F.col("y") == own) for own in classes["y"].to_pylist()]
    by_value = df.groupBy(name).agg(F.array(*pivot).alias("n"), F.count("*").alias("rows"))
    mass = F.aggregate(
        "n",
        F.lit(0.0),
        lambda total, n: total - n * F.log2(F.greatest(n, F.lit(1)) / F.col("rows")),
    )
    n = classes["count"].to_numpy()
    return {
        name: float(-(n * np.log2(n / n.sum())).sum() - by_value.agg(F.sum(mass)).first()[0])
        / n.sum()
    }


def polars(path: str, quantiles: bool = False, at_once: bool = False) -> Gains:
    """A query for each column; `at_once` reads the files once, into memory."""
    import polars as pl

    rows = (
        pl.read_parquet(f"{path}/*.parquet").lazy()
        if at_once
        else pl.scan_parquet(f"{path}/*.parquet")
    )
    gains = {}
    for name in rows.collect_schema().names()[:-1]:
        key = pl.col(name).qcut(10).to_physical() if quantiles else pl.col(name)
        counts = rows.group_by(key, "y").agg(count=pl.len()).collect(engine="streaming")
        n = pl.col("count")
        bits = [
            counts.group_by(keys).agg(n.sum()).select(n.entropy(2)).item() for keys in (name, "y")
        ]
        gains[name] = sum(bits) - counts.select(n.entropy(2)).item()
    return gains


def duckdb(path: str, at_once: bool = False) -> Gains:
    import duckdb

    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false; SET parquet_metadata_cache = true")
    connection.execute(f"CREATE {'TABLE' if at_once else 'VIEW'} t AS FROM '{path}/*.parquet'")
    query = """
        WITH n AS (SELECT {0} x, y, count(*) n FROM t GROUP BY ALL)
        SELECT log2(sum(n)) + (sum(n * log2(n))
            - (SELECT sum(m * log2(m)) FROM (SELECT sum(n) m FROM n GROUP BY x))
            - (SELECT sum(m * log2(m)) FROM (SELECT sum(n) m FROM n GROUP BY y))) / sum(n) FROM n
    """
    names = connection.table("t").columns[:-1]
    return {name: connection.execute(query.format(name)).fetchone()[0] for name in names}
