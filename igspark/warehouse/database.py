"""JDBC: partitioned reads, and results replaced in one transaction."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from igspark.counting.columns import columns_of
from igspark.errors import IgsparkError
from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.jdbc import sql_state, transaction
from igspark.jvm.versions import collect_batches, from_arrow
from igspark.warehouse.config import RUN_DATE, DatabaseInput, DatabaseOutput
from igspark.warehouse.results import VERSION, refuse_foreign_columns

FETCH_ROWS = "10000"  # PostgreSQL's driver would otherwise fetch a whole partition at once
# SQL states that a user can mend: credentials, database name, and syntax or access.
MENDABLE_STATES = ("28", "3D", "3F", "42")


def read_database(
    spark: SparkSession, config: DatabaseInput, day: date, of_day: Callable[[DataFrame], DataFrame]
) -> DataFrame:
    query = RUN_DATE.sub(f"DATE '{day.isoformat()}'", config.query or "")
    options = config.spark_options() | {
        "dbtable": config.table or f"({query}) igspark_input",
        "fetchsize": FETCH_ROWS,
    }
    with _explained("input"):
        df = of_day(spark.read.load(format="jdbc", **options))
        if not config.partition_column:
            return df
        columns, names = columns_of(df)
        column = columns[names.find(config.partition_column, "The partition_column")]
        low, high = df.select(F.min(column.reference()), F.max(column.reference())).collect()[0]
        if low is None:
            return df
        bounds = [str(own if isinstance(own, date) else int(own)) for own in (low, high)]
        options |= {
            "partitionColumn": column.name,
            "lowerBound": bounds[0],
            "upperBound": bounds[1],
            "numPartitions": str(config.partitions),
        }
        return of_day(spark.read.load(format="jdbc", **options))


class DatabaseResults:
    """Spark fills a staging table; one transaction then moves its rows in and drops it."""

    def __init__(self, spark: SparkSession, config: DatabaseOutput) -> None:
        self.spark, self.config = spark, config
        with _explained("output"):
            if (columns := self._columns(config.table)) is not None:
                refuse_foreign_columns(config.table, columns)

    def earlier(self, job: str, before: date, runs: int) -> list[pd.DataFrame]:
        if self._columns(self.config.table) is None:
            return []
        rows = self.spark.read.load(
            format="jdbc", dbtable=self.config.table, **self.config.spark_options()
        )
        rows = rows.where((F.col("job") == job) & (F.col("run_date") < before))
        days = sorted(row.run_date for row in rows.select("run_date").distinct().collect())[-runs:]
        if not days:
            return []
        table = pa.Table.from_batches(collect_batches(rows.where(F.col("run_date") >= days[0])))
        return [own for _, own in table.to_pandas(integer_object_nulls=True).groupby("run_date")]

    def replace(self, job: str, day: date, rows: pa.Table) -> None:
        target = self.config.table
        if any(set(name) & set('"`[]') for name in rows.column_names):
            raise IgsparkError(
                "A segment column has a quote or bracket in its name, which a database can't "
                "take. Rename it."
            )
        # Named after the run, so that a rerun clears away what a killed run left.
        digest = hashlib.sha256(f"{target} {job} {day}".encode()).hexdigest()[:16]
        staging = ".".join([*target.split(".")[:-1], f"igspark_staging_{digest}"])
        as_text = {
            field.name: pa.array(
                [json.dumps(own) for own in rows[field.name].to_pylist()], pa.string()
            )
            for field in rows.schema
            if pa.types.is_list(field.type)
        }
        df = from_arrow(
            self.spark,
            pa.table({name: as_text.get(name, rows[name]) for name in rows.column_names}),
        )
        with _explained("output"):
            self._create(df)
            df.coalesce(1).write.save(
                format="jdbc", mode="overwrite", dbtable=staging, **self.config.spark_options()
            )
            existing, staged = self._columns(target) or {}, self._columns(staging) or {}
            with transaction(self.spark, self.config.spark_options()) as connection:
                names = {name: connection.quoted(name) for name in staged}
                for name in staged.keys() - existing.keys():
                    connection.update(f"ALTER TABLE {target} ADD {names[name]} {staged[name]}")
                of_run = f"{names['job']} = ? AND {names['run_date']} = ?"
                connection.update(f"DELETE FROM {target} WHERE {of_run}", job, day)
                listed = ", ".join(names.values())
                copy = f"INSERT INTO {target} ({listed}) SELECT {listed} FROM {staging}"
                if connection.update(copy) != len(rows):
                    raise IgsparkError(
                        f"Another run of {job} for {day} is writing too. "
                        "Run it again when that one ends."
                    )
                connection.update(f"DROP TABLE {staging}")

    def _create(self, df: DataFrame) -> None:
        options = self.config.spark_options() | {
            "dbtable": self.config.table,
            "tableComment": f"igspark results, format {VERSION}",
        }
        try:
            df.limit(0).write.save(format="jdbc", mode="ignore", **options)
        except SPARK_ERRORS:
            if self._columns(self.config.table) is None:  # otherwise another run just made it
                raise

    def _columns(self, table: str) -> dict[str, str] | None:
        with transaction(self.spark, self.config.spark_options()) as connection:
            return connection.columns(table)


@contextmanager
def _explained(role: str) -> Iterator[None]:
    try:
        yield
    except SPARK_ERRORS as error:
        state, said = sql_state(error)
        if state == "driver":
            raise IgsparkError(
                f"The {role} database's JDBC driver was not found. "
                "Give its file as jar, or with spark-submit --jars."
            ) from None
        if state.startswith(MENDABLE_STATES):
            raise IgsparkError(f"The {role} database said: {said}. Check [{role}.jdbc].") from None
        raise
