"""Results in a database. Spark fills a staging table, and one transaction moves its rows in."""

import hashlib
import json
import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import date
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from igspark.errors import IgsparkError
from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.jdbc import Connection, sql_state, transaction
from igspark.jvm.versions import from_arrow
from igspark.warehouse.config import DatabaseOutput
from igspark.warehouse.database import explained
from igspark.warehouse.results import VERSION, latest_runs, refuse_foreign_columns, until_it_wins

CONFLICT = "40"  # the class of SQL states for a transaction that lost to another


class DatabaseResults:
    def __init__(self, spark: SparkSession, config: DatabaseOutput) -> None:
        self.spark, self.table, self.options = spark, config.table, config.spark_options()
        with explained("output"):
            if (columns := self._columns()) is not None:
                refuse_foreign_columns(config.table, columns)

    def earlier(self, job: str, before: date, runs: int) -> list[pa.Table]:
        if self._columns() is None:
            return []
        stored = self.spark.read.load(format="jdbc", dbtable=self.table, **self.options)
        return list(map(_with_lists, latest_runs(stored, job, before, runs)))

    def replace(self, job: str, day: date, rows: pa.Table, began: float) -> None:
        if any(set(name) & set('"`[]\x00') for name in rows.column_names):
            raise IgsparkError(
                "A segment column has a quote or bracket in its name, which a database can't "
                "take. Rename it."
            )
        df = from_arrow(self.spark, pa.table(list(map(_storable, rows.columns)), rows.column_names))
        with explained("output"), self._staging(f"{job} {day}", df.schema, began) as staging:
            df.coalesce(1).write.save(format="jdbc", mode="append", dbtable=staging, **self.options)
            with self._transaction() as connection:
                self._refuse_rounding(connection, rows, staging, job, day)
            self._make_room(df.schema)
            until_it_wins(
                partial(self._move, staging, rows, job, day),
                lambda error: sql_state(error)[0].startswith(CONFLICT),
            )

    def _move(self, staging: str, rows: pa.Table, job: str, day: date) -> None:
        with transaction(self.spark, self.options, alone=True) as connection:
            connection.update(f"DELETE FROM {self.table} WHERE {_of_run(connection)}", job, day)
            listed = ", ".join(map(connection.quoted, rows.column_names))
            connection.update(f"INSERT INTO {self.table} ({listed}) SELECT {listed} FROM {staging}")
            self._refuse_rounding(connection, rows, self.table, job, day)

    def _refuse_rounding(
        self, connection: Connection, rows: pa.Table, table: str, job: str, day: date
    ) -> None:
        """Going by the largest of each score. The error undoes the transaction."""
        names = [own.name for own in rows.schema if own.type == pa.float64()]
        largest = ", ".join(f"MAX({connection.quoted(name)})" for name in names)
        query = f"SELECT {largest} FROM {table} WHERE {_of_run(connection)}"
        for name, stored in zip(names, connection.numbers(query, job, day), strict=True):
            given = pc.max(rows[name]).as_py()
            if given is not None and not math.isclose(stored or 0, given, rel_tol=1e-14):
                raise IgsparkError(
                    f"The table {self.table} would store {given!r} in {name} as {stored!r}. "
                    "Make that column DOUBLE PRECISION, or name a new table."
                )

    @contextmanager
    def _staging(self, run: str, schema: StructType, began: float) -> Iterator[str]:
        """Named after the run and the time, so that a rerun can tell what a killed run left."""
        stem = f"igspark_{hashlib.sha256(f'{self.table} {run}'.encode()).hexdigest()[:10]}_"
        prefix = "".join(f"{part}." for part in self.table.split(".")[:-1])
        names = [f"{stem}{time.time_ns() // 1000}"]
        with self._transaction() as connection:
            _create(connection, prefix + names[0], schema)
        try:
            yield prefix + names[0]
            with self._transaction() as connection:
                others = connection.tables_like(f"{stem}%")
            names += [own for own in others if int(own.rpartition("_")[2]) < began * 1e6]
        finally:
            for name in names:
                with suppress(*SPARK_ERRORS), self._transaction() as connection:
                    connection.update(f"DROP TABLE {prefix}{name}")

    def _make_room(self, schema: StructType) -> None:
        """Make the table, or add the columns that it lacks. Another run may be doing the same."""
        while (existing := self._columns()) is None or set(schema.names) - set(existing):
            try:
                with self._transaction() as connection:
                    if existing is None:
                        _create(connection, self.table, schema)
                    for field in (own for own in schema if existing and own.name not in existing):
                        connection.update(
                            f"ALTER TABLE {self.table} ADD {_typed(connection, field)}"
                        )
            except SPARK_ERRORS:
                if self._columns() == existing:
                    raise
            with (
                suppress(*SPARK_ERRORS),
                self._transaction() as connection,
            ):  # not all have comments
                connection.comment(self.table, f"igspark results, format {VERSION}")

    def _columns(self) -> list[str] | None:
        with self._transaction() as connection:
            return connection.columns(self.table)

    def _transaction(self) -> AbstractContextManager[Connection]:
        return transaction(self.spark, self.options)


def _of_run(connection: Connection) -> str:
    return f"{connection.quoted('job')} = ? AND {connection.quoted('run_date')} = ?"


def _create(connection: Connection, table: str, schema: StructType) -> None:
    columns = ", ".join(_typed(connection, field) for field in schema)
    connection.update(f"CREATE TABLE {table} ({columns})")


def _typed(connection: Connection, field: Any) -> str:
    kind = connection.name_type if field.name == "job" else connection.type_for(field.dataType)
    return f"{connection.quoted(field.name)} {kind}"


def _with_lists(rows: pa.Table) -> pa.Table:
    for name in {"flags", "events"}.intersection(rows.column_names):
        lists = pa.array([json.loads(own or "[]") for own in rows[name].to_pylist()])
        rows = rows.drop_columns([name]).append_column(name, lists)
    return rows


def _storable(column: pa.ChunkedArray) -> pa.Array:
    """Lists as JSON. A NUL, which PostgreSQL can't hold, is spelled out."""
    if pa.types.is_list(column.type):
        return pa.array([json.dumps(own, default=str) for own in column.to_pylist()], pa.string())
    return pc.replace_substring(column, "\x00", r"\x00") if column.type == pa.string() else column
