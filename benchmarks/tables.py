"""Synthetic tables, written once into benchmarks/data. The label is `y`."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq

DATA = Path(__file__).parent.resolve() / "data"
VALUES = (2, 5, 12, 30)


@dataclass(frozen=True)
class Shape:
    rows: int = 4_000_000
    columns: int = 100
    kinds: tuple[str, ...] = ("string", "int")  # dealt out in turn
    files: int = 4
    classes: int = 2
    nulls: float = 0
    ids: int = 0
    has_key: bool = False
    compression: str = "snappy"
    dictionary: bool = True
    format: str = "parquet"
    by_day: bool = False


MIXED = Shape()
SHAPES = {
    "mixed": MIXED,
    "ints": Shape(kinds=("int",)),
    "wide": Shape(100_000, 2000, ("int",), files=2),
    "40M rows": Shape(40_000_000, files=40),
    "5,000 columns": Shape(200_000, 5000, files=2),
    "5,000 files": Shape(1_000_000, files=5000),
    "one row group": Shape(files=1),
    "zstd": Shape(compression="zstd"),
    "no dictionary": Shape(dictionary=False),
    "half null": Shape(nulls=0.5),
    "500 classes": Shape(classes=500),
    "three IDs": Shape(ids=3),
    "keyed": Shape(has_key=True),
    "15 rows": Shape(15, 4, files=1),
    "1,000 columns": Shape(columns=1000),
    "doubles": Shape(2_000_000, 50, ("double",), files=2),
    "wide doubles": Shape(100_000, 2000, ("double",), files=2),
    "tree": Shape(kinds=("string", "int", "double", "int")),
    "orc": replace(MIXED, format="orc"),
    "csv": Shape(1_000_000, files=1, format="csv"),
    "200,000 rows of CSV": Shape(200_000, files=1, format="csv"),
    "2M rows of CSV": Shape(2_000_000, files=2, format="csv"),
    "200,000 rows of JSON": Shape(200_000, files=1, format="json"),
    "28 days": Shape(28_000_000, files=28, by_day=True),
    **{
        f"28 days of {rows:,} doubles": Shape(28 * rows, 40, ("double",), files=28, by_day=True)
        for rows in (2000, 20_000, 300_000)
    },
}


def path_of(name: str) -> str:
    shape, folder = SHAPES[name], DATA / "".join(c for c in name if c.isalnum())
    if not folder.exists():
        draft = DATA / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        for number in range(shape.files):
            own = draft / f"dt=2027-01-{number + 1:02}" if shape.by_day else draft
            own.mkdir(parents=True, exist_ok=True)
            _write(rows_of(shape, number), shape, own / f"part-{number}.{shape.format}")
        draft.rename(folder)
    return str(folder)


def written(name: str, tables: Iterable[pa.Table]) -> str:
    """A folder with each table as a Parquet file of one row group."""
    folder, draft = DATA / name, DATA / "draft"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for number, table in enumerate(tables):
            pq.write_table(table, draft / f"{number}.parquet", row_group_size=len(table))
        draft.rename(folder)
    return str(folder)


def rows_of(shape: Shape, number: int) -> pa.Table:
    rng, rows = np.random.default_rng(number), shape.rows // shape.files
    y = rng.integers(0, shape.classes, rows, dtype=np.int32)
    columns = {}
    for place in range(shape.columns):
        kind, values = shape.kinds[place % len(shape.kinds)], VALUES[place // len(shape.kinds) % 4]
        codes = rng.integers(0, values, rows, dtype=np.int32)
        if place < 20:  # these tell something about the label
            codes = np.where(rng.random(rows) < 0.3 / (1 + place), y % values, codes)
        mask = rng.random(rows) < shape.nulls if shape.nulls else None
        if place < shape.ids:
            column = pa.array(rng.permutation(rows) + (number + 1000) * 10**7).cast(pa.string())
        elif kind == "double":
            column = pa.array(rng.normal(size=rows) + y / (1 + place), mask=mask)
        elif kind == "string":
            column = pa.DictionaryArray.from_arrays(
                codes, [f"value{n}" for n in range(values)], mask
            )
        else:
            column = pa.array(codes, mask=mask)
        columns[f"x{place}"] = column
    if shape.has_key:
        columns["key"] = rng.permutation(rows) * shape.files + number
    return pa.table(columns | {"y": y})


def labels() -> str:
    """Those of nine in ten rows of the keyed table, in another order."""
    rows = pq.read_table(path_of("keyed"), columns=["key", "y"])
    rows = rows.take(np.random.default_rng(0).permutation(len(rows))[: len(rows) // 10 * 9])
    return written("labels", [rows[: len(rows) // 2], rows[len(rows) // 2 :]])


def _write(table: pa.Table, shape: Shape, file: Path) -> None:
    if shape.format == "parquet":
        options = {"compression": shape.compression, "use_dictionary": shape.dictionary}
        pq.write_table(table, file, row_group_size=len(table), store_schema=False, **options)
        return
    plain = [c.cast(pa.string()) if pa.types.is_dictionary(c.type) else c for c in table.columns]
    table = pa.table(plain, table.column_names)
    if shape.format == "orc":
        pyarrow.orc.write_table(
            table, file, compression="snappy", dictionary_key_size_threshold=0.8
        )
    elif shape.format == "json":
        table.to_pandas().to_json(file, orient="records", lines=True)
    else:
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(quoting_style="none"))
