"""Rows that are JSON objects, as grids of text cells."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from igspark.files.grids import Grid, of_csv
from igspark.files.layouts import Layout
from igspark.files.records import BadLine, Block, content_of
from igspark.files.spellings import composed

JSON_ROWS, SAMPLE_ROWS = 8000, 64
MANY_KEYS, LEAST_FILLED = 2000, 0.01
TYPES = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), int: pa.int64()}
PLAIN_BELOW = 1e10  # from there, pyarrow spells a whole double with an exponent
# Numbers become text, to be typed by the same rules as in any other file.
DECODER = json.JSONDecoder(
    parse_float=lambda text: repr(float(text)).removesuffix(".0"), parse_int=str, parse_constant=str
)


def grids_of(block: Block, layout: Layout) -> Iterator[Grid]:
    """Lines with no delimiter are objects."""
    return of_csv(block, layout) if layout.delimiter else _of_lines(block)


def is_whole_table(text: str) -> bool:
    """Whether this is one object with all the rows inside, as pandas saves them by default."""
    try:
        parts = list(json.loads(text).values()) if text.lstrip().startswith("{") else []
    except (ValueError, RecursionError):
        return False
    if len(parts) > 1 and all(
        isinstance(own, dict) and own.keys() == parts[0].keys() for own in parts
    ):
        return True
    lists = [own for own in parts if isinstance(own, list) and len(own) > 1]
    return len(lists) == len(parts) > 0 or any(isinstance(own[0], dict | list) for own in lists)


def _of_lines(block: Block) -> Iterator[Grid]:
    try:
        grids: Iterable[Grid] = [_alike(block)]
    except (ValueError, RecursionError):
        numbered = enumerate(block.lines.to_pylist(), block.first)
        grids = of_objects((n, decoded(text, n)) for n, text in numbered if text.strip())
    yield from grids


def _alike(block: Block) -> Grid:
    """Through pyarrow, at four times the speed, if every line is flat and like the first few."""
    kinds: dict[str, set[type]] = {}
    for row in map(json.loads, block.lines[:SAMPLE_ROWS].to_pylist()):
        if not isinstance(row, dict):
            raise ValueError("a line is not an object")
        for key, value in row.items():
            kinds.setdefault(key, set()).update([] if value is None else [type(value)])
    types = {
        key: next((TYPES[n] for n in TYPES if n in own), pa.string()) for key, own in kinds.items()
    }
    if not 0 < len({composed(key).lower() for key in types}) == len(types) <= MANY_KEYS:
        raise ValueError("the keys need a closer look")
    if len(types) * len(block.lines) > len(content := content_of(block.lines)):
        raise ValueError("most cells are missing")
    table = pyarrow.json.read_json(
        pa.BufferReader(content),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
        pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="error"),
    )
    if len(table) != len(block.lines):
        raise ValueError("a line is not one object")
    columns = {}
    for key in types:
        cells = table[key].combine_chunks().dictionary_encode()
        values = cells.dictionary
        if values.type == pa.float64() and (pc.max(pc.abs(values)).as_py() or 0) >= PLAIN_BELOW:
            raise ValueError("a double may have lost digits")
        values.validate(full=True)  # half of a \\u pair is not UTF-8
        columns[composed(key)] = pa.DictionaryArray.from_arrays(
            cells.indices, values.cast(pa.string())
        )
    return Grid(columns, block.first + np.arange(len(table)))


def decoded(text: str, line: int) -> Any:
    try:
        return DECODER.decode(text.strip())
    except (json.JSONDecodeError, RecursionError) as error:
        raise BadLine(
            line + getattr(error, "lineno", 1) - 1,
            f"is not valid JSON ({getattr(error, 'msg', 'it is nested too deeply')}). "
            "Give one object on each line, or one array of objects.",
        ) from None


def of_objects(numbered: Iterable[tuple[int, Any]]) -> Iterator[Grid]:
    flat = ((line, _flat(own, line)) for line, own in numbered)
    while some := list(islice(flat, JSON_ROWS)):
        lines, rows = zip(*some, strict=True)
        keys = list(dict.fromkeys(chain.from_iterable(rows)))
        if len(keys) > MANY_KEYS and sum(map(len, rows)) < LEAST_FILLED * len(keys) * len(rows):
            raise BadLine(
                lines[0],
                f"and the next rows have {len(keys):,} keys between them, and share hardly any. "
                'If the keys are values, save them as such: {"id": "a"}, not {"a": ...}.',
            )
        columns: dict[str, pa.Array] = {}
        spelled: dict[str, str] = {}
        try:
            for key in keys:
                name, cells = composed(key), pa.array([row.get(key) for row in rows], pa.string())
                name = spelled.setdefault(name.lower(), name)
                if name in columns:
                    both = pc.and_(columns[name].is_valid(), cells.is_valid())
                    if (at := pc.index(both, True).as_py()) >= 0:
                        said = "has keys that differ only in letter case or spaces. Rename one."
                        raise BadLine(lines[at], said)
                columns[name] = pc.coalesce(columns[name], cells) if name in columns else cells
                name.encode()
        except UnicodeError:
            raise BadLine(
                lines[0], "or one soon after has half of a \\u pair in a text. Mend that text."
            ) from None
        yield Grid(
            {name: own.dictionary_encode() for name, own in columns.items()}, np.array(lines)
        )


def _flat(row: Any, line: int) -> dict[str, str | None]:
    if not isinstance(row, dict):
        raise BadLine(line, "holds something else where a row should be. Each must be an object.")
    if set(map(type, row.values())) <= {str, type(None)}:
        return row
    flat, waiting = {}, [*reversed(row.items())]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += [(f"{key}.{inner.strip()}", own) for inner, own in reversed(value.items())]
        elif key in flat:
            raise BadLine(line, f"has {key!r} both as a key and as a nested one. Rename one.")
        else:
            is_plain = value is None or isinstance(value, str)
            flat[key] = value if is_plain else json.dumps(value, ensure_ascii=False)
    return flat
