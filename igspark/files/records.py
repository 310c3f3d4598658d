"""Lines into blocks of whole rows. A row of CSV goes on for as long as a quote is open."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.errors import IgsparkError, log
from igspark.files.layouts import LONGEST_ROW, WORD, Layout
from igspark.files.spellings import NUMBER_LIKE

BLOCK_CHARS = 1 << 24
FOOTER_LINES = 20
TOTAL = re.compile(
    r"(grand |sub)?(totals?|sum|average|mean|totale|totaal|summe|suma|somme|gesamt|итого|"
    r"合计|总计|合計):?",
    re.I,
)
ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")  # as a database's shell prints it
UNCLOSED = "has a stray or unclosed quote. Mend that line."


@dataclass
class BadLine(Exception):
    line: int  # from 0, among the lines that were read together
    said: str

    def of(self, name: str, lines_before: int = 0) -> IgsparkError:
        return IgsparkError(f"Line {lines_before + self.line + 1} of {name} {self.said}")


class Block(NamedTuple):
    lines: pa.Array  # each with its line feed
    first: int  # the number of the first
    goes_on: np.ndarray  # for each line and one more, whether it begins inside a quote

    def part(self, start: int, end: int) -> "Block":
        return Block(self.lines[start:end], self.first + start, self.goes_on[start : end + 1])

    @property
    def text(self) -> str:
        return "".join(self.lines.to_pylist())


@dataclass
class Stretch:
    """Consecutive lines of a file. What its ends hold can't be told without its neighbours."""

    layout: Layout
    lines_above: int = 0
    starts_inside: bool = False
    head: str = ""  # the end of a row that began earlier
    tail: str = ""  # a row that has not ended, or what may be a total below the table
    tail_at: int = 0
    lines: int = 0
    has_rows: bool = False
    ends_inside: bool = False

    def blocks(self, texts: Iterable[str]) -> Iterator[Block]:
        """From pieces that end where lines do."""
        in_head = self.starts_inside
        for text in texts:
            skip = max(0, self.lines_above - self.tail_at)
            block = block_of(self.tail + text, self.layout, self.tail_at, in_head, skip)
            size, ends = len(block.lines), np.flatnonzero(~block.goes_on)
            start, end = (int(ends[0]), int(ends[-1])) if len(ends) else (size, size)
            self.head += block.part(0, start).text
            in_head, self.ends_inside = not len(ends), bool(block.goes_on[-1])
            least = max(start, end - FOOTER_LINES) if self.layout.delimiter else end
            while end > least and not block.goes_on[end - 1]:
                if _kind_of(block.lines[end - 1].as_py(), self.layout) == "row":
                    break
                end -= 1
            self.tail, self.tail_at = block.part(end, size).text, block.first + end
            self.lines = block.first + size
            if max(len(self.head), len(self.tail)) > LONGEST_ROW:
                raise BadLine(self.tail_at if self.tail else -1, UNCLOSED)
            if start < end:
                self.has_rows = True
                yield block.part(start, end)


def block_of(
    text: str, layout: Layout, first: int, starts_inside: bool = False, skip: int = 0
) -> Block:
    content = (text if text.endswith("\n") or not text else f"{text}\n").encode()
    ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate([[0], ends]).astype(np.int32)
    if len(long := np.flatnonzero(np.diff(offsets) > LONGEST_ROW)):
        raise BadLine(first + int(long[0]), "is over 16 MB long. Shorten it, or use Parquet.")
    lines = pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(content))
    skip = min(skip, len(lines))
    lines, first = lines[skip:], first + skip
    if layout.is_spaced:
        lines = pc.replace_substring_regex(lines, rf"[ \t]*({WORD})[ \t]*", "\\1\t")
        lines = pc.replace_substring(lines, "\t\n", "\n")
    if not layout.delimiter or b'"' not in content:
        return Block(lines, first, np.full(len(lines) + 1, starts_inside))
    return Block(lines, first, _inside_quotes(lines, layout.delimiter, starts_inside, first))


def content_of(lines: pa.Array) -> pa.Buffer:
    offsets = np.frombuffer(lines.buffers()[1], np.int32)[lines.offset :]
    return lines.buffers()[2][offsets[0] : offsets[len(lines)]]


def last_block(name: str, text: str, layout: Layout, first: int) -> Block:
    """The rows among a file's last lines, less any total and notes below the table."""
    block = block_of(text, layout, first)
    end = size = len(block.lines)
    if block.goes_on[-1]:
        raise BadLine(first + int(np.flatnonzero(~block.goes_on)[-1]), UNCLOSED)
    kinds: list[str] = []
    while len(kinds) < size and not block.goes_on[at := size - len(kinds) - 1]:
        kinds.append(_kind_of(block.lines[at].as_py(), layout))
        if kinds[-1] == "row":
            break
        # A short last row with no gap above it may be that of a file which was cut off.
        end = end if kinds[-1] == "note" else at
    if left_out := sum(kind != "blank" for kind in kinds[: size - end]):
        lines = f"last {left_out} lines" if left_out > 1 else "last line"
        log.warning(f"Left out the {lines} of {name}, as a total or note below the table.")
    return block.part(0, end)


def _kind_of(line: str, layout: Layout) -> str:
    (row,) = csv.reader([line], delimiter=layout.delimiter)
    cells = [own.strip() for own in row if own.strip()]
    if not cells:
        return "blank"
    if len(layout.names) < 2:
        return "row"
    if ROW_COUNT.fullmatch(line.strip()):
        return "total"
    if TOTAL.fullmatch(cells[0]) and all(map(NUMBER_LIKE.fullmatch, cells[1:])):
        return "total"
    if len(row) != len(layout.names) and re.match(r"[^\W\d][\w ]*: ", row[0]):
        return "note"
    return "note" if cells == row[:1] and re.search("[ :]", cells[0]) else "row"


def _inside_quotes(lines: pa.Array, delimiter: str, is_inside: bool, first: int) -> np.ndarray:
    """A quote that spans lines must end its field. If not, a stray one would swallow rows."""
    mark, within = rf"\x{ord(delimiter):02x}", '(?:[^"]|"")*'
    bare = f'(?:[^"{mark}][^{mark}]*)?'
    field = f'(?:"{within}")?{bare}'
    at = np.flatnonzero(pc.match_substring(lines, '"').to_numpy(False))
    quoted = lines.take(at)

    def fit(pattern: str) -> list[bool]:
        return list(pc.match_substring_regex(quoted, f"^{pattern}$").to_numpy(False).tolist())

    are_whole, flips = fit(f"{field}(?:{mark}{field})*"), np.zeros(len(lines) + 1, bool)
    flips[0], opened = is_inside, -1
    if is_inside or not all(are_whole):
        closing = fit(f'{within}" *(?:\n|(?:{mark}{field})+)')
        staying = fit(f'(?:{within}" *(?:{mark}{field})*{mark}")?{within}')
        for line, is_whole, closes, stays in zip(
            at.tolist(), are_whole, closing, staying, strict=True
        ):
            if is_inside and not (closes or stays):
                raise BadLine(first + opened, UNCLOSED)
            if closes if is_inside else not is_whole:
                flips[line + 1], is_inside, opened = True, not is_inside, line
    return np.logical_xor.accumulate(flips)
