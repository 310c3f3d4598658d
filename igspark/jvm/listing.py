"""The files that Spark would read for a DataFrame."""

import re

from pyspark.sql import DataFrame

from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.scala import items, kind_of, texts
from igspark.jvm.versions import has_jvm

FILE_STATUS = re.compile(
    r"\{path=(.*?); isDirectory=false; length=(\d+);[^{}]*? modification_time=(\d+);[^{}]*\}", re.S
)


def shows_files(df: DataFrame) -> bool:
    """Whether `_metadata`, with each row's file, can be selected."""
    if not has_jvm(df.sparkSession) or "_metadata" in df.columns:
        return False
    hidden = texts(df._jdf.queryExecution().analyzed().metadataOutput())
    return any(text.startswith("_metadata#") for text in hidden)


def scanned_files(df: DataFrame) -> set[tuple[str, ...]]:
    """Each file's path, size and time, after pruning. Empty if the plan does not show them."""
    found: set[tuple[str, ...]] = set()
    if not has_jvm(df.sparkSession):
        return found
    try:
        for leaf in items(df._jdf.queryExecution().sparkPlan().collectLeaves()):
            if kind_of(leaf) == "FileSourceScanExec":
                index = leaf.relation().location()
                listed = index.listFiles(leaf.partitionFilters(), leaf.dataFilters())
                found.update(FILE_STATUS.findall(listed.mkString()))
    except SPARK_ERRORS:
        return set()
    return found
