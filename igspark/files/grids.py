"""CSV, Excel and JSON files as batches of text cells under named columns."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO
from zipfile import BadZipFile

import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from igspark.errors import IgsparkError, listing, log, suggestion
from igspark.files.cells import NUMBER_LIKE
from igspark.files.options import ReadOptions
from igspark.jvm.failures import gist

SAMPLE_ROWS = 60
BLOCK_BYTES = 1 << 24  # also the longest row
JSON_ARRAY_CHARS = 1 << 30
JSON_BATCH_ROWS = 20_000


def csv_batches(path: Path, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    skipped = options.skip_rows or 0
    with _text(path, options) as text:
        lines = list(islice(text, skipped, skipped + SAMPLE_ROWS))
    if any("\0" in line for line in lines):
        raise UnicodeError("it holds NUL bytes")
    delimiter = _delimiter(path, lines, options)
    reader = csv.reader(lines, delimiter=delimiter)
    rows = [(row, reader.line_num) for row in reader]
    first, names = _header([row for row, _ in rows], path, options)
    skipped += rows[first - 1][1] if first else 0

    def pass_blank(row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(f" \t{delimiter}") else "skip"

    places = [str(place) for place in range(len(names))]
    with _text(path, options) as text:
        if not any(line.strip() for line in islice(text, skipped, None)):
            return
    try:
        with pyarrow.csv.open_csv(
            pa.input_stream(str(path)),
            pyarrow.csv.ReadOptions(
                block_size=BLOCK_BYTES,
                skip_rows=skipped,
                column_names=places,
                encoding=options.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=pass_blank
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        ) as batches:
            for batch in batches:
                if any("\n" in value for value in batch.column(len(places) - 1)[-1:].to_pylist()):
                    _find_bad_row(path, options, delimiter, skipped, len(names))  # an open quote?
                yield pa.record_batch(batch.columns, names)
    except pa.ArrowInvalid as error:
        _find_bad_row(path, options, delimiter, skipped, len(names))
        raise IgsparkError(f"{path.name} could not be read as CSV: {gist(error)}") from None


def excel_batches(path: Path, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, keep_default_na=False
        )
    except (ImportError, ValueError, BadZipFile) as error:
        raise IgsparkError(
            f"{path.name} could not be read as a workbook: {gist(error)} Save it as .xlsx."
        ) from None
    filled = [name for name, sheet in sheets.items() if sheet.shape[1] > 1] or list(sheets)
    if options.sheet is None and len(filled) > 1:
        raise IgsparkError(
            f"{path.name} has the sheets {listing(filled)}. Choose one with sheet (--sheet)."
        )
    name = filled[0] if options.sheet is None else options.sheet
    if name not in sheets:
        raise IgsparkError(f"{path.name} has no sheet {name!r}. {suggestion(name, sheets)}")
    rows = [list(map(_cell_text, row)) for row in sheets[name].to_numpy()[options.skip_rows or 0 :]]
    first, names = _header(rows[:SAMPLE_ROWS], path, options)
    yield pa.record_batch(
        [pa.array([row[i] for row in rows[first:]], pa.string()) for i in range(len(names))], names
    )


def json_batches(path: Path, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    with _text(path, options) as text:
        objects = (dict(_flattened(value, path)) for value in _json_values(text, path))
        while rows := list(islice(objects, JSON_BATCH_ROWS)):
            names = list(dict.fromkeys(chain.from_iterable(rows)))
            yield pa.record_batch(
                [pa.array([row.get(name) for row in rows], pa.string()) for name in names], names
            )


@contextmanager
def _text(path: Path, options: ReadOptions) -> Iterator[TextIO]:
    encoding = "utf-8-sig" if options.encoding.lower() in ("utf-8", "utf8") else options.encoding
    with io.TextIOWrapper(pa.input_stream(str(path)), encoding, newline="") as text:
        yield text


def _delimiter(path: Path, lines: list[str], options: ReadOptions) -> str:
    if options.delimiter is not None:
        delimiter = "\t" if options.delimiter in ("tab", "\\t") else options.delimiter
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
            raise IgsparkError(
                f"delimiter must be one character, such as ';' or 'tab', not {delimiter!r}."
            )
        return delimiter
    sample = "".join(lines)
    candidates = [mark for mark in ",;\t|" if mark in sample]
    if len(candidates) <= 1:
        return [*candidates, ","][0]
    dialect = clevercsv.Sniffer().sniff(sample[:50_000], delimiters=candidates)
    if dialect is None or not dialect.delimiter:
        raise IgsparkError(
            f"The fields of {path.name} could be separated by {listing(candidates)}. "
            "Give delimiter (--delimiter)."
        )
    return str(dialect.delimiter)


def _header(
    rows: Sequence[Sequence[str]], path: Path, options: ReadOptions
) -> tuple[int, list[str]]:
    """The first row of data, and the column names. A column with no name gets `#` and its place."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise IgsparkError(f"{path.name} is empty. Check the path, and skip_rows if it is given.")
    at = next(place for place, cells in enumerate(filled) if cells)
    if options.skip_rows is None and not options.no_header:
        # A title or note fills at most half the table's width; a header fills more.
        width = Counter(
            len(row)
            for row, cells in zip(rows, filled, strict=True)
            if cells > 1 or max(filled) == 1
        ).most_common(1)[0][0]
        fullest = max(cells for row, cells in zip(rows, filled, strict=True) if len(row) == width)
        at = next(place for place, cells in enumerate(filled) if 2 * cells > fullest)
        if any(filled[:at]):
            log.warning(
                f"Took row {at + 1} of {path.name} for the header, and skipped those above."
            )
    if options.no_header:
        return at, [f"c{place + 1}" for place in range(len(rows[at]))]

    names = [cell.strip() or f"#{place + 1}" for place, cell in enumerate(rows[at])]
    if options.skip_rows is None and sum(
        bool(NUMBER_LIKE.fullmatch(name)) for name in names
    ) * 2 > len(names):
        raise IgsparkError(
            f"The first row of {path.name} looks like data. "
            "If it is, give no_header (--no-header); "
            f"if it holds the names, say so with skip_rows (--skip-rows {at})."
        )
    repeated = [
        name for name, times in Counter(name.lower() for name in names).items() if times > 1
    ]
    if repeated:
        raise IgsparkError(
            f"{path.name} has several columns named {listing(repeated)}. "
            "Rename them, or number the "
            f"columns with no_header and skip_rows (--no-header --skip-rows {at + 1})."
        )
    return at + 1, names


