"""Small tables between Arrow on the driver and Spark, on every supported PySpark."""

from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

# Field metadata on text that was read from a file which people may have typed.
TYPED_AS_TEXT = "igspark.typedAsText"
# A spreadsheet runs text that begins with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def collect_batches(df: Any) -> list[pa.RecordBatch]:
    # PySpark 3.5 has no public toArrow.
    return list(
        df.toArrow().to_batches() if hasattr(DataFrame, "toArrow") else df._collect_as_arrow()
    )


def from_arrow(spark: SparkSession, table: pa.Table, schema: StructType | None = None) -> DataFrame:
    schema = schema or from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
    if hasattr(DataFrame, "toArrow"):
        return spark.createDataFrame(table, schema)
    return spark.createDataFrame(
        zip(*(column.to_pylist() for column in table), strict=True), schema
    )
