"""Reading a path: each format goes to its reader."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from igspark.errors import IgsparkError, listing
from igspark.files.formats import File, files_at, format_by_name, format_of, is_hidden
from igspark.files.on_driver import convert
from igspark.files.on_executors import Unsuited, is_large, read_on_executors
from igspark.files.options import ReadOptions
from igspark.files.scratch import handed_over, marked, scratch_file
from igspark.guards import refuse_table_formats, table_format_of
from igspark.jvm.failures import SPARK_ERRORS, blaming_files, gist
from igspark.jvm.storage import locate
from igspark.storage import Location

NAMED_SLOTS = 100_000
REMEDIES = {
    "libsvm": "Each line must be a label and index:value pairs, with indices that rise from 1, and "
    "no qid or comment after them. scikit-learn writes that with zero_based=False.",
    **dict.fromkeys(
        ("delta", "iceberg"),
        "Start Spark with the format's library and settings, as docs/deployment.md shows, "
        "or name the table with --table.",
    ),
}


@blaming_files()
def read(spark: SparkSession, path: str | os.PathLike[str], **options: Any) -> DataFrame:
    """Read a file, folder or glob. For the formats and options, see docs/files.md."""
    chosen, root, given = ReadOptions.of(**options), locate(spark, path), os.fspath(path)
    is_literal = root.exists()
    roots = [root] if is_literal else [own for own in root.matches() if not is_hidden(own.name)]
    if not roots and not str(root).startswith("file:") and ":/" not in given:
        raise IgsparkError(
            f"{root} does not exist. Check it, or write file:// before a local path."
        )
    if not roots:
        raise IgsparkError(f"{given} does not exist. Check the path.")
    if is_literal and (kind := table_format_of(root)) in ("delta", "iceberg"):
        return _by_spark(spark, given, roots, str(kind), chosen)
    refuse_table_formats(roots[:1])
    files = (file for own in roots for file in files_at(own))
    if (first := next(files, None)) is None:
        raise IgsparkError(f"{given} holds no data files. Check the path.")
    kind = chosen.input_format or format_of(first)
    if kind in ("parquet", "orc", "libsvm"):
        return _by_spark(spark, given, roots, kind, chosen)

    every = [first, *files]
    kinds = {format_by_name(own).replace("text", "csv") for own in every if not chosen.input_format}
    if len(kinds) > 1:
        raise IgsparkError(
            f"{given} mixes {listing(sorted(kinds))} files. "
            "Name one kind with a pattern, such as *.csv."
        )
    return _of_text(spark, every, kind, chosen)


def _by_spark(
    spark: SparkSession, given: str, roots: Sequence[Location], kind: str, options: ReadOptions
) -> DataFrame:
    if options.null_values:
        raise IgsparkError(
            f"null_values is for files of text cells, and {given} is {kind}. To set a value such "
            "as -999 apart, give special_values; to make it null, use nullif in a query."
        )
    try:
        if kind in ("delta", "iceberg"):
            df = spark.read.load(str(roots[0]), kind)
        else:
            reader = spark.read.options(**{"mergeSchema": True} if options.merge_schema else {})
            df = reader.load([own.spark_path for own in roots], kind)
        schema = df.schema  # Spark Connect reads only when asked
    except SPARK_ERRORS as error:
        # Spark's message about libsvm would quote the line.
        why = f" ({gist(error).rstrip('.')[:200]})" * (kind != "libsvm")
        remedy = REMEDIES.get(kind, "Check that it is whole.")
        raise IgsparkError(f"{given} could not be read as {kind}{why}. {remedy}") from None
    if kind != "libsvm" or (size := schema["features"].metadata["numFeatures"]) > NAMED_SLOTS:
        return df
    slots = [{"idx": slot, "name": f"c{slot + 1}"} for slot in range(size)]  # as the file counts
    return df.withMetadata(
        "features", {"ml_attr": {"attrs": {"numeric": slots}, "num_attrs": size}}
    )


def _of_text(spark: SparkSession, files: list[File], kind: str, options: ReadOptions) -> DataFrame:
    try:
        "".encode(options.encoding)
    except LookupError:
        raise IgsparkError(
            f"There is no encoding {options.encoding!r}. Try utf-8, cp1252 or gbk."
        ) from None
    if kind in ("csv", "json") and is_large(spark, files):
        with suppress(Unsuited):
            return read_on_executors(spark, files, kind, options)
    with scratch_file(spark) as parquet:
        numbers = convert(files, kind, options, parquet)
        return handed_over(spark, parquet, marked(pq.read_schema(parquet), set(numbers)))
