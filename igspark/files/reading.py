"""Finding the files at a path, and handing each format to its reader."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from igspark.errors import IgsparkError, listing
from igspark.files.convert import convert
from igspark.files.options import ReadOptions
from igspark.guards import refuse_table_formats, table_format_of
from igspark.jvm.failures import SPARK_ERRORS, gist
from igspark.jvm.storage import locate
from igspark.jvm.versions import from_arrow, has_jvm, spark_schema
from igspark.storage import Location
from igspark.text import TYPED_AS_TEXT

COMPRESSED = (".gz", ".bz2", ".zst")
FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".psv", ".dat"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "excel"),
    ".orc": "orc",
}
SCRATCH_SETTING = "spark.igspark.scratch"
SHIPPED_BYTES = 1 << 28  # of parsed data that may go to a cluster inside the query itself


def read(spark: SparkSession, path: str | os.PathLike[str], **options: Any) -> DataFrame:
    """Read a file, folder or glob. For the formats and options, see docs/files.md."""
    chosen, root = ReadOptions.of(**options), locate(spark, path)
    is_literal = root.exists()
    roots = [root] if is_literal else root.matches()
    if not roots:
        raise IgsparkError(f"{os.fspath(path)} does not exist. Check the path.")
    if is_literal and (table_format := table_format_of(root)) in ("delta", "iceberg"):
        return _read_table(spark, root, table_format)
    refuse_table_formats(roots[:1])
    first = next((file for own in roots for file, _ in _files(own)), None)
    if first is None:
        raise IgsparkError(f"{os.fspath(path)} holds no data files. Check the path.")
    kind = chosen.input_format or _format_of(first)
    if kind in ("parquet", "orc"):
        try:
            return (
                spark.read.format(kind)
                .options(**{"mergeSchema": True} if chosen.merge_schema else {})
                .load([own.spark_path for own in roots])
            )
        except SPARK_ERRORS as error:
            raise IgsparkError(
                f"{os.fspath(path)} could not be read as {kind}: {gist(error)}"
            ) from None

    files = [found for own in roots for found in _files(own)]
    kinds = sorted({_format_of(file) for file, _ in files}) if not chosen.input_format else []
    if len(kinds) > 1:
        raise IgsparkError(
            f"{os.fspath(path)} mixes {listing(kinds)} files. "
            "Name one kind with a pattern, such as *.csv."
        )
    scratch = Path(tempfile.mkdtemp(prefix="igspark-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    try:
        local = [(file.local_copy(scratch), partition) for file, partition in files]
        return _to_spark(spark, convert(local, kind, chosen, scratch))
    except BaseException:
        shutil.rmtree(scratch)
        raise


def _read_table(spark: SparkSession, root: Location, kind: str) -> DataFrame:
    try:
        df = spark.read.load(str(root), kind)
        _ = df.schema  # Spark Connect reads only when asked
        return df
    except SPARK_ERRORS as error:
        raise IgsparkError(
            f"{root} is a table of {kind.title()}, which this Spark can't read "
            f"({gist(error).rstrip('.')[:200]}). Start Spark with {kind.title()}'s library and "
            "settings, as docs/deployment.md shows, or name the table with --table."
        ) from None


def _files(
    root: Location, partition: dict[str, str] | None = None
) -> Iterator[tuple[Location, dict[str, str]]]:
    """The files that Spark would not call hidden, each with its `name=value` folders."""
    if not root.is_folder():
        yield root, {}
    for name, size, is_folder, _ in root.entries():
        key, equals, value = name.partition("=")
        if name.startswith((".", "~$")) or (name.startswith("_") and not equals):
            continue
        if is_folder:
            yield from _files(root / name, (partition or {}) | ({key: value} if equals else {}))
        elif size:
            yield root / name, partition or {}


def _format_of(file: Location) -> str:
    name = PurePosixPath(file.name.lower())
    suffix = name.with_suffix("").suffix if name.suffix in COMPRESSED else name.suffix
    if suffix not in FORMAT_OF_SUFFIX:
        raise IgsparkError(
            f"The name of {file.name} does not show its format. Give input_format (--input-format)."
        )
    return FORMAT_OF_SUFFIX[suffix]


def _to_spark(spark: SparkSession, parquet: Path) -> DataFrame:
    """The converted file as a DataFrame that the executors can read, wherever they are."""
    schema = spark_schema(pq.read_schema(parquet))
    schema = T.StructType(
        [T.StructField(f.name, f.dataType, metadata={TYPED_AS_TEXT: True}) for f in schema]
    )
    master = str(spark.sparkContext.master) if has_jvm(spark) else ""
    if master == "local" or master.startswith("local["):
        return spark.read.schema(schema).parquet(locate(spark, f"file:{parquet}").spark_path)
    if shared := spark.conf.get(SCRATCH_SETTING, None):
        copy = locate(spark, shared) / f"igspark-{uuid4().hex}.parquet"
        copy.adopt(parquet)
        return spark.read.schema(schema).parquet(copy.spark_path)
    metadata = pq.read_metadata(parquet)
    if 8 * metadata.num_rows * metadata.num_columns > SHIPPED_BYTES:
        raise IgsparkError(
            "A text file this large reaches a cluster through shared storage. "
            f"Set {SCRATCH_SETTING} "
            "to a folder there, or convert the file to Parquet."
        )
    return from_arrow(spark, pq.read_table(parquet), schema)
