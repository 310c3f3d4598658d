"""Results kept as Parquet in a folder: one file for each job and date."""

import io
import random
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, timedelta
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from igspark.errors import IgsparkError, listing
from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.versions import collect_batches
from igspark.storage import Location

VERSION = 2
TRIES = 10
VERSION_KEY = b"igspark.results"
# Spark takes a folder's columns from this file, so jobs with other segments can share a folder.
SCHEMA_FILE = "_common_metadata"
RUN_FILE = re.compile(r"(.+)--(\d{4}-\d\d-\d\d)\.parquet")


class Results(Protocol):
    """Making one checks that the destination is new, or holds nothing but igspark's results."""

    def earlier(self, job: str, before: date, runs: int) -> list[pa.Table]:
        """The job's latest runs before a date, oldest first."""

    def replace(self, job: str, day: date, rows: pa.Table, began: float) -> None:
        """It also clears away what runs that were killed before `began` left behind."""


class FolderResults:
    def __init__(self, folder: Location) -> None:
        self.folder = folder
        names = [name for name in folder.names() if name[0] != "." and name != SCHEMA_FILE]
        foreign = [name for name in names if not RUN_FILE.fullmatch(name) and name != "_SUCCESS"]
        if foreign or (folder.exists() and not folder.is_folder()):
            raise IgsparkError(
                f"The output {folder} holds data that igspark did not write "
                f"({listing(foreign or [folder.name], 3)}). Give a new or empty folder."
            )
        self._runs = [found for name in names if (found := RUN_FILE.fullmatch(name))]
        if self._schema() is None and self._runs:
            self._read(self._runs[0][0])

    def earlier(self, job: str, before: date, runs: int) -> list[pa.Table]:
        names = [own[0] for own in self._runs if own[1] == job and own[2] < before.isoformat()]
        return [self._read(name).read(use_threads=False) for name in names[-runs:]]

    def replace(self, job: str, day: date, rows: pa.Table, began: float) -> None:
        rows = rows.replace_schema_metadata({VERSION_KEY: str(VERSION)})
        known, name = self._schema(), f"{job}--{day}.parquet"
        others = (
            [known]
            if known
            else [self._read(own[0]).schema_arrow for own in self._runs if own[0] != name]
        )
        try:
            schema = pa.unify_schemas([*others, rows.schema]).with_metadata(rows.schema.metadata)
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise IgsparkError(
                f"A segment column's type differs from earlier results in {self.folder} "
                f"({error}). Cast it, or give a new output."
            ) from None
        if known is None or len(schema) > len(known):
            (self.folder / SCHEMA_FILE).write(parquet_bytes(schema.empty_table()))
        (self.folder / name).write(parquet_bytes(rows))
        self.folder.sweep(began)

    def _schema(self) -> pa.Schema | None:
        """None if it is damaged too, since the runs' own files can mend it."""
        file = self.folder / SCHEMA_FILE
        with suppress(pa.ArrowException):
            if file.exists():
                return self._checked(pq.read_schema(pa.BufferReader(file.read())))
        return None

    def _read(self, name: str) -> pq.ParquetFile:
        try:
            file = pq.ParquetFile(pa.BufferReader((self.folder / name).read()))
        except pa.ArrowException:
            raise IgsparkError(
                f"{self.folder / name} is damaged. Run that date again, or delete the file."
            ) from None
        self._checked(file.schema_arrow)
        return file

    def _checked(self, schema: pa.Schema) -> pa.Schema:
        version = (schema.metadata or {}).get(VERSION_KEY)
        if version is None or int(version) > VERSION:
            raise IgsparkError(
                f"The output {self.folder} holds data that this igspark did not write. "
                "Give a new folder, or upgrade igspark."
            )
        return schema


def latest_runs(results: DataFrame, job: str, before: date, runs: int) -> list[pa.Table]:
    """Oldest first."""
    rows = results.where((F.col("job") == job) & (F.col("run_date") < before))
    # The run dates of a daily job are known, so that older rows need not be looked at.
    recent = rows.where(F.col("run_date") >= before - timedelta(runs))
    for own in (recent, rows):
        days = sorted(row.run_date for row in own.select("run_date").distinct().collect())[-runs:]
        if len(days) == runs:
            break
    if not (batches := days and collect_batches(rows.where(F.col("run_date") >= days[0]))):
        return []
    found = pa.Table.from_batches(batches)
    return [found.filter(pc.equal(found["run_date"], day)) for day in days]


def until_it_wins(write: Callable[[], None], lost_a_race: Callable[[Exception], bool]) -> None:
    """Write again, after a pause, for as long as other runs get there first."""
    for left in reversed(range(TRIES)):
        try:
            return write()
        except SPARK_ERRORS as error:
            if not (left and lost_a_race(error)):
                raise
            time.sleep(random.random())


def refuse_foreign_columns(table: str, columns: Iterable[str]) -> None:
    if not {"job", "run_date", "rank", "feature", "adjusted_gain"} <= set(columns):
        raise IgsparkError(
            f"The table {table} holds data that igspark did not write. Name a new table."
        )


def parquet_bytes(table: pa.Table) -> bytes:
    written = io.BytesIO()
    pq.write_table(table, written)
    return written.getvalue()
