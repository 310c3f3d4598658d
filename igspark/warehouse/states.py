"""For each day, a digest that changes when its rows do, found without reading them all."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import date
from functools import reduce
from itertools import chain
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from igspark.files.formats import is_hidden
from igspark.jvm.listing import scanned_files, shows_files
from igspark.storage import Location
from igspark.text import TYPED_AS_TEXT
from igspark.warehouse.days import Days

NEVER = date(1901, 1, 1)  # a table that Spark reads alike even for this day belongs to no day


def states_of(days: Days, span: Sequence[date]) -> dict[date, str | None]:
    """None for a day that has no rows. The span is newest first."""
    if not span:
        return {}
    zone = days.spark.conf.get("spark.sql.session.timeZone")
    if days.has_folders:
        found: dict[date, Any] = {day: [*_files_in(days.folder_of(day))] for day in span}
    else:
        found = (not days.config.jdbc and _by_files(days, span)) or _by_rows(days, span)
    return {
        day: hashlib.sha256(repr([zone, found[day]]).encode()).hexdigest()
        if found.get(day)
        else None
        for day in span
    }


def _files_in(folder: Location | None) -> Iterator[Any]:
    for entry in folder.entries() if folder else ():
        if folder and not is_hidden(entry.name):
            inner = [*_files_in(folder / entry.name)] if entry.is_folder else entry.size and entry
            yield from [(entry.name, inner)] if inner else ()


def _by_files(days: Days, span: Sequence[date]) -> dict[date, Any]:
    """Empty unless Spark's plan shows which files belong to which day."""
    always = scanned_files(days.unfiltered(NEVER))
    if not scanned_files(days.unfiltered(span[0])) - always:
        return {}
    return {day: sorted(chain(*scanned_files(days.unfiltered(day)) - always)) for day in span}


def _by_rows(days: Days, span: Sequence[date]) -> dict[date, Any]:
    def summed(df: DataFrame, day: Any) -> DataFrame:
        rows, mark = F.lit(1), F.lit(0)
        if days.config.jdbc:
            rows = F.col(df.columns[-1])
        elif any(own.metadata.get(TYPED_AS_TEXT) for own in df.schema):  # read anew by each run
            mark = F.hash("*")
        elif shows_files(df):
            mark = F.hash(
                *(f"_metadata.file_{own}" for own in ("path", "size", "modification_time"))
            )
        return df.groupBy(day.alias("day")).agg(F.sum(rows).cast("long"), F.sum(mark))

    if days.is_parametrised:
        parts = [summed(days.unfiltered(day, counts=True), F.lit(f"{day:%Y%m%d}")) for day in span]
    else:
        whole = days.unfiltered(span[-1], span[0], counts=True)
        parts = [summed(whole, days.digits_in(whole))]
    found = {
        day: rest for day, *rest in reduce(lambda a, b: a.union(b), parts).collect() if rest[0]
    }
    return {day: found.get(f"{day:%Y%m%d}") for day in span}
