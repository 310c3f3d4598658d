"""What the readers of files share: a column comes as Spark would read it, or not at all."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs

from igspark.counting.feeds import Obstacle
from igspark.counting.values import flatten, raw_integers

SMALL_FILE = 1 << 20  # bytes
DAMAGED = "is damaged: a page does not match its checksum. Write the file again."
# Since 1900, Spark's old and new calendars agree.
YEAR_1900 = {"date32[day]": -25_567, "timestamp[us]": -25_567 * 86_400_000_000}


class Stored(NamedTuple):
    """A column to read: its name, and the type Spark gives it. None stands for an ML vector."""

    name: str
    type: pa.DataType | None


class Stretch(NamedTuple):
    """Consecutive rows of one row group, few enough for any one column of them to fit in memory."""

    group: int
    part: int
    first_row: int
    rows: int
    size: int  # about how many bytes its texts and vectors take
    step: int  # the rows of each stretch of its group; 0 if it is the only one


class Reader(ABC):
    """Reads one file after another."""

    def __init__(self, columns: Mapping[int, Stored], case_sensitive: bool) -> None:
        self.columns, self.case_sensitive = columns, case_sensitive
        self.leaves: dict[int, list[int]] = {}  # the places of each input's parts in the file
        self.layout = 0  # changes whenever tables read from now on may differ in kind
        self.trusts_old_dates = False
        self._filesystem = cache(lambda root: pyarrow.fs.FileSystem.from_uri(root)[0])

    @abstractmethod
    def open(self, path: str, size: int) -> list[Stretch]: ...

    @abstractmethod
    def table(self, stretch: Stretch, numbers: Sequence[int]) -> pa.Table:
        """These inputs, which the file must have, in this order, for a whole row group."""

    def column(self, stretch: Stretch, number: int) -> pa.ChunkedArray | None:
        """One input, or None if the file lacks it."""
        return self.table(stretch, [number]).column(0) if self.leaves[number] else None

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            said = str(error).strip().partition("\n")[0]
            if "CRC checksum" in said:
                raise Obstacle(f"{self._path} {DAMAGED}") from error
            raise Obstacle(f"pyarrow could not read the files ({said})") from error

    def _source(self, path: str, size: int) -> pa.NativeFile:
        self._path = path
        scheme, _, rest = path.partition(":")
        if scheme == "file":
            source = pa.OSFile(rest)
        else:
            authority, _, name = rest.removeprefix("//").partition("/")
            store = self._filesystem(f"{scheme.replace('s3a', 's3')}://{authority}/")
            source = store.open_input_file(
                f"/{name}" if scheme == "hdfs" else f"{authority}/{name}"
            )
        if source.size() != size:
            raise Obstacle("a file is not the size that Spark listed")
        # One read, not one for each column.
        return pa.BufferReader(source.read_buffer()) if size <= SMALL_FILE else source

    def _find_leaves(self, names: Sequence[str]) -> None:
        """From the name of the column that each leaf of the file belongs to."""
        fold = str if self.case_sensitive else str.lower
        found: dict[str, list[int]] = {}
        for leaf, name in enumerate(names):
            found.setdefault(fold(name), []).append(leaf)
        for number, (name, kind) in self.columns.items():
            leaves = self.leaves[number] = found.get(fold(name), [])
            if len(leaves) > (1 if kind else 4):
                raise Obstacle(f"a file has several columns named {name!r}", number)
        self.layout += 1


def as_spark_reads(
    values: pa.ChunkedArray | None, rows: int, column: Stored, number: int, trusts_old_dates: bool
) -> pa.Array:
    """A file's column in a form that the kernel takes for Spark's type."""
    name, wanted = column
    if wanted is None and values is not None and pa.types.is_struct(values.type):
        return flatten(values)
    if wanted is not None and (values is None or pa.types.is_null(values.type)):
        return pa.nulls(rows, wanted)
    if values is None or wanted is None or not _widens_to(values.type, wanted):
        raise Obstacle(f"a file stores {name!r} in a type that Spark converts its own way", number)
    try:
        if pa.types.is_dictionary(values.type):
            # pyarrow drops a value that a dictionary repeats, but does not renumber the others.
            for chunk in values.chunks:
                if raw_integers(chunk.indices).max(initial=0) >= len(chunk.dictionary):
                    pa.DictionaryArray.from_arrays(chunk.indices, chunk.dictionary, safe=True)
        cast = pa.types.is_temporal(wanted) or pa.types.is_decimal(wanted)
        cast = cast or pa.types.is_unsigned_integer(values.type)
        values = flatten(values.cast(wanted) if cast else values)
    except pa.ArrowException as error:
        raise Obstacle(f"pyarrow reads {name!r} its own way", number) from error
    if pa.types.is_temporal(wanted) and not trusts_old_dates:
        earliest = pc.min(values).value
        if earliest is not None and earliest < YEAR_1900[str(wanted)]:
            raise Obstacle(f"{name!r} has dates before 1900, maybe in the old calendar", number)
    return values


def _widens_to(stored: pa.DataType, wanted: pa.DataType) -> bool:
    types = pa.types
    if types.is_dictionary(stored):
        return types.is_string(wanted) and _widens_to(stored.value_type, wanted)
    if types.is_string(wanted):
        return stored in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
    if types.is_integer(wanted) and types.is_integer(stored):
        return bool(stored.bit_width + types.is_unsigned_integer(stored) <= wanted.bit_width)
    if types.is_decimal(wanted) and types.is_decimal(stored):
        return bool(stored.scale == wanted.scale and stored.precision <= wanted.precision)
    if types.is_timestamp(wanted):
        return types.is_timestamp(stored) and stored.unit in ("ms", "us")
    widenings = (pa.float32(), pa.float64()), (pa.uint64(), pa.decimal128(20, 0))
    return stored == wanted or (stored, wanted) in widenings
