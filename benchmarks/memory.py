"""Peak Python memory on the inputs that strain it most, at one and ten times the size."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame

import igspark
from benchmarks.harness import compare, in_own_process, peaks, session, timed
from benchmarks.tables import written

LIMIT = 1024  # megabytes, for a task and for the driver
SEGMENTS, SLOTS = 10_000, 1 << 22


def long_texts(times: int) -> Iterator[pa.Table]:
    for start in range(0, 40_000 * times, 40_000):
        rows = np.arange(start, start + 40_000)
        yield pa.table({"x": [f"{'lorem ipsum ' * 850}{n}" for n in rows], "y": rows % 2})


def segments_of_doubles(times: int) -> Iterator[pa.Table]:
    for rng in map(np.random.default_rng, range(4 * times)):
        x, s = rng.normal(size=3_000_000), rng.integers(0, SEGMENTS, 3_000_000)
        yield pa.table({"x": x, "s": s, "y": x + rng.normal(size=len(x)) > 0})


def a_million_tables(times: int) -> Iterator[pa.Table]:
    for rng in map(np.random.default_rng, range(times)):
        rows = 400_000
        columns = {f"x{n}": rng.integers(0, 6, rows) for n in range(100)}
        columns |= {f"x{n}": pa.array(list("abcdef")).take(columns[f"x{n}"]) for n in range(50)}
        yield pa.table(columns | {"s": rng.integers(0, SEGMENTS, rows), "y": columns["x99"] > 1})


def sparse_vectors(times: int, slots: int = SLOTS, rows: int = 200_000) -> Iterator[pa.Table]:
    """Each has 100 of up to a million terms, some far commoner than others."""
    step = min(slots, 10**6) // 100
    for rng in map(np.random.default_rng, range(times)):
        terms = (step ** rng.random((rows, 100))).astype(int) + step * np.arange(100) - 1
        lists = partial(pa.ListArray.from_arrays, np.arange(rows + 1, dtype=np.int32) * 100)
        fields = {
            "type": np.zeros(rows, np.int8),
            "size": np.full(rows, slots, np.int32),
            "indices": lists((terms.ravel() * (slots // (100 * step))).astype(np.int32)),
            "values": lists(rng.integers(1, 3, terms.size).astype(float)),
        }
        vectors = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        yield pa.table({"features": vectors, "y": terms[:, 0] % 2})


def _vectors_at(path: str) -> DataFrame:
    schema = session().range(0).toDF("y").schema.add("features", VectorUDT())
    return session().read.schema(schema).parquet(path)


def _select(df: DataFrame) -> object:
    return igspark.InfoGainSelector(labelCol="y", numTopFeatures=5).fit(df)


CASES = (long_texts, segments_of_doubles, a_million_tables, sparse_vectors)


def memory() -> None:
    for case in CASES:
        for times in (1, 10):
            in_own_process(
                _measure, case.__name__, written(f"{case.__name__}{times}", case(times)), times
            )


def _measure(case: str, path: str, times: int) -> None:
    if case == "sparse_vectors":
        seconds, _ = timed(partial(_select, _vectors_at(path)), at_most=1)
    else:
        df = session().read.parquet(path)
        options = {"segment_by": "s"} if "s" in df.columns else {}
        seconds, _ = timed(lambda: igspark.score(df, "y", **options).to_pandas(), at_most=1)
    task, driver = peaks()
    verdict = "" if max(task, driver) < LIMIT else " **over the limit**"
    name = f"{case.replace('_', ' ')} × {times}"
    print(f"| {name} | {seconds:.3g} s | task {task} MB, driver {driver} MB{verdict} |")


def cost_follows_the_counts() -> None:
    """Neither empty slots, nor weights beside many segments, nor many classes may cost much."""
    few, many = (
        _vectors_at(written(f"slots{slots}", sparse_vectors(1, slots, 200)))
        for slots in (1000, 10**6)
    )
    compare(
        "20,000 entries in a million slots",
        partial(_select, many),
        {"in 1,000": lambda: _select(few) and None},
    )

    df = session().read.parquet(written("a_million_tables1", a_million_tables(1)))
    score = partial(igspark.score, df, "y", features=["x0", "x98"], segment_by="s")
    compare(
        "10,000 segments, weighted",
        partial(score, weight_col="x97"),
        {"unweighted": lambda: score() and None},
    )

    rows = (
        session().range(100_000).selectExpr("id % 47 AS a", "id % 46 AS b", "id % 2162 % 1000 AS y")
    )
    model = igspark.InfoGainTree(labelCol="y", categorical=["a", "b"], prune=False).fit(rows)
    compare(
        "10 rows through a tree of 2,200 nodes and 1,000 classes",
        lambda: model.transform(rows.limit(10)).collect(),
        {},
    )
