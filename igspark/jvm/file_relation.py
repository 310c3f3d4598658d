"""Parquet and ORC files that Spark's own reader serves: at a path, or as a table in the catalog."""

import re
from collections.abc import Iterator
from typing import Any

from igspark.jvm.access import stores_for
from igspark.jvm.catalyst import Catalyst, Plan
from igspark.jvm.listing import FILE_KEY, file_key, statuses
from igspark.jvm.relations import Listing, NotScannable, Relation, ScanFile
from igspark.jvm.scala import items, texts

FORMATS = {
    "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat": "parquet",
    "org.apache.spark.sql.execution.datasources.orc.OrcFileFormat": "orc",
    "org.apache.spark.sql.delta.DeltaParquetFileFormat": "delta",
}
SAFE_OPTIONS = {
    *("path", "paths", "basepath", "mergeschema", "recursivefilelookup", "pathglobfilter"),
    *("modifiedbefore", "modifiedafter", "compression", "serialization.format"),
    *("parquet.compression", "orc.compress", "partitionoverwritemode"),
    *("versionasof", "timestampasof"),
}
STORAGE_OPTIONS = ("fs.", "dfs.")
UNSAFE_SETTINGS = {
    "parquet": ("spark.sql.parquet.int96TimestampConversion",),
    "orc": (),
}
BY_FIELD_ID = "spark.sql.parquet.fieldId.read.enabled"
POSITIONAL = "orc.force.positional.evolution"


class FileRelation(Relation):
    def __init__(self, catalyst: Catalyst, leaf: Plan, number: int) -> None:
        super().__init__(catalyst, leaf, number)
        self._relation = leaf.relation()
        if not (kind := format_of(self._relation)):
            raise NotScannable("it does not read Parquet, ORC, Iceberg or Delta")
        self.format = "orc" if kind == "orc" else "parquet"
        self._check()
        self.partition_columns = list(self._relation.partitionSchema().fieldNames())
        self.is_in_order = kind == "parquet"
        self.can_skip_files = kind == "delta" or bool(self.partition_columns)
        self._pruning = self._skipping = catalyst.sequence([])

    @property
    def size(self) -> int:
        return int(self._relation.sizeInBytes())

    def prune_as(self, scan: Any) -> None:
        self._relation = scan.relation()
        self._pruning, self._skipping = scan.partitionFilters(), scan.dataFilters()

    def listing(self) -> Listing:
        return self._listing(self._folders())

    def with_addresses(self, file: str, row: str) -> Plan:
        project, leaf = self._catalyst.project, self.leaf
        key = f"{FILE_KEY} ^ {self._salt}L AS {file}"
        if self.format == "parquet":
            return project(leaf.output(), [key, f"_metadata.row_index AS {row}"], self._numbered())
        # Spark numbers no ORC rows, so they are numbered as read. That holds filters back, which
        # keeps every row in the count, but would also keep every partition.
        for condition in items(self._pruning):
            leaf = self._catalyst.filter(condition, leaf)
        order = (
            f"_metadata.file_block_start AS {row}_a",
            f"monotonically_increasing_id() AS {row}_b",
        )
        numbered = (
            f"row_number() OVER (PARTITION BY {file} ORDER BY {row}_a, {row}_b) - 1L AS {row}"
        )
        return project(leaf.output(), [file, numbered], project(leaf.output(), [key, *order], leaf))

    def _numbered(self) -> Plan:
        """The leaf in a form that has `_metadata.row_index`."""
        return self.leaf

    def _checksum(self, file: ScanFile) -> int:
        return file_key(file.path, file.size)

    def _check(self) -> None:
        spark, options = self._catalyst.spark, texts(self._relation.options().keys())
        for option in map(str.lower, options):
            if option not in SAFE_OPTIONS and not option.startswith(STORAGE_OPTIONS):
                raise NotScannable(f"the read sets the option {option}")
        has_ids = any("parquet.field.id" in own["metadata"] for own in self._fields)
        unsafe = [*UNSAFE_SETTINGS[self.format], *[BY_FIELD_ID] * has_ids]
        for setting in (*unsafe, "spark.sql.files.ignoreCorruptFiles"):
            if str(spark.conf.get(setting)).lower() == "true":
                raise NotScannable(f"{setting} is on")
        if self.format == "orc" and hadoop_of(spark, self._relation).getBoolean(POSITIONAL, False):
            raise NotScannable(f"{POSITIONAL} is on")
        if any(re.match("_(tmp_)?metadata", own["name"], re.I) for own in self._fields):
            raise NotScannable("it uses the _metadata column")

    def _folders(self) -> Any:
        return self._relation.location().listFiles(self._pruning, self._skipping)

    def _listing(self, folders: Any) -> Listing:
        spark, files = self._catalyst.spark, list(self._files(folders))
        return Listing(files, stores_for(spark, files, lambda: hadoop_of(spark, self._relation)))

    def _files(self, folders: Any) -> Iterator[ScanFile]:
        types = [field.dataType() for field in self._relation.partitionSchema().fields()]
        for folder in items(folders):
            row, files = folder.values(), folder.files()
            values = [row.get(place, kind) for place, kind in enumerate(types)]
            values = [own.toString() if hasattr(own, "toString") else own for own in values]
            partition = dict(zip(self.partition_columns, values, strict=True))
            # Spark ignores empty files.
            yield from (
                ScanFile(path, size, partition) for path, size, _ in statuses(files) if size
            )


def format_of(relation: Any) -> str:
    """Empty for any but those that pyarrow reads."""
    own = relation.getClass()  # Delta's is a subclass with no name
    is_files = "HadoopFsRelation" in (own.getSimpleName(), own.getSuperclass().getSimpleName())
    return FORMATS.get(relation.fileFormat().getClass().getName(), "") if is_files else ""


def hadoop_of(spark: Any, relation: Any) -> Any:
    """Hadoop's settings, with those that were given as options of the read."""
    return spark._jsparkSession.sessionState().newHadoopConfWithOptions(relation.options())
