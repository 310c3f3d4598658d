"""A job's input, one day at a time."""

import re
from collections.abc import Sequence
from dataclasses import fields
from datetime import date, timedelta
from functools import cached_property, partial, reduce
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from igspark.counting.columns import SourceColumn, columns_of
from igspark.errors import IgsparkError
from igspark.files.formats import is_hidden
from igspark.files.inputs import filtered, read_query, read_table
from igspark.files.options import ReadOptions
from igspark.files.reading import read
from igspark.jvm.storage import locate
from igspark.storage import Location
from igspark.warehouse.config import Input, has_run_date, with_run_date
from igspark.warehouse.database import count_database, read_database

# Folders that show a log says which of the files count, so that Spark must read from the root.
LOGS = {"_spark_metadata", "_delta_log"}


class Days:
    def __init__(self, spark: SparkSession, config: Input) -> None:
        self.spark, self.config = spark, config
        self._read_options = {own.name: getattr(config, own.name) for own in fields(ReadOptions)}
        query = config.jdbc.query if config.jdbc else config.sql
        self.is_parametrised = has_run_date(query or "")

    def rows_of(self, day: date) -> DataFrame | None:
        """None if the day is known to have no rows."""
        if not self.has_folders:
            return filtered(self.unfiltered(day), self.config.where)
        # Reading just the day's folder gives that day's own columns, and lists no other.
        folder = self.folder_of(day)
        if folder is None or not any(
            e.size or e.is_folder for e in folder.entries() if not is_hidden(e.name)
        ):
            return None
        df, value = read(self.spark, str(folder), **self._read_options), folder.name.split("=")[-1]
        dated = F.lit(int(value) if value.isdigit() else day)
        return filtered(df.withColumn(str(self.config.date_column), dated), self.config.where)

    def unfiltered(self, first: date, last: date | None = None, counts: bool = False) -> DataFrame:
        """With `counts`, a database gives only the number of rows of each date."""
        config, on_days = self.config, partial(self._between, first, last or first)
        if config.jdbc and counts:
            return on_days(count_database(self.spark, config.jdbc, first, config.date_column))
        if config.jdbc:
            return read_database(self.spark, config.jdbc, first, on_days)
        if config.sql and self.is_parametrised:
            # As a literal, since the parsers of Iceberg and Delta lose Spark's parameters.
            return on_days(read_query(self.spark, with_run_date(config.sql, f"DATE '{first}'")))
        return on_days(self._whole)

    @property
    def has_folders(self) -> bool:
        return bool(self._folders)

    def folder_of(self, day: date) -> Location | None:
        name = self._folders.get(f"{day:%Y%m%d}")
        return None if name is None else self._root / name

    def digits_in(self, df: DataFrame) -> Column:
        """Each row's day, as yyyymmdd."""
        text = self._date_column(df).reference().cast("string").substr(1, 10)
        return F.translate(text, "-/", "")

    def rows_between(self, days: Sequence[date]) -> DataFrame:
        frames = [df for day in days if (df := self.rows_of(day)) is not None]
        return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)

    @cached_property
    def _root(self) -> Location:
        return locate(self.spark, str(self.config.path))

    @cached_property
    def _folders(self) -> dict[str, str]:
        """The path's date partitions by their digits, if it has exactly one for each day."""
        if not (self.config.path and self.config.date_column):
            return {}
        prefix = f"{self.config.date_column.lower()}="
        if LOGS.intersection(names := self._root.names()):
            return {}
        names = [name for name in names if name.lower().startswith(prefix)]
        folders = {re.sub(r"[-/]", "", unquote(name[len(prefix) :])): name for name in names}
        are_days = len(folders) == len(names) and all(
            re.fullmatch(r"\d{8}|__HIVE.*", key) for key in folders
        )
        return folders if are_days else {}

    @cached_property
    def _whole(self) -> DataFrame:
        if self.config.sql:
            return read_query(self.spark, self.config.sql)
        if self.config.table:
            df = read_table(self.spark, self.config.table)
            self.spark.catalog.refreshTable(self.config.table)  # for files that arrived late
            return df
        return read(
            self.spark, str(self.config.path), **self._read_options | {"merge_schema": True}
        )

    def _date_column(self, df: DataFrame) -> SourceColumn:
        columns, names = columns_of(df)
        return columns[names.find(str(self.config.date_column), "The date_column")]

    def _between(self, first: date, last: date, df: DataFrame) -> DataFrame:
        if not self.config.date_column:
            return df
        column, end = self._date_column(df), last + timedelta(1)
        values, family = column.reference(), column.value_type and column.value_type.family
        if family == "date":
            return df.where(values.between(first, last))
        if family == "integer":
            return df.where(values.between(int(f"{first:%Y%m%d}"), int(f"{last:%Y%m%d}")))
        if family == "string":
            days = [first + timedelta(n) for n in range((end - first).days)]
            spellings = [f"{day:{form}}" for day in days for form in ("%Y%m%d", "%Y/%m/%d")]
            is_iso = (values >= str(first)) & (values < str(end)) & values.like("____-%")
            is_iso = values.startswith(str(first)) if first == last else is_iso
            return df.where(is_iso | values.isin(spellings))
        if family in ("timestamp", "timestamp_ntz"):
            start, stop = (F.lit(f"{own} 00:00:00").cast(column.data_type) for own in (first, end))
            return df.where((values >= start) & (values < stop))
        raise IgsparkError(
            f"The date_column {column.name!r} is of type {column.data_type.simpleString()}. "
            "Choose a column of dates."
        )
