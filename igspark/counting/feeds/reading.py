"""What the readers of files share: a column comes as Spark would read it, or not at all."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.feeds import Obstacle
from igspark.counting.feeds.remote import REQUEST, RemoteFile
from igspark.counting.values import flatten, raw_integers
from igspark.jvm.relations import Field
from igspark.stores import Store, split_root

SMALL_FILE = 1 << 20  # bytes
DAMAGED = "is damaged: a page does not match its checksum. Write the file again."
# Since 1900, Spark's old and new calendars agree.
YEAR_1900 = {"date32[day]": -25_567, "timestamp[us]": -25_567 * 86_400_000_000}


class Stored(NamedTuple):
    """A column to read, and the type Spark gives it. None stands for an ML vector."""

    field: Field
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

    def __init__(
        self, columns: Mapping[int, Stored], case_sensitive: bool, stores: Mapping[str, Store]
    ) -> None:
        self.columns, self.case_sensitive, self._stores = columns, case_sensitive, stores
        self.leaves: dict[int, list[int]] = {}  # the places of each input's parts in the file
        self.layout = 0  # changes whenever tables read from now on may differ in kind
        self.trusts_old_dates = False
        self._remote: RemoteFile | None = None  # the open file, if it is read in requests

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
        self._path, self._remote = path, None
        if path.startswith("file:"):
            source, small = pa.OSFile(path.removeprefix("file:")), SMALL_FILE
        else:
            root, name = split_root(path)
            remote, small = RemoteFile(self._stores[root].open(name)), REQUEST // 2
            source, self._remote = pa.PythonFile(remote, "r"), remote if size > small else None
        if source.size() != size:
            raise Obstacle("a file is not the size that Spark listed")
        # One read, not one for each column.
        return pa.BufferReader(source.read_buffer(size)) if size <= small else source

    def _find_leaves(self, names: Sequence[str], ids: Mapping[str, int]) -> None:
        """From the name of the column that each leaf of the file belongs to, and columns' IDs."""
        fold = str if self.case_sensitive else str.lower
        found: dict[str | int | None, list[int]] = {}
        for leaf, name in enumerate(names):
            for key in (fold(name), ids.get(name)):
                found.setdefault(key, []).append(leaf)
        for number, ((name, field_id, has_default), kind) in self.columns.items():
            if field_id is not None and not ids:
                raise Obstacle("a file has no field IDs, as another program wrote it")
            leaves = found.get(fold(name) if field_id is None else field_id, [])
            if len(leaves) > (1 if kind else 4):
                raise Obstacle(f"a file has several columns named {name!r}", number)
            if has_default and not leaves:
                raise Obstacle(f"a file lacks {name!r}, which the table fills in", number)
            self.leaves[number] = leaves
        self.layout += 1


def as_spark_reads(
    values: pa.ChunkedArray | None, rows: int, column: Stored, number: int, trusts_old_dates: bool
) -> pa.Array:
    """A file's column in a form that the kernel takes for Spark's type."""
    name, wanted = column.field.name, column.type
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
