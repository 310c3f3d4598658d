"""What differs between PySpark 3.5, PySpark 4 and Spark Connect."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import inheritable_thread_target
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import DataType, StructType

IS_SPARK_4 = hasattr(DataFrame, "toArrow")


def has_jvm(spark: SparkSession) -> bool:
    """False under Spark Connect."""
    return "_jsparkSession" in vars(spark)


@contextmanager
def setting(spark: SparkSession, key: str, value: str) -> Iterator[None]:
    before = spark.conf.get(key, None)
    spark.conf.set(key, value)
    try:
        yield
    finally:
        spark.conf.unset(key) if before is None else spark.conf.set(key, before)


def collect_batches(df: Any) -> list[pa.RecordBatch]:
    return list(df.toArrow().to_batches() if IS_SPARK_4 else df._collect_as_arrow())


def in_this_job(spark: SparkSession, work: Callable[..., Any]) -> Callable[..., Any]:
    """`work` for another thread, with this one's job group and tags, by which it is cancelled."""
    if not has_jvm(spark):
        return inheritable_thread_target(spark)(work) if IS_SPARK_4 else work
    context = spark.sparkContext._jsc.sc()
    properties = context.getLocalProperties()

    def inheriting(*arguments: Any) -> Any:
        context.setLocalProperties(properties.clone())
        return work(*arguments)

    return inheriting


def from_arrow(spark: SparkSession, table: pa.Table, schema: StructType | None = None) -> DataFrame:
    schema = schema or spark_schema(table.schema)
    if IS_SPARK_4:
        # Rows that become part of the plan take many times their size in the driver's JVM.
        with setting(spark, "spark.sql.execution.arrow.localRelationThreshold", "4m"):
            # Uncombined, every row after an empty chunk would be dropped.
            return spark.createDataFrame(table.combine_chunks(), schema)
    return spark.createDataFrame(zip(*(own.to_pylist() for own in table), strict=True), schema)


def spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def arrow_type(kind: DataType) -> pa.DataType:
    """Timestamps come without their zone, as they do from a file."""
    own = {"char": pa.string(), "varchar": pa.string(), "timestamp": pa.timestamp("us")}
    return own.get(kind.typeName()) or to_arrow_type(kind)


def time_zone(spark: Any) -> str:
    """The session's zone as pyarrow spells it, or nothing if pyarrow does not know it."""
    zone: str = spark.conf.get("spark.sql.session.timeZone")
    if has_jvm(spark):
        dates = spark._jvm.org.apache.spark.sql.catalyst.util.DateTimeUtils
        zone = dates.getZoneId(zone).normalized().getId()
    try:
        pc.hour(pa.array([0], pa.timestamp("s", zone := {"Z": "UTC"}.get(zone, zone))))
    except pa.ArrowInvalid:
        return ""
    return zone
