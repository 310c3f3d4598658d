"""A job's input, one day at a time."""

import re
from collections.abc import Sequence
from dataclasses import fields
from datetime import date, datetime, time, timedelta
from functools import cached_property, reduce
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from igspark.counting.columns import columns_of
from igspark.errors import IgsparkError
from igspark.files.inputs import filtered, read_query, read_table
from igspark.files.options import ReadOptions
from igspark.files.reading import read
from igspark.jvm.storage import locate
from igspark.storage import Location
from igspark.warehouse.config import RUN_DATE, Input
from igspark.warehouse.database import read_database


class Days:
    def __init__(self, spark: SparkSession, config: Input) -> None:
        self.spark, self.config = spark, config
        self._read_options = {own.name: getattr(config, own.name) for own in fields(ReadOptions)}

    def rows_of(self, day: date) -> DataFrame | None:
        """None if the day is known to have no rows."""
        config = self.config
        if config.date_column and self._folders:
            # Reading just the day's folder gives that day's own columns, and lists no other.
            name = self._folders.get(f"{day:%Y%m%d}")
            if name is None or not any(
                e.size or e.is_folder
                for e in (self._root / name).entries()
                if e.name[0] not in "._"
            ):
                return None
            df = read(self.spark, str(self._root / name), **self._read_options)
            value = name.partition("=")[2]
            return filtered(
                df.withColumn(config.date_column, F.lit(int(value) if value.isdigit() else day)),
                config.where,
            )
        if config.jdbc:
            return filtered(
                read_database(self.spark, config.jdbc, day, lambda df: self._on(df, day)),
                config.where,
            )
        if config.sql:
            df = read_query(
                self.spark, config.sql, {"run_date": day} if RUN_DATE.search(config.sql) else None
            )
        else:
            df = self._whole
        return filtered(self._on(df, day), config.where)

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
        names = [
            entry.name for entry in self._root.entries() if entry.name.lower().startswith(prefix)
        ]
        folders = {re.sub(r"[-/]", "", unquote(name[len(prefix) :])): name for name in names}
        are_days = len(folders) == len(names) and all(
            re.fullmatch(r"\d{8}|__HIVE.*", key) for key in folders
        )
        return folders if are_days else {}

    @cached_property
    def _whole(self) -> DataFrame:
        if self.config.table:
            df = read_table(self.spark, self.config.table)
            self.spark.catalog.refreshTable(self.config.table)  # for files that arrived late
            return df
        return read(
            self.spark, str(self.config.path), **self._read_options | {"merge_schema": True}
        )

    def _on(self, df: DataFrame, day: date) -> DataFrame:
        if not self.config.date_column:
            return df
        columns, names = columns_of(df)
        column = columns[names.find(self.config.date_column, "The date_column")]
        values, family = column.reference(), column.value_type and column.value_type.family
        if family == "date":
            return df.where(values == day)
        if family == "integer":
            return df.where(values == int(f"{day:%Y%m%d}"))
        if family == "string":
            return df.where(
                values.startswith(day.isoformat()) | values.isin(f"{day:%Y%m%d}", f"{day:%Y/%m/%d}")
            )
        if family in ("timestamp", "timestamp_ntz"):
            start, end = (
                F.lit(str(datetime.combine(own, time()))).cast(column.data_type)
                for own in (day, day + timedelta(1))
            )
            return df.where((values >= start) & (values < end))
        raise IgsparkError(
            f"The date_column {column.name!r} is of type {column.data_type.simpleString()}. "
            "Choose a column of dates."
        )
