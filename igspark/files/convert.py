"""Text files to one Parquet file: parsed once, checked in full, and typed by all their cells."""

import codecs
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from igspark.errors import IgsparkError, listing, suggestion
from igspark.files.cells import ColumnType
from igspark.files.grids import csv_batches, excel_batches, json_batches
from igspark.files.options import ReadOptions
from igspark.jvm.failures import gist

BATCHES = {"csv": csv_batches, "excel": excel_batches, "json": json_batches}
GROUP_CELLS = 1 << 24
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def convert(
    files: Sequence[tuple[Path, Mapping[str, str]]], kind: str, options: ReadOptions, scratch: Path
) -> Path:
    """Convert files, each given with its partition folders' values, into a file in `scratch`."""
    try:
        codecs.lookup(options.encoding)
    except LookupError:
        raise IgsparkError(
            f"There is no encoding {options.encoding!r}. Try utf-8, cp1252 or gbk."
        ) from None
    columns: dict[str, ColumnType] = {}
    named: set[str] = set()
    spool, target = scratch / "cells.arrow", scratch / "table.parquet"
    batches = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        with pa.OSFile(str(spool), "wb") as sink:
            for batch in _batches(files, kind, options):
                coded = _without_empty_rows(
                    list(pool.map(pc.dictionary_encode, batch.columns)), batch
                )
                keys = [name.lower() for name in batch.schema.names]
                for key, name, cells in zip(keys, batch.schema.names, coded, strict=True):
                    if key not in columns:
                        columns[key] = ColumnType(name, options)
                    if not name.startswith("#") or any(
                        text.strip() for text in cells.dictionary[:8].drop_null().to_pylist()
                    ):
                        named.add(key)
                list(
                    pool.map(
                        ColumnType.observe,
                        map(columns.get, keys),
                        [cells.dictionary for cells in coded],
                    )
                )
                own = pa.record_batch(coded, keys)
                with pa.ipc.new_stream(
                    sink, own.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
                ) as stream:
                    stream.write_batch(own)
                batches += 1
        if not batches:
            raise IgsparkError(
                f"{files[0][0].name} has no rows. Check the path, and skip_rows if it is given."
            )
        for name in options.text_columns:
            if name.lower() not in columns:
                raise IgsparkError(
                    f"text_columns names {name!r}, which the file lacks. "
                    f"{suggestion(name, (c.name for c in columns.values()))}"
                )

        kept = {key: (column, column.settle()) for key, column in columns.items() if key in named}
        _write(spool, batches, kept, target, pool)
    spool.unlink()
    return target


def _batches(
    files: Sequence[tuple[Path, Mapping[str, str]]], kind: str, options: ReadOptions
) -> Iterator[pa.RecordBatch]:
    first: set[str] | None = None
    for path, partition in files:
        try:
            for batch in BATCHES[kind](path, options):
                names = {name.lower() for name in batch.schema.names}
                if len(names) < batch.num_columns:
                    raise IgsparkError(
                        f"{path.name} has keys that differ only in letter case. Rename one."
                    )
                first = names if first is None else first
                odd = sorted(name for name in names ^ first if not name.startswith("#"))
                if odd and kind != "json":
                    raise IgsparkError(
                        f"{path.name} and {files[0][0].name} differ in the columns "
                        f"{listing(odd)}. Read files with the same columns together."
                    )
                folders = {
                    key: "" if value == HIVE_NULL else unquote(value)
                    for key, value in partition.items()
                    if key.lower() not in names
                }
                extra = [pa.repeat(value, len(batch)) for value in folders.values()]
                yield pa.record_batch(
                    [*batch.columns, *extra],
                    [*batch.schema.names, *folders],
                    metadata={"own": str(batch.num_columns)},
                )
        except UnicodeError as error:
            raise IgsparkError(
                f"{path.name} is not {options.encoding} text ({getattr(error, 'reason', error)}). "
                "Give its encoding "
                "(--encoding cp1252, gbk or utf-16), or its format (--input-format)."
            ) from None
        except OSError as error:
            raise IgsparkError(
                f"{path.name} could not be read: {gist(error)}. Check that it is whole."
            ) from None


def _without_empty_rows(coded: list[pa.Array], batch: pa.RecordBatch) -> list[pa.Array]:
    filled = []
    for cells in coded[: int(batch.schema.metadata[b"own"])]:
        has_text = pc.not_equal(pc.utf8_trim_whitespace(cells.dictionary), "")
        if not cells.null_count and pc.all(has_text).as_py():
            return coded
        filled.append(has_text.take(cells.indices).fill_null(False))
    keep = reduce(pc.or_, filled)
    return [cells.filter(keep) for cells in coded]


def _write(
    spool: Path,
    batches: int,
    columns: Mapping[str, tuple[ColumnType, pa.DataType]],
    target: Path,
    pool: ThreadPoolExecutor,
) -> None:
    def typed(batch: pa.RecordBatch, key: str) -> pa.Array:
        column, wanted = columns[key]
        if batch.schema.get_field_index(key) < 0:
            return pa.nulls(len(batch), wanted)
        cells = batch.column(key)
        return column.convert(cells.dictionary, wanted).take(cells.indices)

    schema = pa.schema([(column.name, wanted) for column, wanted in columns.values()])
    held: list[pa.RecordBatch] = []
    with (
        pa.OSFile(str(spool)) as source,
        pq.ParquetWriter(target, schema, write_statistics=False) as writer,
    ):
        for number in range(1, batches + 1):
            (batch,) = pa.ipc.open_stream(source)
            held.append(
                pa.record_batch(
                    list(pool.map(typed, [batch] * len(columns), columns)), schema=schema
                )
            )
            if number == batches or sum(map(len, held)) * len(columns) >= GROUP_CELLS:
                writer.write_table(pa.Table.from_batches(held))
                held = []
