"""A database connection through the driver's JVM, for what Spark's own writer can't do."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any

from pyspark.sql.types import DataType, DoubleType

from igspark.errors import IgsparkError
from igspark.jvm.failures import SPARK_ERRORS, java_causes

NO_SUCH_TABLE = ("42P01", "42S02", "42X05", "42Y07", "S0002", "42704")
SERIALIZABLE = 8


class Connection:
    def __init__(self, spark: Any, connection: Any, url: str) -> None:
        self._spark, self._connection = spark, connection
        self._dialect = spark._jvm.org.apache.spark.sql.jdbc.JdbcDialects.get(url)

    def quoted(self, name: str) -> str:
        return str(self._dialect.quoteIdentifier(name))

    @property
    def is_understood(self) -> bool:
        """Whether Spark quotes names as this database does. If not, it may take them for texts."""
        quote = self._connection.getMetaData().getIdentifierQuoteString()
        return self.quoted("a") in (f"{quote}a{quote}", "[a]")

    def numbers(self, query: str, *values: str | date) -> list[float | None]:
        """Those of the first row."""
        found = self._prepared(query, values).executeQuery()
        found.next()
        places = range(1, found.getMetaData().getColumnCount() + 1)
        return [None if found.getObject(n) is None else found.getDouble(n) for n in places]

    @property
    def name_type(self) -> str:
        """For short text that is compared. MySQL's would take `churn` and `CHURN` for one."""
        is_mysql = self._connection.getMetaData().getDatabaseProductName() in ("MySQL", "MariaDB")
        return "VARCHAR(256)" + " CHARACTER SET utf8mb4 COLLATE utf8mb4_bin" * is_mysql

    def type_for(self, kind: DataType) -> str:
        if kind == DoubleType():  # Spark's choice for Oracle has four decimal places
            return "DOUBLE PRECISION"
        utils = self._spark._jvm.org.apache.spark.sql.execution.datasources.jdbc.JdbcUtils
        own = self._spark._jsparkSession.parseDataType(kind.json())
        return str(utils.getJdbcType(own, self._dialect).databaseTypeDefinition())

    def comment(self, table: str, text: str) -> None:
        self.update(self._dialect.getTableCommentQuery(table, text))

    def update(self, statement: str, *values: str | date) -> int:
        """Run a statement, and return the number of rows that it changed."""
        return int(self._prepared(statement, values).executeUpdate())

    def columns(self, table: str) -> list[str] | None:
        """None if there is no such table."""
        try:
            statement = self._connection.createStatement()
            found = statement.executeQuery(f"SELECT * FROM {table} WHERE 1 = 0").getMetaData()
        except SPARK_ERRORS as error:
            if sql_state(error)[0] in NO_SUCH_TABLE:
                return None
            raise
        return [found.getColumnLabel(place + 1) for place in range(found.getColumnCount())]

    def tables_like(self, pattern: str) -> list[str]:
        names = []
        for spelled in (pattern.lower(), pattern.upper()):
            found = self._connection.getMetaData().getTables(None, None, spelled, None)
            while found.next():
                names.append(found.getString("TABLE_NAME"))
        return names

    def _prepared(self, statement: str, values: Sequence[str | date]) -> Any:
        prepared = self._connection.prepareStatement(statement)
        for place, value in enumerate(values, 1):
            if isinstance(value, date):
                prepared.setDate(place, self._spark._jvm.java.sql.Date.valueOf(value.isoformat()))
            else:
                prepared.setString(place, value)
        return prepared


@contextmanager
def transaction(
    spark: Any, options: Mapping[str, str], alone: bool = False
) -> Iterator[Connection]:
    """Its work is committed if the block ends well. With `alone`, as if no other were running."""
    jvm = spark._jvm
    if "driver" in options:  # Spark's registry also finds drivers that came with --jars
        registry = jvm.org.apache.spark.sql.execution.datasources.jdbc.DriverRegistry
        registry.register(options["driver"])
    connection = jvm.java.sql.DriverManager.getConnection(
        options["url"], options.get("user"), options.get("password")
    )
    try:
        if alone:
            connection.setTransactionIsolation(SERIALIZABLE)
        connection.setAutoCommit(False)
        if not (opened := Connection(spark, connection, options["url"])).is_understood:
            raise IgsparkError(
                "Spark does not know how this database quotes names, and would misread them. "
                "Give Spark a JdbcDialect for it, or use a table in the catalog."
            )
        yield opened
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
