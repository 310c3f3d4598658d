"""A database connection through the driver's JVM, for what Spark's own writer can't do."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import Any

from igspark.jvm.failures import SPARK_ERRORS, java_causes

NO_SUCH_TABLE = ("42P01", "42S02", "42X05", "S0002", "42704")


class Connection:
    def __init__(self, jvm: Any, connection: Any) -> None:
        self._jvm, self._connection = jvm, connection

    def quoted(self, name: str) -> str:
        mark = self._connection.getMetaData().getIdentifierQuoteString()
        return f"{mark}{name}{mark}"

    def update(self, statement: str, *values: str | date) -> int:
        """Run a statement, and return the number of rows that it changed."""
        prepared = self._connection.prepareStatement(statement)
        for place, value in enumerate(values, 1):
            if isinstance(value, date):
                prepared.setDate(place, self._jvm.java.sql.Date.valueOf(value.isoformat()))
            else:
                prepared.setString(place, value)
        return int(prepared.executeUpdate())

    def columns(self, table: str) -> dict[str, str] | None:
        """Each column's SQL type, or None if there is no such table."""
        try:
            statement = self._connection.createStatement()
            found = statement.executeQuery(f"SELECT * FROM {table} WHERE 1 = 0").getMetaData()
        except SPARK_ERRORS as error:
            if sql_state(error)[0] in NO_SUCH_TABLE:
                return None
            raise
        places = range(1, found.getColumnCount() + 1)
        return {found.getColumnName(i): found.getColumnTypeName(i) for i in places}


@contextmanager
def transaction(spark: Any, options: Mapping[str, str]) -> Iterator[Connection]:
    """A connection whose work is committed if the block ends well, and otherwise undone."""
    jvm = spark._jvm
    if "driver" in options:  # Spark's registry also finds drivers that came with --jars
        registry = jvm.org.apache.spark.sql.execution.datasources.jdbc.DriverRegistry
        registry.register(options["driver"])
    connection = jvm.java.sql.DriverManager.getConnection(
        options["url"], options.get("user"), options.get("password")
    )
    try:
        connection.setAutoCommit(False)
        yield Connection(jvm, connection)
        connection.commit()
    finally:
        connection.rollback()
        connection.close()


def sql_state(error: BaseException) -> tuple[str, str]:
    """The SQL state behind an error, and what the database said. A missing driver has `driver`."""
    for cause in java_causes(error):
        said = str(cause.toString()).splitlines()[0]
        if "ClassNotFoundException" in said or "No suitable driver" in said:
            return "driver", said
        if "getSQLState" in dir(cause) and cause.getSQLState():
            return str(cause.getSQLState()), said
    return "", ""
