"""What Spark's own plan says about where a DataFrame's rows come from.

Everything here is an allow-list: whatever is not known to be safe takes the DataFrame feed.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pyspark.sql import DataFrame

from igspark.jvm.failures import SPARK_ERRORS, gist
from igspark.jvm.scala import items, kind_of, texts
from igspark.jvm.versions import has_jvm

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


class NotScannable(Exception):
    """Its message says why pyarrow can't read a DataFrame's files."""


class ScanFile(NamedTuple):
    path: str
    size: int
    partition: dict[str, Any]  # as Spark holds the values: days for dates, text for decimals


class Scan(NamedTuple):
    files: list[ScanFile]
    origins: list[str | None]  # the stored or partition column behind each column, if unchanged
    partition_columns: list[str]
    picks_rows: bool
    numbers_rows: bool  # whether `_metadata`, with each row's file and number, can be selected


def find_scan(df: DataFrame) -> Scan:
    if not has_jvm(df.sparkSession):
        raise NotScannable("Spark Connect does not show its plan")
    try:
        return _scan_of(df)
    except SPARK_ERRORS as error:
        raise NotScannable(f"its plan holds a surprise ({gist(error)})") from error


def parquet_roots(df: DataFrame) -> Iterator[str]:
    """Some of the paths that the DataFrame reads as plain Parquet."""
    if not has_jvm(df.sparkSession):
        return
    for leaf in items(df._jdf.queryExecution().analyzed().collectLeaves()):
        if kind_of(leaf) == "LogicalRelation" and _is_parquet(leaf.relation()):
            yield from texts(leaf.relation().location().rootPaths().take(8))


def estimated_bytes(df: DataFrame) -> int | None:
    if not has_jvm(df.sparkSession):
        return None
    size = int(str(df._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()))
    return size if size < 1 << 50 else None  # Spark says "unknown" with a huge number


def _scan_of(df: DataFrame) -> Scan:
    # A new Dataset, because the DataFrame's own plan may date from before it was cached.
    node = df._jdf.alias("igspark").queryExecution().sparkPlan()
    steps = []
    while (kind := kind_of(node)) != "FileSourceScanExec":
        if kind not in (*ROW_PICKERS, "ProjectExec"):
            raise NotScannable(f"the plan has {kind.removesuffix('Exec')}, which is no file scan")
        steps.append((kind, node))
        node = node.child()
    relation = node.relation()
    _check_scan(df, node, relation)

    # Attributes go by their numbers, as Spark spells a name the way that each query typed it.
    origin: dict[str, str | None] = {number: name for name, number in _attributes(node)}
    numbers = list(origin)
    for step in (step for kind, step in reversed(steps) if kind == "ProjectExec"):
        numbers = [number for _, number in _attributes(step)]
        for place, number in enumerate(numbers):
            if number not in origin:
                source = step.projectList().apply(place).child()
                renames = kind_of(source) == "AttributeReference"
                origin[number] = origin.get(source.toString().rpartition("#")[2] * renames)
    if len(numbers) != len(df.columns):
        raise NotScannable("its columns could not be traced to the files")

    partition_columns = list(relation.partitionSchema().fieldNames())
    files = list(_files(node, relation, partition_columns))
    _check_storage(df, {file.path.partition(":")[0] for file in files})
    hidden = texts(df._jdf.queryExecution().analyzed().metadataOutput())
    return Scan(
        files,
        [origin[number] for number in numbers],
        partition_columns,
        picks_rows=any(kind in ROW_PICKERS for kind, _ in steps),
        numbers_rows=any(text.startswith("_metadata#") for text in hidden),
    )


def _check_scan(df: DataFrame, scan: Any, relation: Any) -> None:
    if not _is_parquet(relation):
        raise NotScannable(f"the files are {relation.fileFormat().toString()}, not plain Parquet")
    unknown = {key.lower() for key in texts(relation.options().keys())} - SAFE_OPTIONS
    if unknown:
        raise NotScannable(f"the read sets the option {min(unknown)}")
    for setting in UNSAFE_SETTINGS:
        if str(df.sparkSession.conf.get(setting)).lower() == "true":
            raise NotScannable(f"{setting} is on")
    if "EXISTS_DEFAULT" in scan.requiredSchema().json():
        raise NotScannable("a column has a default value that older files lack")
    if not scan.subqueries().isEmpty():
        raise NotScannable("its partitions are chosen by a subquery")
    names = [*df.columns, *texts(scan.output())]
    if any(name == "_metadata" or name.startswith("_tmp_metadata") for name in names):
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
    folders = relation.location().listFiles(scan.partitionFilters(), scan.dataFilters())
    for folder in items(folders):
        row = folder.values()
        values = [row.get(place, kind) for place, kind in enumerate(types)]
        values = [own.toString() if hasattr(own, "toString") else own for own in values]
        partition = dict(zip(partition_columns, values, strict=True))
        for file in items(folder.files()):
            if size := file.getLen():  # Spark ignores empty files
                yield ScanFile(file.getPath().toString(), size, partition)


def _attributes(node: Any) -> list[tuple[str, str]]:
    return [text.rpartition("#")[::2] for text in texts(node.output())]


def _is_parquet(relation: Any) -> bool:
    is_files = kind_of(relation) == "HadoopFsRelation"
    return is_files and relation.fileFormat().getClass().getName() == PARQUET
