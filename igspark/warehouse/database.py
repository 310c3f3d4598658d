"""Reading a database through JDBC."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from igspark.counting.columns import Names, columns_of
from igspark.errors import IgsparkError
from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.jdbc import sql_state, transaction
from igspark.warehouse.config import DatabaseInput, with_run_date

FETCH_ROWS = "10000"  # PostgreSQL's driver would otherwise fetch a whole partition at once
# SQL states that a user can mend: credentials, database name, and syntax or access.
MENDABLE_STATES = ("28", "3D", "3F", "42")


def read_database(
    spark: SparkSession, config: DatabaseInput, day: date, of_day: Callable[[DataFrame], DataFrame]
) -> DataFrame:
    options = config.spark_options() | {"dbtable": _source(config, day), "fetchsize": FETCH_ROWS}
    with explained("input"):
        with transaction(spark, options):  # which refuses a database that Spark would misread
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


def count_database(
    spark: SparkSession, config: DatabaseInput, day: date, date_column: str | None
) -> DataFrame:
    """The number of rows, for each value of any date column."""
    source, options, keys = _source(config, day), config.spark_options(), []
    with explained("input"):
        if date_column:
            with transaction(spark, options) as connection:
                names = Names(connection.columns(source) or [])
                keys = [connection.quoted(names.names[names.find(date_column, "The date_column")])]
        query = f"SELECT {', '.join([*keys, 'COUNT(*) AS igspark_rows'])} FROM {source}"
        query += "".join(f" GROUP BY {key}" for key in keys)
        return spark.read.load(format="jdbc", dbtable=f"({query}) igspark_sizes", **options)


def _source(config: DatabaseInput, day: date) -> str:
    # Every JDBC driver turns this escape into its own database's date.
    query = with_run_date(config.query or "", f"{{d '{day.isoformat()}'}}")
    return config.table or f"({query}\n) igspark_input"


@contextmanager
def explained(role: str) -> Iterator[None]:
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
