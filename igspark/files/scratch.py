"""A table that the driver has made, as a DataFrame that the executors can read."""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from igspark.errors import IgsparkError
from igspark.jvm.lifetimes import delete_after, delete_unused, own_folder
from igspark.jvm.storage import locate
from igspark.jvm.versions import from_arrow, has_jvm, spark_schema
from igspark.text import DECLARED_NUMERIC, TYPED_AS_TEXT

SCRATCH_SETTING = "spark.igspark.scratch"
SHIPPED_CELLS = 1 << 25  # that may go to a cluster inside the query itself


def is_local(spark: SparkSession) -> bool:
    return has_jvm(spark) and str(spark.sparkContext.master).partition("[")[0] == "local"


def marked(schema: pa.Schema, numbers: Collection[str] = ()) -> StructType:
    """The schema of a file that people may have typed."""
    fields = spark_schema(schema)
    for own in fields:
        declared = {DECLARED_NUMERIC: True} if own.name in numbers else {}
        own.metadata = {TYPED_AS_TEXT: True, **declared}
    return fields


@contextmanager
def scratch_file(spark: SparkSession) -> Iterator[Path]:
    """In a folder of its own, which is deleted on leaving."""
    delete_unused()
    with tempfile.TemporaryDirectory(prefix="igspark-", dir=own_folder(spark)) as folder:
        yield Path(folder, "table.parquet")


def handed_over(spark: SparkSession, parquet: Path, schema: StructType) -> DataFrame:
    name = f"igspark-{uuid4().hex}.parquet"
    if is_local(spark):
        copy = locate(spark, f"file:{shutil.move(parquet, parquet.parent.with_name(name))}")
    elif shared := spark.conf.get(SCRATCH_SETTING, None):
        copy = locate(spark, shared) / name
        copy.adopt(parquet)
    else:
        metadata = pq.read_metadata(parquet)
        if metadata.num_rows * metadata.num_columns > SHIPPED_CELLS:
            raise IgsparkError(
                "A table this large reaches a cluster through shared storage. Set "
                f"{SCRATCH_SETTING} to a folder there, or put it there as CSV or Parquet."
            )
        return from_arrow(spark, pq.read_table(parquet), schema)
    df = spark.read.schema(schema).parquet(copy.spark_path)
    delete_after(df, copy)
    return df
