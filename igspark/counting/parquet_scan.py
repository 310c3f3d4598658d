"""Decides, from Spark's own plan, whether pyarrow may read a DataFrame's Parquet files.

Everything here is an allow-list: whatever is not known to be safe takes the DataFrame feed.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pyspark.sql import DataFrame

from igspark.guards import refuse_delta
from igspark.storage import locate

PARQUET = "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat"
ROW_PICKERS = {"FilterExec", "SampleExec"}
SAFE_OPTIONS = {
    *("path", "paths", "basepath", "mergeschema", "recursivefilelookup", "pathglobfilter"),
    *("modifiedbefore", "modifiedafter", "compression", "serialization.format"),
    *("parquet.compression", "partitionoverwritemode"),
}
UNSAFE_SETTINGS = (
    "spark.sql.parquet.fieldId.read.enabled",
    "spark.sql.parquet.int96TimestampConversion",
    "spark.sql.files.ignoreCorruptFiles",
)
# Schemes that pyarrow knows, with the Hadoop settings that could make them mean another store.
SCHEMES = {
    "file": None,
    "hdfs": None,
    "s3a": r"fs\.s3a\.(bucket\..*\.)?endpoint$",
    "s3": r"fs\.s3a?\.(bucket\..*\.)?endpoint$",
    "gs": r"fs\.gs\.storage\.root\.url",
}
SEPARATOR = "\x00\x01"


class NotScannable(Exception):
    """Its message says why the Parquet feed can't serve a DataFrame."""


class ScanFile(NamedTuple):
    path: str
    size: int
    partition: dict[str, Any]  # as Spark holds the values: days for dates, text for decimals


class Scan(NamedTuple):
    files: list[ScanFile]
    origins: list[str | None]  # the stored or partition column behind each column, if unchanged
    partition_columns: list[str]
    picks_rows: bool


def refuse_delta_sources(df: DataFrame) -> None:
    for leaf in _items(df._jdf.queryExecution().analyzed().collectLeaves()):
        if _kind(leaf) == "LogicalRelation" and _is_parquet(leaf.relation()):
            for root in _items(leaf.relation().location().rootPaths().take(8)):
                refuse_delta(locate(df.sparkSession, root.toString()))


def find_scan(df: DataFrame) -> Scan:
    # A new Dataset, because the DataFrame's own plan may date from before it was cached.
    node = df._jdf.alias("igspark").queryExecution().sparkPlan()
    steps = []
    while (kind := _kind(node)) != "FileSourceScanExec":
        if kind not in (*ROW_PICKERS, "ProjectExec"):
            raise NotScannable(
                f"the plan has {kind.removesuffix('Exec')}, which is not a file scan"
            )
        steps.append((kind, node))
        node = node.child()
    relation = node.relation()
    _check_scan(df, node, relation)

    origin: dict[str, str | None] = {
        attribute: attribute.rpartition("#")[0] for attribute in _texts(node.output())
    }
    attributes = list(origin)
    for kind, step in reversed(steps):
        if kind == "ProjectExec":
            attributes = _texts(step.output())
            for place, attribute in enumerate(attributes):
                if attribute not in origin:
                    source = step.projectList().apply(place).child()
                    renames = _kind(source) == "AttributeReference"
                    origin[attribute] = origin.get(source.toString()) if renames else None
    if len(attributes) != len(df.columns):
        raise NotScannable("its columns could not be traced to the files")

    partition_columns = list(relation.partitionSchema().fieldNames())
    files = list(_files(node, relation, partition_columns))
    _check_storage(df, {file.path.partition(":")[0] for file in files})
    picks_rows = any(kind in ROW_PICKERS for kind, _ in steps)
    return Scan(
        files, [origin[attribute] for attribute in attributes], partition_columns, picks_rows
    )


def numbers_rows(df: DataFrame) -> bool:
    """Whether `_metadata`, which holds each row's file and number, can be selected."""
    return any(
        text.startswith("_metadata#")
        for text in _texts(df._jdf.queryExecution().analyzed().metadataOutput())
    )


def _check_scan(df: DataFrame, scan: Any, relation: Any) -> None:
    if not _is_parquet(relation):
        raise NotScannable(f"the files are {relation.fileFormat().toString()}, not plain Parquet")
    unknown = {key.lower() for key in _texts(relation.options().keys())} - SAFE_OPTIONS
    if unknown:
        raise NotScannable(f"the read sets the option {min(unknown)}")
    for setting in UNSAFE_SETTINGS:
        if str(df.sparkSession.conf.get(setting)).lower() == "true":
            raise NotScannable(f"{setting} is on")
    if "EXISTS_DEFAULT" in scan.requiredSchema().json():
        raise NotScannable("a column has a default value that older files lack")
    if not scan.subqueries().isEmpty():
        raise NotScannable("its partitions are chosen by a subquery")
    if (
        any(text.startswith("_tmp_metadata") for text in _texts(scan.output()))
        or "_metadata" in df.columns
    ):
        raise NotScannable("it uses the _metadata column")


def _check_storage(df: DataFrame, schemes: set[str]) -> None:
    for scheme in schemes:
        if scheme not in SCHEMES:
            raise NotScannable(f"pyarrow can't open {scheme}: paths")
        if SCHEMES[scheme]:
            hadoop = df.sparkSession._jsparkSession.sessionState().newHadoopConf()
            if any(hadoop.getValByRegex(SCHEMES[scheme]).values()):
                raise NotScannable(f"Hadoop sends {scheme}: paths to an endpoint of its own")


def _files(scan: Any, relation: Any, partition_columns: list[str]) -> Iterator[ScanFile]:
    types = [field.dataType() for field in relation.partitionSchema().fields()]
    for folder in _items(
        relation.location().listFiles(scan.partitionFilters(), scan.dataFilters())
    ):
        row = folder.values()
        values = [_plain(row.get(place, kind)) for place, kind in enumerate(types)]
        partition = dict(zip(partition_columns, values, strict=True))
        for file in _items(folder.files()):
            if size := file.getLen():  # Spark ignores empty files
                yield ScanFile(file.getPath().toString(), size, partition)


def _plain(value: Any) -> Any:
    return value.toString() if hasattr(value, "toString") else value


def _is_parquet(relation: Any) -> bool:
    return (
        _kind(relation) == "HadoopFsRelation"
        and relation.fileFormat().getClass().getName() == PARQUET
    )


def _kind(java_object: Any) -> str:
    return str(java_object.getClass().getSimpleName())


def _items(scala_sequence: Any) -> Iterator[Any]:
    indexed = scala_sequence.toIndexedSeq()
    return (indexed.apply(place) for place in range(indexed.size()))


def _texts(scala_sequence: Any) -> list[str]:
    """Each item's text, in one call to the JVM where a call per column would take a second."""
    joined: str = scala_sequence.mkString(SEPARATOR)
    return joined.split(SEPARATOR) if joined else []
