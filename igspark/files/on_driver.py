"""Small text files to one Parquet file: parsed once, checked in full, typed by all their cells."""

import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from igspark.errors import IgsparkError
from igspark.files.evidence import Evidence, Typed
from igspark.files.formats import File
from igspark.files.grids import Grid
from igspark.files.layouts import LONGEST_ROW, Layout, layout_of, refuse_other_columns
from igspark.files.objects import decoded, grids_of, is_whole_table, of_objects
from igspark.files.options import ReadOptions
from igspark.files.records import BLOCK_CHARS, BadLine, Block, Stretch, last_block
from igspark.files.weka import ArffFile
from igspark.files.workbooks import sheet_as_csv

GROUP_CELLS = 1 << 24
JSON_ARRAY_CHARS = 1 << 30
Opener = Callable[[], AbstractContextManager[TextIO]]


def convert(files: Sequence[File], kind: str, options: ReadOptions, target: Path) -> list[str]:
    """Returns the columns that are declared to be numbers. It works in the target's folder."""
    paths = [file.place.local_copy(target.parent / "copies") for file in files]
    openers: list[Opener] = [
        partial(file.text, path, options.encoding) for file, path in zip(files, paths, strict=True)
    ]
    if kind == "excel":
        sheets = (sheet_as_csv(f.name, p, options.sheet) for f, p in zip(files, paths, strict=True))
        openers = [partial(io.StringIO, text, None) for text in sheets]
        options = replace(options, delimiter=",")
    layouts, numbers = [Layout()] * len(files), list[str]()
    for place, (file, opener) in enumerate(zip(files, openers, strict=True)):
        with opener() as text:
            if kind == "arff":
                declared = ArffFile(file.name, text)
                layouts[place], numbers = Layout(names=declared.names), declared.numbers
                options = replace(options, text_columns=(*options.text_columns, *declared.texts))
                options = replace(options, date_order=declared.date_order or options.date_order)
            elif kind != "json":
                layouts[place] = layout_of(file.name, text, options)
            elif len(files) == 1 and is_whole_table(text.read(LONGEST_ROW)):
                raise IgsparkError(
                    f"{file.name} is one object with a whole table inside. Save an object for each "
                    'row, as pandas does with to_json(orient="records").'
                )
    refuse_other_columns([file.name for file in files], layouts)

    evidence, spool, grids = Evidence(files[0].name, options), target.with_suffix(".arrow"), 0
    with pa.OSFile(str(spool), "wb") as sink:
        for place, (file, opener, layout) in enumerate(zip(files, openers, layouts, strict=True)):
            with opener() as text:
                for grid in _grids(file.name, text, kind, layout):
                    evidence.observe(grid := grid.filled(file.partition), place)
                    if len(grid.lines):
                        _spool(grid, sink)
                        grids += 1
    columns = evidence.settle(lambda place: f"Line {place[2] + 1} of {files[place[0]].name}")
    with pa.OSFile(str(spool)) as source:
        batches = (own for _ in range(grids) for own in pa.ipc.open_stream(source))
        _write(batches, columns, options.null_values, target)
    return numbers


def is_json_array(start: str) -> bool:
    return start.lstrip().startswith("[")


def _grids(name: str, text: TextIO, kind: str, layout: Layout) -> Iterator[Grid]:
    if kind == "arff":
        yield from ArffFile(name, text).grids()
        return
    pieces = iter(lambda: text.read(BLOCK_CHARS) + text.readline(LONGEST_ROW + 1), "")
    try:
        start = next(pieces, "")
        if kind == "json" and is_json_array(start):
            if len(whole := start + text.read(JSON_ARRAY_CHARS)) > JSON_ARRAY_CHARS:
                raise IgsparkError(f"{name} is a JSON array of over 1 GB. Save it as JSON Lines.")
            rows, name = decoded(whole, 0), f"the array in {name}"
            yield from of_objects(enumerate(rows))
        else:
            yield from _parsed_ahead(_blocks(name, chain([start], pieces), layout), layout)
    except BadLine as bad:
        raise bad.of(name) from None


def _blocks(name: str, pieces: Iterable[str], layout: Layout) -> Iterator[Block]:
    stretch = Stretch(layout, layout.lines_above)
    yield from stretch.blocks(pieces)
    yield last_block(name, stretch.tail, layout, stretch.tail_at)


def _parsed_ahead(blocks: Iterable[Block], layout: Layout) -> Iterator[Grid]:
    threads, waiting = min(os.cpu_count() or 1, 8), deque[Future[list[Grid]]]()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            waiting.append(pool.submit(list, grids_of(block, layout)))
            yield from waiting.popleft().result() if len(waiting) > threads else ()
        for parsed in waiting:
            yield from parsed.result()


def _spool(grid: Grid, sink: pa.NativeFile) -> None:
    batch = pa.record_batch(list(grid.columns.values()), list(map(str.lower, grid.columns)))
    packed = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_stream(sink, batch.schema, options=packed) as stream:
        stream.write_batch(batch)


def _write(
    batches: Iterable[pa.RecordBatch], columns: list[Typed], nulls: Sequence[str], target: Path
) -> None:
    schema, held = pa.schema([own[:2] for own in columns]), list[pa.RecordBatch]()

    def typed(cells: dict[str, pa.Array], rows: int, column: Typed) -> pa.Array:
        return column.of(cells, rows, nulls).cast(column.type)

    with (
        ThreadPoolExecutor(os.cpu_count()) as pool,
        pq.ParquetWriter(target, schema, write_statistics=False) as writer,
    ):
        for batch in batches:
            cells = dict(zip(batch.schema.names, batch.columns, strict=True))
            arrays = pool.map(partial(typed, cells, len(batch)), columns)
            held.append(pa.record_batch(list(arrays), schema=schema))
            if sum(map(len, held)) * len(columns) >= GROUP_CELLS:
                writer.write_table(pa.Table.from_batches(held))
                held = []
        if held:
            writer.write_table(pa.Table.from_batches(held))
