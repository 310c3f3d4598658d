"""A pandas DataFrame as one of Spark's."""

import os
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from igspark.errors import IgsparkError, listing
from igspark.files.scratch import handed_over, scratch_file
from igspark.jvm.versions import spark_schema

GROUP_ROWS = 1 << 20


def from_pandas(frame: pd.DataFrame) -> DataFrame:
    """Its index is left out. With no session yet, one is started."""
    names = pd.Index([".".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame])
    if (repeated := names[names.str.lower().duplicated()] if len(names) else names).size:
        raise IgsparkError(f"Several columns are named {listing([*repeated])}. Rename them.")
    if frame.empty:
        raise IgsparkError("The DataFrame has no rows or no columns. Check any filter.")
    table = pa.table([_column(own) for _, own in frame.items()], list(names))
    if (spark := SparkSession.getActiveSession()) is None:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        spark = SparkSession.builder.getOrCreate()
    with scratch_file(spark) as file:
        pq.write_table(table, file, GROUP_ROWS, write_statistics=False)
        return handed_over(spark, file, spark_schema(table.schema))


def _column(values: pd.Series) -> pa.Array:
    """In a type that Spark has. Categories, and cells of mixed types, count by their text."""
    types = pa.types
    try:
        column = pa.array(values, from_pandas=True)
        kind = column.type
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        kind = pa.null()
    if types.is_timestamp(kind):
        return column.cast(pa.timestamp("us", kind.tz), safe=False)
    if types.is_duration(kind):
        return pa.array(values.dt.total_seconds(), from_pandas=True)
    if types.is_integer(kind) and kind != pa.uint64():
        return column.cast(pa.int64())
    if kind == pa.uint64():
        return column.cast(pa.decimal128(20, 0))
    if types.is_floating(kind):
        return column if kind.bit_width > 16 else pa.array(values.astype("f4"), from_pandas=True)
    if (
        types.is_boolean(kind)
        or types.is_binary(kind)
        or types.is_date32(kind)
        or types.is_decimal128(kind)
    ):
        return column
    if types.is_string(kind) or types.is_large_string(kind):
        return column.cast(pa.string())
    texts = [str(own).encode(errors="backslashreplace") for own in values]
    return pa.array(texts, pa.string(), values.isna().to_numpy())
