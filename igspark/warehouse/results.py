"""Results kept as Parquet, at a path or in a catalog table: one file for each job and date."""

import io
import re
from collections.abc import Iterable
from datetime import date
from typing import Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from igspark.counting.columns import quoted
from igspark.errors import IgsparkError, listing
from igspark.jvm.failures import gist
from igspark.jvm.storage import locate
from igspark.jvm.versions import spark_schema
from igspark.storage import Location

VERSION = 1
VERSION_KEY = b"igspark.results"
# Spark takes a folder's columns from this file, so jobs with other segments can share a folder.
SCHEMA_FILE = "_common_metadata"
RUN_FILE = re.compile(r"(.+)--(\d{4}-\d\d-\d\d)\.parquet")


class Results(Protocol):
    """Making one checks that the destination is new, or holds nothing but igspark's results."""

    def earlier(self, job: str, before: date, runs: int) -> list[pd.DataFrame]:
        """The job's latest runs before a date, oldest first."""

    def replace(self, job: str, day: date, rows: pa.Table) -> None: ...


class FolderResults:
    def __init__(self, folder: Location) -> None:
        self.folder = folder
        names = [
            entry.name
            for entry in folder.entries()
            if entry.name[0] not in "." and entry.name != SCHEMA_FILE
        ]
        foreign = [name for name in names if not RUN_FILE.fullmatch(name) and name != "_SUCCESS"]
        if foreign or (folder.exists() and not folder.is_folder()):
            raise IgsparkError(
                f"The output {folder} holds data that igspark did not write "
                f"({listing(foreign or [folder.name], 3)}). Give a new or empty folder."
            )
        self._schema()
        for name in names[:1]:
            if RUN_FILE.fullmatch(name) and not (folder / SCHEMA_FILE).exists():
                self._checked(pq.read_schema(pa.BufferReader((folder / name).read())))

    def earlier(self, job: str, before: date, runs: int) -> list[pd.DataFrame]:
        found = filter(None, (RUN_FILE.fullmatch(entry.name) for entry in self.folder.entries()))
        names = [own[0] for own in found if own[1] == job and own[2] < before.isoformat()]
        files = (
            pq.ParquetFile(pa.BufferReader((self.folder / name).read())) for name in names[-runs:]
        )
        return [file.read().to_pandas(integer_object_nulls=True) for file in files]

    def replace(self, job: str, day: date, rows: pa.Table) -> None:
        rows = rows.replace_schema_metadata({VERSION_KEY: str(VERSION)})
        known = self._schema()
        try:
            schema = rows.schema if known is None else pa.unify_schemas([known, rows.schema])
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise IgsparkError(
                f"A segment column's type differs from earlier results in {self.folder} "
                f"({error}). Cast it, or give a new output."
            ) from None
        if known is None or len(schema) > len(known):
            (self.folder / SCHEMA_FILE).write(parquet_bytes(schema.empty_table()))
        (self.folder / f"{job}--{day}.parquet").write(parquet_bytes(rows))

    def _schema(self) -> pa.Schema | None:
        file = self.folder / SCHEMA_FILE
        return (
            self._checked(pq.read_schema(pa.BufferReader(file.read()))) if file.exists() else None
        )

    def _checked(self, schema: pa.Schema) -> pa.Schema:
        version = (schema.metadata or {}).get(VERSION_KEY)
        if version is None or int(version) > VERSION:
            raise IgsparkError(
                f"The output {self.folder} holds data that this igspark did not write. "
                "Give a new folder, or upgrade igspark."
            )
        return schema


class TableResults:
    """A Parquet table in the catalog, whose folder is kept like any other."""

    def __init__(self, spark: SparkSession, name: str) -> None:
        self.spark, self.name = spark, name
        self.files = self._files() if spark.catalog.tableExists(name) else None

    def earlier(self, job: str, before: date, runs: int) -> list[pd.DataFrame]:
        return self.files.earlier(job, before, runs) if self.files else []

    def replace(self, job: str, day: date, rows: pa.Table) -> None:
        schema = spark_schema(rows.schema)
        if self.files is None:
            try:
                self.spark.catalog.createTable(self.name, source="parquet", schema=schema)
            except AnalysisException as error:
                if not self.spark.catalog.tableExists(
                    self.name
                ):  # otherwise another run just made it
                    raise IgsparkError(
                        f"The table {self.name} could not be made: {gist(error)}"
                    ) from None
            self.files = self._files()
        known = {name.lower() for name in self.spark.table(self.name).columns}
        new = [
            f"{quoted(f.name)} {f.dataType.simpleString()}"
            for f in schema
            if f.name.lower() not in known
        ]
        if new:
            self.spark.sql(
                f"ALTER TABLE IDENTIFIER(:name) ADD COLUMNS ({', '.join(new)})", {"name": self.name}
            )
        self.files.replace(job, day, rows)
        self.spark.catalog.refreshTable(self.name)

    def _files(self) -> FolderResults:
        refuse_foreign_columns(self.name, self.spark.table(self.name).columns)
        described = self.spark.sql(
            "DESCRIBE TABLE EXTENDED IDENTIFIER(:name)", {"name": self.name}
        ).collect()
        facts = {row.col_name: row.data_type for row in described}
        if facts.get("Provider", "").lower() != "parquet" or "# Partition Information" in facts:
            raise IgsparkError(
                f"{self.name} is not an unpartitioned Parquet table. "
                "Name a new table, and igspark will make it."
            )
        return FolderResults(locate(self.spark, facts["Location"]))


def refuse_foreign_columns(table: str, columns: Iterable[str]) -> None:
    if not {"job", "run_date", "rank", "feature", "adjusted_gain"} <= set(columns):
        raise IgsparkError(
            f"The table {table} holds data that igspark did not write. Name a new table."
        )


def parquet_bytes(table: pa.Table) -> bytes:
    written = io.BytesIO()
    pq.write_table(table, written)
    return written.getvalue()
