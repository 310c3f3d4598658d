"""The files that Spark would read for a DataFrame."""

import re
import zlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from pyspark.sql import DataFrame

from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.scala import items, kind_of, texts
from igspark.jvm.versions import has_jvm

FILE_STATUS = re.compile(
    r"\{path=(.*?); isDirectory=false; length=(\d+);[^{}]*? modification_time=(\d+);[^{}]*\}", re.S
)
DELETION_VECTOR = re.compile(r"row_index_filter_id\w* -> ([^,)]*)")
ICEBERG_SCANS = {
    f"org.apache.iceberg.spark.source.Spark{own}Scan" for own in ("BatchQuery", "IncrementalAppend")
}
FILE_KEY = "shiftleft(crc32(CAST(_metadata.file_path AS BINARY)), 32) ^ _metadata.file_size"
NOT_IN_A_URI = re.compile(r"[\x00-\x20\"#%<>?\[\\\]^`{|}\x7f-\xa0]|\s")


def file_key(path: str, size: int) -> int:
    """What `FILE_KEY` gives for the file's rows, but unsigned."""
    uri = NOT_IN_A_URI.sub(lambda found: quote(found[0], safe=""), path)
    return zlib.crc32(uri.replace(":///", ":/").encode()) << 32 ^ size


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


def deletion_vectors(files: Any) -> list[str]:
    """What Delta has noted on a Scala sequence of file statuses about their deleted rows."""
    return DELETION_VECTOR.findall(files.mkString())


def is_iceberg_scan(leaf: Any) -> bool:
    return kind_of(leaf) == "BatchScanExec" and leaf.scan().getClass().getName() in ICEBERG_SCANS


def iceberg_tasks(scan: Any) -> Iterator[Any]:
    """Each reads a file, or a split of one."""
    for partition in items(scan.inputPartitions()):
        yield from partition.taskGroup().tasks().toArray()


def iceberg_schema(scan: Any) -> Any:
    """Of a scan that has files, as of the snapshot that it reads."""
    part = next(items(scan.inputPartitions()))
    return part.projection() if "projection" in dir(part) else part.expectedSchema()


def scanned_files(df: DataFrame) -> set[frozenset[tuple[Any, ...]]]:
    """For each table, what marks its files after pruning, and their deleted rows."""
    if not has_jvm(df.sparkSession):
        return set()
    try:
        leaves = items(df._jdf.queryExecution().sparkPlan().collectLeaves())
        return {own for leaf in leaves if (own := frozenset(_marks(leaf)))}
    except SPARK_ERRORS:
        return set()


def _marks(leaf: Any) -> Iterator[tuple[Any, ...]]:
    """Where a name can come to mean another column of the same files, the schema counts too."""
    if kind_of(leaf) == "FileSourceScanExec":
        index, reader = leaf.relation().location(), leaf.relation().fileFormat()
        folders = [*items(index.listFiles(leaf.partitionFilters(), leaf.dataFilters()))]
        for folder in folders:
            yield from statuses(folder.files())
        if folders and kind_of(reader) == "DeltaParquetFileFormat":
            yield from ((own,) for folder in folders for own in deletion_vectors(folder.files()))
            yield (reader.referenceSchema().json(),)
    elif is_iceberg_scan(leaf) and (tasks := [*iceberg_tasks(leaf)]):
        for task in tasks:
            yield from ((own.location(),) for own in (task.file(), *task.deletes().toArray()))
        yield (iceberg_schema(leaf).toString(),)
