"""Blocks of CSV or JSON as grids of text cells under named columns."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain, islice
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from igspark.files.layouts import Layout
from igspark.files.records import BadLine, Block
from igspark.files.spellings import composed

CODED = pa.dictionary(pa.int32(), pa.string())
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
JSON_ROWS = 8000  # in one grid
MANY_KEYS, LEAST_FILLED = 2000, 0.01
# Numbers stay as written, to be typed by the same rules as in any other file.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


class Grid(NamedTuple):
    columns: Mapping[str, pa.DictionaryArray]
    lines: np.ndarray  # on which each row begins

    def filled(self, partition: Mapping[str, str]) -> "Grid":
        """Less its empty rows, and with a column for each `name=value` folder."""
        columns, lines, has_texts = dict(self.columns), self.lines, []
        for cells in columns.values():
            has_text = pc.not_equal(pc.utf8_trim_whitespace(cells.dictionary), "")
            if not cells.null_count and pc.all(has_text).as_py():
                break
            has_texts.append(has_text.take(cells.indices).fill_null(False).to_numpy(False))
        else:
            keep = reduce(np.logical_or, has_texts, np.zeros(len(lines), bool))
            columns, lines = {name: own.filter(keep) for name, own in columns.items()}, lines[keep]
        known = set(map(str.lower, columns))
        for name, value in partition.items():
            if name.lower() not in known:
                values = ["" if value == HIVE_NULL else unquote(value)]
                columns[name] = pa.DictionaryArray.from_arrays(np.zeros(len(lines), "i4"), values)
        return Grid(columns, lines)


def grids_of(block: Block, layout: Layout) -> Iterator[Grid]:
    if layout.delimiter:
        return _of_csv(block, layout)
    numbered = enumerate(block.lines.to_pylist(), block.first)
    return of_objects((line, decoded(text, line)) for line, text in numbered if text.strip())


def coded(cells: Sequence[str | None]) -> pa.DictionaryArray:
    return pa.array(cells, pa.string()).dictionary_encode()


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


def _of_csv(block: Block, layout: Layout) -> Iterator[Grid]:
    blank = pc.match_substring_regex(block.lines, rf"^[\s\x{ord(layout.delimiter):02x}]*$")
    starts = ~block.goes_on[:-1]
    dropped = starts & pc.or_(blank, pc.equal(block.lines, layout.header)).to_numpy(False)
    lines, numbers = block.lines.filter(~dropped), block.first + np.flatnonzero(starts & ~dropped)
    if not len(lines):
        return
    offsets = np.frombuffer(lines.buffers()[1], np.int32)[lines.offset :]
    content = lines.buffers()[2][offsets[0] : offsets[len(lines)]]
    places, ragged = list(map(str, range(len(layout.names)))), list[Any]()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=places
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: ragged.append(row) or "error",  # type: ignore[func-returns-value]
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(places, CODED)),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise BadLine(int(numbers[0]), "and those after it are not CSV. Check it.") from None
        raise BadLine(
            int(numbers[ragged[0].number - 1]),
            f"has {ragged[0].actual_columns} fields where the header has {len(places)}. "
            "Mend or remove that line, or give delimiter (--delimiter) or skip_rows (--skip-rows).",
        ) from None
    columns = (own.combine_chunks() for own in table.columns)
    yield Grid(dict(zip(layout.names, columns, strict=True)), numbers)
