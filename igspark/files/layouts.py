"""What the first lines of a text file show: its delimiter, and where its header is."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, TextIO

import clevercsv

from igspark.errors import IgsparkError, listing, log
from igspark.files.options import ReadOptions
from igspark.files.spellings import NUMBER_LIKE, composed
from igspark.text import MISSING_WORDS

SAMPLE_LINES, SNIFFED = 60, 10_000
LONGEST_ROW = 1 << 24
MAX_COLUMNS = 25_000
DELIMITERS = ",;\t|"
WORD = r'"[^"\n]*"|[^ \t\n]+'  # between runs of spaces
WRAPPED_ROW = re.compile(rf'"[^"{DELIMITERS}]*[{DELIMITERS}][^"]*(?:""[^"]*)*"\s*')
NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
Rows = Sequence[Sequence[str]]


class Layout(NamedTuple):
    """With no delimiter, each line is a JSON object."""

    delimiter: str = ""  # a tab if `is_spaced`, as the runs of spaces are replaced by those
    names: Sequence[str] = ()  # a column with none has `#` and its place
    lines_above: int = 0  # the first row of data
    header: str = ""  # as it is written, to know it where files were joined end to end
    is_spaced: bool = False
    trusts_quotes: bool = False  # even where the lines between two of them look like rows


def layout_of(name: str, text: TextIO, options: ReadOptions) -> Layout:
    skipped = options.skip_rows or 0
    every = iter(lambda: text.readline(LONGEST_ROW), "")
    lines = list(islice(every, skipped, skipped + SAMPLE_LINES))
    if any("\0" in line for line in lines):
        raise UnicodeError("it holds NUL bytes")
    delimiter = _delimiter(name, lines, options)
    if is_spaced := delimiter == " ":
        delimiter, lines = "\t", ["\t".join(re.findall(WORD, line)) + "\n" for line in lines]
    csv.field_size_limit(max(csv.field_size_limit(), SAMPLE_LINES * LONGEST_ROW))
    reader, rows, ends = csv.reader(lines, delimiter=delimiter), [], [0]
    for row in reader:
        rows.append(list(map(composed, row)))
        ends.append(reader.line_num)
    at = _first_row(name, rows, options)
    if len(rows[at]) > MAX_COLUMNS:
        raise too_many_columns(name)
    layout = Layout(delimiter, is_spaced=is_spaced, trusts_quotes=options.delimiter is not None)
    if options.no_header:
        names = [f"c{place + 1}" for place in range(len(rows[at]))]
        return layout._replace(names=names, lines_above=skipped + ends[at])
    below = [row for row in rows[at + 1 :] if any(row)]
    if below and all(len(row) == len(rows[at]) + 1 for row in below):
        if not any(row[-1] for row in below):  # each row ends in a delimiter
            rows[at].append("")
        elif is_spaced and lines[ends[at + 1]].startswith('"'):  # R's names of rows
            rows[at].insert(0, "")
    names = [cell or f"#{place + 1}" for place, cell in enumerate(rows[at])]
    if options.skip_rows is None:
        _refuse_doubtful_header(name, rows[at], rows[at + 1 :], ends[at], ends[at + 1])
    if repeated := [own for own, times in Counter(map(str.lower, names)).items() if times > 1]:
        raise IgsparkError(
            f"{name} has several columns named {listing(repeated)}. Rename them. If that row is "
            "data, give no_header (--no-header); if it is not, the columns can still be numbered "
            f"with --no-header --skip-rows {skipped + ends[at + 1]}."
        )
    header = "".join(lines[ends[at] : ends[at + 1]])
    return layout._replace(names=names, lines_above=skipped + ends[at + 1], header=header)


def too_many_columns(name: str) -> IgsparkError:
    return IgsparkError(
        f"{name} has more than {MAX_COLUMNS:,} columns. Save sparse rows as libsvm instead."
    )


def refuse_other_columns(names: Sequence[str], layouts: Sequence[Layout]) -> None:
    first = {own.lower() for own in layouts[0].names}
    for name, layout in zip(names, layouts, strict=True):
        odd = first.symmetric_difference(map(str.lower, layout.names))
        if named := sorted(own for own in odd if not own.startswith("#")):
            raise IgsparkError(
                f"{name} and {names[0]} differ in the columns {listing(named)}. "
                "Read files with the same columns together."
            )


def _delimiter(name: str, lines: list[str], options: ReadOptions) -> str:
    if options.delimiter is not None:
        delimiter = NAMED_DELIMITERS.get(options.delimiter, options.delimiter)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise IgsparkError(
                f"delimiter must be one character, such as ';' or 'tab', not {delimiter!r}."
            )
        return delimiter
    if lines and re.fullmatch(rf"sep=[{DELIMITERS}]\n", lines[0]):  # Excel's own hint
        return lines[0][4]
    filled = [line for line in lines if line.strip()]
    candidates = [mark for mark in DELIMITERS if any(mark in line for line in filled)]
    if not any(2 * sum(mark in line for line in filled) > len(filled) for mark in candidates):
        widths = Counter(len(re.findall(WORD, line)) for line in filled[1:]).most_common(1)
        if widths and widths[0][0] > 1 and widths[0][1] > 0.8 * len(filled[1:]):
            return " "
    if len(filled) > 1 and all(map(WRAPPED_ROW.fullmatch, filled)):
        raise IgsparkError(
            f"Each whole row of {name} is inside one pair of quotes, as when a spreadsheet saves "
            "rows that it had not split. Split them there (Text to Columns), and save again."
        )
    if len(candidates) <= 1:
        return [*candidates, ","][0]
    try:
        dialect = clevercsv.Sniffer().sniff("".join(lines)[:SNIFFED], delimiters=candidates)
    except clevercsv.Error:
        dialect = None
    if dialect is None or not dialect.delimiter:
        raise IgsparkError(
            f"The fields of {name} could be separated by {listing(candidates)}. "
            "Give delimiter (--delimiter)."
        )
    return str(dialect.delimiter)


def _first_row(name: str, rows: Rows, options: ReadOptions) -> int:
    """The header if there is one, and otherwise the first row of data."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise IgsparkError(f"{name} is empty. Check the path, and skip_rows if it is given.")
    if options.skip_rows is not None or options.no_header:
        return next(place for place, cells in enumerate(filled) if cells)
    # A title or note fills at most half the table's width; a header fills more.
    tabular = [(len(r), n) for r, n in zip(rows, filled, strict=True) if n > 1 or n == max(filled)]
    width = Counter(width for width, _ in tabular).most_common(1)[0][0]
    fullest = max(cells for own, cells in tabular if own == width)
    at = next(place for place, cells in enumerate(filled) if 2 * cells > fullest)
    if any(filled[:at]):
        log.warning(f"Took row {at + 1} of {name} for the header, and skipped those above.")
    return at


