"""The files that Spark would read for a DataFrame."""

import re
from typing import Any

from pyspark.sql import DataFrame

from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.scala import items, kind_of, texts
from igspark.jvm.versions import has_jvm

FILE_STATUS = re.compile(
    r"\{path=(.*?); isDirectory=false; length=(\d+);[^{}]*? modification_time=(\d+);[^{}]*\}", re.S
)


def statuses(files: Any) -> list[tuple[str, int, int]]:
    """The path, size and time in milliseconds of each of a Scala sequence of file statuses."""

    def asked(file: Any) -> tuple[str, int, int]:
        return file.getPath().toString(), file.getLen(), file.getModificationTime()

    # From their text, as calls to the JVM for each file would take longer than counting it.
    found = [(a, int(b), int(c)) for a, b, c in FILE_STATUS.findall(files.mkString())]
    is_sound = len(found) == files.size() and all(size for _, size, _ in found)
    return found if is_sound else [asked(file) for file in items(files)]


def shows_files(df: DataFrame) -> bool:
    """Whether `_metadata`, with each row's file, can be selected."""
    if not has_jvm(df.sparkSession) or "_metadata" in df.columns:
        return False
    hidden = texts(df._jdf.queryExecution().analyzed().metadataOutput())
    return any(text.startswith("_metadata#") for text in hidden)


def scanned_files(df: DataFrame) -> set[tuple[str, int, int]]:
    """Each file's path, size and time, after pruning. Empty if the plan does not show them."""
    found: set[tuple[str, int, int]] = set()
    if not has_jvm(df.sparkSession):
        return found
    try:
        for leaf in items(df._jdf.queryExecution().sparkPlan().collectLeaves()):
            if kind_of(leaf) == "FileSourceScanExec":
                index = leaf.relation().location()
                listed = index.listFiles(leaf.partitionFilters(), leaf.dataFilters())
                found.update(own for folder in items(listed) for own in statuses(folder.files()))
    except SPARK_ERRORS:
        return set()
    return found
