"""Places that must not be read as they are, or written to."""

from collections.abc import Mapping
from itertools import combinations, product
from urllib.parse import unquote

from pyspark.sql import DataFrame

from igspark.errors import IgsparkError
from igspark.jvm.storage import locate
from igspark.storage import Location

TABLE_FORMATS = {"_delta_log": "delta", ".hoodie": "hudi"}  # by the folder that shows them


def refuse_table_format(root: Location) -> None:
    """Refuse a Delta or Hudi table, or a part of one, that is about to be read as plain Parquet."""
    folders = [root.resolved() if root.is_folder() else root.parent]
    while "=" in folders[-1].name:
        folders.append(folders[-1].parent)
    for folder, (sign, name) in product(folders, TABLE_FORMATS.items()):
        if (folder / sign).exists():
            raise IgsparkError(
                f"{folder} is a {name.title()} table, and reading it as Parquet would count "
                f"deleted rows. Read it with spark.read.format({name!r}), or name it with --table."
            )


def refuse_overwriting(outputs: Mapping[str, Location], df: DataFrame, path: str | None) -> None:
    """Refuse outputs, by name, that overlap each other or the input at `path` or behind `df`."""
    for (one, first), (other, second) in combinations(outputs.items(), 2):
        if first.overlaps(second):
            raise IgsparkError(
                f"{one} and {other} overlap at {second}. Give each a place of its own."
            )
    if not outputs:
        return
    if path is None:
        inputs = [_table_of(locate(df.sparkSession, unquote(uri))) for uri in df.inputFiles()[:64]]
    else:
        root = locate(df.sparkSession, path)
        inputs = [root] if root.exists() else root.matches()
    for name, output in outputs.items():
        if any(map(output.overlaps, inputs)):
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