def _find_bad_row(
    path: Path, options: ReadOptions, delimiter: str, skipped: int, width: int
) -> None:
    """pyarrow counts rows and not lines, so look again to name the line."""
    with _text(path, options) as text:
        reader, line = (
            csv.reader(islice(text, skipped, None), delimiter=delimiter, strict=True),
            skipped + 1,
        )
        try:
            for row in reader:
                if len(row) != width and any(cell.strip() for cell in row):
                    raise IgsparkError(
                        f"Line {line} of {path.name} has {len(row)} fields where the header has "
                        f"{width}. "
                        "Mend that line, or give delimiter (--delimiter) or skip_rows "
                        "(--skip-rows)."
                    )
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise IgsparkError(
                f"Line {line} of {path.name} has a stray or unclosed quote ({error}). "
                "Mend that line."
            ) from None


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if pd.isna(value) else str(value)


def _json_values(text: TextIO, path: Path) -> Iterable[Any]:
    # Numbers stay as written, to be typed by the same rules as in any other file.
    decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
    number = 0  # of the line
    try:
        for line in text:
            number += 1
            if line.lstrip().startswith("["):
                whole = line + text.read(JSON_ARRAY_CHARS)
                if len(whole) > JSON_ARRAY_CHARS:
                    raise IgsparkError(
                        f"{path.name} is a JSON array of over 1 GB. Save it as JSON Lines."
                    )
                yield from decode(whole)
            elif line.strip():
                yield decode(line.strip())
    except json.JSONDecodeError as error:
        raise IgsparkError(
            f"Line {number + error.lineno - 1} of {path.name} is not valid JSON ({error.msg}). "
            "Give one object on each line, or one array of objects."
        ) from None


def _flattened(value: Any, path: Path, prefix: str = "") -> Iterator[tuple[str, str | None]]:
    if not isinstance(value, dict):
        raise IgsparkError(
            f"{path.name} holds {value!r:.40} where a row should be. Each row must be an object."
        )
    for key, inner in value.items():
        name = prefix + key.strip()
        if isinstance(inner, dict):
            yield from _flattened(inner, path, f"{name}.")
        else:
            yield (
                name,
                inner
                if inner is None or isinstance(inner, str)
                else json.dumps(inner, ensure_ascii=False),
            )
