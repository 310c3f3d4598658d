"""Places that must not be read as they are, or written to."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import combinations
from urllib.parse import unquote

from pyspark.sql import DataFrame

from igspark.errors import IgsparkError
from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.storage import locate
from igspark.storage import Location

TABLE_FORMATS = {"_delta_log": "delta", ".hoodie": "hudi"}  # by the folder that shows them


def table_format_of(folder: Location) -> str | None:
    """That of a table whose root this is."""
    if not folder.is_folder():  # HDFS refuses to look below a file
        return None
    if any(name.endswith(".metadata.json") for name in (folder / "metadata").names()):
        return "iceberg"
    return _by_sign(folder)


def refuse_table_formats(roots: Iterable[Location]) -> None:
    """Refuse a table with a log, or a part of one, that is about to be read as plain Parquet."""
    seen: set[str] = set()
    for root in roots:
        folders = [root.resolved() if root.is_folder() else root.parent]
        while "=" in folders[-1].name:
            folders.append(folders[-1].parent)
        found = [(own, _by_sign(own)) for own in folders if str(own) not in seen]
        if found and folders[-1].name == "data":  # where Iceberg keeps its files
            with suppress(*SPARK_ERRORS):  # as when the user may list nothing above
                found.append((folders[-1].parent, table_format_of(folders[-1].parent)))
        seen.update(map(str, folders))
        for folder, name in found:
            if name:
                raise IgsparkError(
                    f"{folder} is {'an' if name == 'iceberg' else 'a'} {name.title()} table, and "
                    "reading it as Parquet would count deleted rows. Read it with "
                    f"spark.read.format({name!r}), or name it with --table."
                )


def _by_sign(folder: Location) -> str | None:
    return next((name for sign, name in TABLE_FORMATS.items() if (folder / sign).is_folder()), None)


def refuse_overwriting(outputs: Mapping[str, Location], df: DataFrame, path: str | None) -> None:
    """Refuse outputs, by name, that overlap each other or the input at `path` or behind `df`."""
    for (one, first), (other, second) in combinations(outputs.items(), 2):
        if first.overlaps(second):
            raise IgsparkError(
                f"{one} and {other} overlap at {second}. Give each a place of its own."
            )
    if not outputs:
        return
    patterns = list[Location]()
    if path is None:
        inputs = [_table_of(locate(df.sparkSession, unquote(uri))) for uri in df.inputFiles()[:64]]
    else:
        root = locate(df.sparkSession, path)
        inputs, patterns = ([root], []) if root.exists() else (root.matches(), [root])
    for name, output in outputs.items():
        if any(map(output.overlaps, inputs)) or any(map(output.is_matched_by, patterns)):
            raise IgsparkError(
                f"{name} ({output}) overlaps the input, and would overwrite or join it. "
                "Give another path."
            )


def _table_of(file: Location) -> Location:
    """The folder of which a file is evidently one part; else the file."""
    place = file.parent if file.name.startswith("part-") or "=" in file.parent.name else file
    while place is not file and "=" in place.name:
        place = place.parent
    return place