def _refuse_doubtful_header(name: str, top: Sequence[str], rest: Rows, line: int, end: int) -> None:
    rest = [row for row in rest if len(row) == len(top) and any(row) and row != top]
    columns = list(zip(*rest, strict=True)) or [()] * len(top)
    numeric = [place for place, cells in enumerate(columns) if _are_numbers(cells)]
    has_names = any(_is_word(top[place]) for place in numeric)
    numbers = sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in top)
    recurring = sum(bool(cell) and cell in own for cell, own in zip(top, columns, strict=True))
    is_like_rest = any(top[place] for place in numeric) or 2 * recurring > len(top)
    if 2 * numbers > len(top) or (is_like_rest and not has_names):
        raise IgsparkError(
            f"The first row of {name} looks like data. If it is, give no_header (--no-header), and "
            f"the columns are named c1 to c{len(top)}. If it holds the names, say so with "
            f"skip_rows (--skip-rows {line})."
        )
    below = [place for place, cells in enumerate(columns) if _are_numbers(cells[1:])]
    # A word above numbers may be a stray. It is a name if the rest of its row is odd as well.
    others = [own for place, own in enumerate(columns) if own and place not in below]
    is_odd = any(
        own[0] and own[0] not in own[1:] and 4 * len(set(own)) <= len(own) for own in others
    )
    is_bare = bool(others) and not any(own[0] for own in others)
    is_telling = len(below) > 1 or (below and (is_odd or is_bare or not all(top)))
    if is_telling and all(_is_word(rest[0][place]) for place in below):
        raise IgsparkError(
            f"{name} seems to have two header rows, or a title above its header. If the second "
            f"holds the names, give skip_rows (--skip-rows {end}). If it holds units, delete it; "
            f"if it is data, give --skip-rows {line}."
        )


def _is_word(cell: str) -> bool:
    return cell.lower() not in ("", *MISSING_WORDS) and not NUMBER_LIKE.fullmatch(cell)


def _are_numbers(cells: Sequence[str]) -> bool:
    return not any(map(_is_word, cells)) and any(map(NUMBER_LIKE.fullmatch, cells))
