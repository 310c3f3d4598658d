"""Grids of text cells under named columns, and the one that a block of CSV gives."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from igspark.files.layouts import Layout
from igspark.files.records import BadLine, Block, content_of

CHUNK_BYTES = 10_000  # for each column. pyarrow is quickest on a chunk that stays in the cache
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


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


def coded(cells: Sequence[str | None]) -> pa.DictionaryArray:
    return pa.array(cells, pa.string()).dictionary_encode()


def of_csv(block: Block, layout: Layout) -> Iterator[Grid]:
    blank = pc.match_substring_regex(block.lines, rf"^[\s\x{ord(layout.delimiter):02x}]*$")
    starts = ~block.goes_on[:-1]
    dropped = starts & pc.or_(blank, pc.equal(block.lines, layout.header)).to_numpy(False)
    lines, numbers = (
        block.lines.filter(~dropped) if dropped.any() else block.lines,
        block.first + np.flatnonzero(starts & ~dropped),
    )
    if not len(lines):
        return
    if not layout.trusts_quotes and not starts.all():
        _refuse_swallowed_rows(block, layout)
    content = content_of(lines)
    places, ragged = list(map(str, range(len(layout.names)))), list[Any]()
    longest = pc.max(pc.binary_length(lines)).as_py() if starts.all() else len(content)
    chunk = max(CHUNK_BYTES * len(places), 1 << 20, longest + 1)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=chunk, column_names=places),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: ragged.append(row) or "error",  # type: ignore[func-returns-value]
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(places, "string")
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise BadLine(int(numbers[0]), "and those after it are not CSV. Check it.") from None
        raise BadLine(
            int(numbers[ragged[0].number - 1]),
            f"has {ragged[0].actual_columns} fields where the header has {len(places)}. "
            "Mend or remove that line, or give delimiter (--delimiter) or skip_rows (--skip-rows).",
        ) from None
    columns = (own.combine_chunks().dictionary_encode() for own in table.columns)
    yield Grid(dict(zip(layout.names, columns, strict=True)), numbers)


def _refuse_swallowed_rows(block: Block, layout: Layout) -> None:
    """Two stray quotes are good CSV, and make one cell of all the rows between them."""
    width, firsts = len(layout.names), np.flatnonzero(~block.goes_on[:-1])
    is_unlike = pc.count_substring(block.lines, layout.delimiter).to_numpy() != width - 1
    lines = np.diff(firsts, append=len(block.lines))
    # A real text may have the right number of commas in a line or two by luck.
    is_telling = (lines - 1) * (width - 1) >= 4
    if width > 2 and len(at := firsts[is_telling & ~np.logical_or.reduceat(is_unlike, firsts)]):
        raise BadLine(
            block.first + int(at[0]),
            "opens a quote that spans lines which look like rows. Mend it if it is a stray. "
            "If they are one cell, say so by giving delimiter (--delimiter).",
        )
