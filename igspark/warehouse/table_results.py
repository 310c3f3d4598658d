"""Results in a table of the catalog: a folder of Parquet files, or Iceberg or Delta."""

import re
from datetime import date

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import IntegralType, StructType

from igspark.counting.columns import quoted
from igspark.errors import IgsparkError
from igspark.jvm.failures import SPARK_ERRORS, gist
from igspark.jvm.storage import locate
from igspark.jvm.versions import from_arrow, setting, spark_schema
from igspark.storage import Location
from igspark.warehouse.results import (
    VERSION,
    VERSION_KEY,
    FolderResults,
    latest_runs,
    refuse_foreign_columns,
    until_it_wins,
)

WITH_COMMITS = ("iceberg", "delta")
LOST_A_RACE = re.compile(r"Concurrent\w+Exception|(Metadata|Protocol)ChangedException|CommitFailed")
NAME_PART = re.compile(r"`((?:[^`]|``)+)`|([^.`]+)")
NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")  # in the name of a Delta table's column


class TableResults:
    def __init__(self, spark: SparkSession, name: str, table_format: str | None) -> None:
        self.spark, self.name, self._wanted = spark, name, table_format
        # Quoted here, as the parsers of Iceberg and Delta take no parameter for a table's name.
        self._parts = [a.replace("``", "`") or b.strip() for a, b in NAME_PART.findall(name)]
        self._in_sql = ".".join(map(quoted, self._parts))
        self.folder: Location | None = None  # until the table exists
        self._files: FolderResults | None = None  # if it is one of plain Parquet
        if spark.catalog.tableExists(name):
            self._open()

    def earlier(self, job: str, before: date, runs: int) -> list[pa.Table]:
        if self._files:
            return self._files.earlier(job, before, runs)
        return latest_runs(self.spark.table(self.name), job, before, runs) if self.folder else []

    def replace(self, job: str, day: date, rows: pa.Table, began: float) -> None:
        schema = spark_schema(rows.schema)
        if self.folder is None:
            self._create(schema)

        def write() -> None:
            self.spark.catalog.refreshTable(self.name)  # another run may have changed it
            self._add_columns(schema)
            if self._files:
                self._files.replace(job, day, rows, began)
            else:
                self._commit(job, day, rows)

        until_it_wins(write, lambda error: bool(LOST_A_RACE.search(f"{type(error)} {error}")))
        self.spark.catalog.refreshTable(self.name)

    def _commit(self, job: str, day: date, rows: pa.Table) -> None:
        known = self.spark.table(self.name)
        types = {own.name.lower(): own.dataType for own in known.schema}
        df = from_arrow(self.spark, rows)
        for own in df.schema:
            kinds = own.dataType, types[own.name.lower()]
            # Iceberg has no small integers, and Spark refuses a number that would not fit.
            are_whole = all(isinstance(kind, IntegralType) for kind in kinds)
            if not are_whole and kinds[0].simpleString() != kinds[1].simpleString():
                raise IgsparkError(
                    f"{self.name} has {own.name} as {kinds[1].simpleString()}, and the results as "
                    f"{kinds[0].simpleString()}. Cast it, or name a new table."
                )
        of_run = (F.col("job") == job) & (F.col("run_date") == day)
        whole = df.unionByName(known.limit(0), allowMissingColumns=True)  # with other jobs' columns
        whole.coalesce(1).writeTo(self.name).overwrite(of_run)

    def _create(self, schema: StructType) -> None:
        kind = self._wanted or self._default_format()
        properties = f"'{VERSION_KEY.decode()}' = '{VERSION}'"
        if kind == "delta" and any(map(NEEDS_MAPPING.search, schema.names)):
            properties += ", 'delta.columnMapping.mode' = 'name'"
        try:
            self._sql(
                f"CREATE TABLE {self._in_sql} ({_declared(schema)}) USING {kind} "
                f"{'PARTITIONED BY (job, run_date)' * (kind in WITH_COMMITS)} "
                f"TBLPROPERTIES ({properties})"
            )
        except SPARK_ERRORS as error:
            if not self.spark.catalog.tableExists(self.name):  # otherwise another run just made it
                raise IgsparkError(
                    f"The table {self.name} could not be made: {gist(error)}"
                ) from None
        self._open()

    def _default_format(self) -> str:
        conf = self.spark.conf
        catalogs = self._parts[0], self.spark.catalog.currentCatalog()
        plugins = (conf.get(f"spark.sql.catalog.{own}", None) for own in catalogs)
        if next(filter(None, plugins), None) == "org.apache.iceberg.spark.SparkCatalog":
            return "iceberg"
        default = str(conf.get("spark.sql.sources.default")).lower()
        return default if default in WITH_COMMITS else "parquet"

    def _add_columns(self, schema: StructType) -> None:
        known = {name.lower() for name in self.spark.table(self.name).columns}
        if new := StructType([own for own in schema if own.name.lower() not in known]):
            self._sql(f"ALTER TABLE {self._in_sql} ADD COLUMNS ({_declared(new)})")

    def _open(self) -> None:
        refuse_foreign_columns(self.name, self.spark.table(self.name).columns)
        facts = self._sql(f"DESCRIBE TABLE EXTENDED {self._in_sql}")
        kind = facts.get("Provider", "").lower()
        is_plain = kind == "parquet" and "# Partition Information" not in facts
        if not (is_plain or kind in WITH_COMMITS) or self._wanted not in (None, kind):
            raise IgsparkError(
                f"{self.name} is not a table of "
                f"{self._wanted or 'Iceberg, Delta or unpartitioned Parquet'}. "
                "Name a new table, and igspark will make it."
            )
        version = re.search(rf"{VERSION_KEY.decode()}=(\d+)", facts.get("Table Properties", ""))
        if version and int(version[1]) > VERSION:
            raise IgsparkError(f"{self.name} was written by a newer igspark. Upgrade igspark.")
        self.folder = locate(self.spark, facts["Location"])
        self._files = FolderResults(self.folder) if is_plain else None

    def _sql(self, statement: str) -> dict[str, str]:
        with setting(self.spark, "spark.sql.variable.substitute", "false"):  # as in ${env:HOME}
            rows = self.spark.sql(statement).collect()
        return {row[0]: row[1] for row in rows}


def _declared(schema: StructType) -> str:
    return ", ".join(f"{quoted(own.name)} {own.dataType.simpleString()}" for own in schema)
