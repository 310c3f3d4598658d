"""The inputs that commands and jobs name in text: tables, queries and filters."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from igspark.errors import IgsparkError
from igspark.jvm.failures import gist


def read_table(spark: SparkSession, name: str) -> DataFrame:
    with _blamed_on(f"The table {name!r}"):
        return _analysed(spark.table(name))


def read_query(spark: SparkSession, query: str) -> DataFrame:
    with _blamed_on("The query"):
        return _analysed(spark.sql(query))


def filtered(df: DataFrame, where: str | None) -> DataFrame:
    with _blamed_on(f"The filter {where!r}"):
        return _analysed(df.where(where)) if where else df


def _analysed(df: DataFrame) -> DataFrame:
    _ = df.schema  # Spark Connect finds mistakes only when asked
    return df


@contextmanager
def _blamed_on(what: str) -> Iterator[None]:
    try:
        yield
    except AnalysisException as error:
        raise IgsparkError(f"{what} can't be used: {gist(error)}") from None
