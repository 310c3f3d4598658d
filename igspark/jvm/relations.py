"""The files behind a leaf of Spark's plan, where pyarrow is known to read them as Spark does."""

import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from igspark.jvm.catalyst import Catalyst, Plan
from igspark.jvm.listing import statuses
from igspark.jvm.scala import items, kind_of, texts

FORMATS = {
    "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat": "parquet",
    "org.apache.spark.sql.execution.datasources.orc.OrcFileFormat": "orc",
}
SAFE_OPTIONS = {
    *("path", "paths", "basepath", "mergeschema", "recursivefilelookup", "pathglobfilter"),
    *("modifiedbefore", "modifiedafter", "compression", "serialization.format"),
    *("parquet.compression", "orc.compress", "partitionoverwritemode"),
}
UNSAFE_SETTINGS = {
    "parquet": (
        "spark.sql.parquet.fieldId.read.enabled",
        "spark.sql.parquet.int96TimestampConversion",
    ),
    "orc": (),
}
POSITIONAL = "orc.force.positional.evolution"
# Schemes that pyarrow knows, with the Hadoop settings that could make them mean another store.
SCHEMES = {
    "file": None,
    "hdfs": None,
    "s3a": r"fs\.s3a\.(bucket\..*\.)?endpoint$",
    "s3": r"fs\.s3a?\.(bucket\..*\.)?endpoint$",
    "gs": r"fs\.gs\.storage\.root\.url",
}
NOT_IN_A_URI = re.compile(r"[\x00-\x20\"#%<>?\[\\\]^`{|}\x7f-\xa0]|\s")


class NotScannable(Exception):
    """Its message says why pyarrow can't read a DataFrame's files."""


class ScanFile(NamedTuple):
    path: str
    size: int
    partition: dict[str, Any]  # as Spark holds the values: days for dates, text for decimals


class Relation:
    """One leaf that reads files. A table that is joined to itself is two of them."""

    def __init__(self, catalyst: Catalyst, leaf: Plan, number: int) -> None:
        self._catalyst, self.leaf, self.number = catalyst, leaf, number
        self._relation = leaf.relation()
        self.format = format_of(self._relation)
        self._fields = json.loads(leaf.schema().json())["fields"]
        self._check()
        self.partition_columns = list(self._relation.partitionSchema().fieldNames())
        self._pruning = catalyst.sequence([])

    def prune_as(self, scan: Any) -> None:
        """Keep just the partitions that this physical scan of the leaf keeps."""
        self._relation, self._pruning = scan.relation(), scan.partitionFilters()

    @property
    def defaulted(self) -> set[str]:
        """The columns that have a default value, which older files lack."""
        return {own["name"] for own in self._fields if "EXISTS_DEFAULT" in own["metadata"]}

    @property
    def size(self) -> int:
        return int(self._relation.sizeInBytes())

    def files(self) -> list[ScanFile]:
        files = list(self._files())
        for scheme in {file.path.partition(":")[0] for file in files}:
            if scheme not in SCHEMES:
                raise NotScannable(f"pyarrow can't open {scheme}: paths")
            if SCHEMES[scheme] and any(self._hadoop().getValByRegex(SCHEMES[scheme]).values()):
                raise NotScannable(f"Hadoop sends {scheme}: paths to an endpoint of its own")
        return files

    def key_of(self, file: ScanFile) -> int:
        """The number that `with_addresses` gives a file's rows."""
        uri = NOT_IN_A_URI.sub(lambda found: quote(found[0], safe=""), file.path)
        key = zlib.crc32(uri.replace(":///", ":/").encode()) << 32 ^ file.size ^ self._salt
        return (key + 2**63) % 2**64 - 2**63

    def with_addresses(self, file: str, row: str) -> Plan:
        """The leaf with two more columns of these names: a key of each row's file, and its row."""
        project, leaf = self._catalyst.project, self.leaf
        path = "CAST(_metadata.file_path AS BINARY)"
        key = f"shiftleft(crc32({path}), 32) ^ _metadata.file_size ^ {self._salt}L AS {file}"
        if self.format == "parquet":
            return project(leaf.output(), [key, f"_metadata.row_index AS {row}"], leaf)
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

    @property
    def _salt(self) -> int:
        return self.number * 0x1E3779B97F4A7C15 % 2**63

    def _check(self) -> None:
        relation, conf = self._relation, self._catalyst.spark.conf
        if not self.format:
            raise NotScannable("it does not read plain Parquet or ORC")
        if unknown := {key.lower() for key in texts(relation.options().keys())} - SAFE_OPTIONS:
            raise NotScannable(f"the read sets the option {min(unknown)}")
        for setting in (*UNSAFE_SETTINGS[self.format], "spark.sql.files.ignoreCorruptFiles"):
            if str(conf.get(setting)).lower() == "true":
                raise NotScannable(f"{setting} is on")
        if self.format == "orc" and self._hadoop().getBoolean(POSITIONAL, False):
            raise NotScannable(f"{POSITIONAL} is on")
        if any(re.match("_(tmp_)?metadata", own["name"], re.I) for own in self._fields):
            raise NotScannable("it uses the _metadata column")

    def _hadoop(self) -> Any:
        return self._catalyst.spark._jsparkSession.sessionState().newHadoopConf()

    def _files(self) -> Iterator[ScanFile]:
        types = [field.dataType() for field in self._relation.partitionSchema().fields()]
        folders = self._relation.location().listFiles(self._pruning, self._catalyst.sequence([]))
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
    """Empty for any but the two that pyarrow reads."""
    is_files = kind_of(relation) == "HadoopFsRelation"
    return FORMATS.get(relation.fileFormat().getClass().getName(), "") if is_files else ""
