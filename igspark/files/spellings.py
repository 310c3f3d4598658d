"""The ways in which people spell numbers, dates and missing values in cells of text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from igspark.text import MISSING_WORDS

MISSING = pa.array(MISSING_WORDS)
NUMBER_LIKE = re.compile(r"[-+]?[$€£¥]?[.,]?\d[\d.,]*(e[-+]?\d+)? ?[$€£¥%]?", re.I)
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
TIME = (
    r"(?:[T ,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d{1,6})?\d*)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|[-+]\d\d(?::?\d\d)?)?)?"
)
MONTH_NAME = (
    rf"(?P<month>{MONTHS.replace(' ', '|')})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
)
SHORT_YEAR = r"(?P<year>\d{4}|\d\d)"
DATES = {
    "year first": r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    "day": rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{SHORT_YEAR}",
    "month": rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{SHORT_YEAR}",
    "day and name": rf"(?P<day>\d\d?)[-. ]+{MONTH_NAME}[-, ]+{SHORT_YEAR}",
    "name and day": rf"{MONTH_NAME} (?P<day>\d\d?),? (?P<year>\d{{4}})",
}
DATE_LIKE = r"\d[-/.年]\d\d?[-/.月]|[a-zA-Z]{3}.*\d\d"
UNITS = "$€£¥%"
NO_BREAK = str.maketrans("\xa0\u2007\u202f", "   ")
# Text that may have another spelling which looks the same: accents apart, and no-break spaces.
LOOK_ALIKE = r"[\p{M}\x{1100}-\x{11ff}\x{a0}\x{2007}\x{202f}]"

Reading = Callable[[pa.Array], pa.Array]  # null where a cell does not fit


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(NO_BREAK).strip()


def as_text(cells: pa.Array, null_values: Sequence[str]) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        odd = pc.match_substring_regex(cells, LOOK_ALIKE).fill_null(False)
        mended = pa.array(map(composed, cells.filter(odd).to_pylist()), pa.string())
        cells = pc.replace_with_mask(cells, odd, mended)
    if pc.any(pc.starts_with(cells, '"')).as_py():  # after a space, a parser keeps quotes
        cells = pc.replace_substring_regex(cells, '^"([^"]*)"$', r"\1")
    return pc.if_else(pc.is_in(cells, pa.array(["", *null_values])), None, cells)


def as_values(cells: pa.Array, null_values: Sequence[str]) -> pa.Array:
    """As they are read in a column of numbers, dates or booleans."""
    cells = as_text(cells, null_values)
    if not pc.all(pc.string_is_ascii(cells)).as_py():  # full-width digits and minus signs
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    if pc.any(pc.starts_with(cells, "(")).as_py():  # as accountants write what is negative
        cells = pc.replace_substring_regex(cells, rf"^\(([\d., {UNITS}]+)\)$", r"-\1")
    if null_values:
        return cells
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), MISSING), None, cells)


def without_units(values: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(values, rf"^([-+]?)[$€£¥] ?| ?[{UNITS}]$", r"\1")


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(cells, f"^(?i:{pattern})$"), cells, None)


def _whole(cells: pa.Array) -> pa.Array:
    # A leading zero makes a code, which must stay apart from the number.
    digits = pc.utf8_ltrim(_matching(cells, r"[-+]?(0|[1-9]\d{0,37})(\.00?)?"), "+")
    # pandas saves 12 as 12.0 beside a missing value.
    if pc.any(pc.match_substring(digits, ".")).as_py():
        digits = pc.replace_substring_regex(digits, r"\.0+", "")
    try:
        return digits.cast(pa.int64())
    except pa.ArrowInvalid:
        return digits.cast(pa.decimal128(38, 0))


def _fractional(mark: str, grouping: str, cells: pa.Array) -> pa.Array:
    separators = f"[{grouping} ']"
    whole = rf"(0|[1-9]\d{{0,37}}|[1-9]\d{{0,2}}({separators}\d{{3}})+)"
    numbers = _matching(cells, rf"[-+]?(({whole}({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?|inf|infinity)")
    if pc.any(pc.match_substring_regex(numbers, separators)).as_py():
        numbers = pc.replace_substring_regex(numbers, separators, "")
    return pc.replace_substring(numbers, ",", ".").cast(pa.float64())


def _moments(pattern: str, cells: pa.Array) -> pa.Array:
    # Compiling the whole pattern for each of thousands of columns would take seconds.
    if not pc.any(pc.match_substring_regex(cells, DATE_LIKE)).as_py():
        return pa.nulls(len(cells), pa.date32())
    found = pc.extract_regex(cells, f"^(?i:{pattern}{TIME})$")
    if found.null_count == len(found):
        return pa.nulls(len(cells), pa.date32())
    part = {
        own.name: pc.ascii_lower(values)
        for own, values in zip(found.type, found.flatten(), strict=True)
    }

    def number(name: str) -> pa.Array:
        return pc.utf8_lpad(part[name], 1, "0").cast(pa.int64())

    named = pc.add(pc.index_in(part["month"], pa.array(MONTHS.split())), 1).cast(pa.string())
    year = number("year")
    year = pc.add(year, pc.if_else(pc.less(year, 69), 2000, 1900))
    year = pc.if_else(
        pc.equal(pc.utf8_length(part["year"]), 2), year.cast(pa.string()), part["year"]
    )
    text = pc.binary_join_element_wise(year, pc.coalesce(named, part["month"]), part["day"], "-")
    day = pc.strptime(text, "%Y-%m-%d", "us", error_is_null=True)
    # strptime rolls 30 February over, and Python has no year 0.
    is_day = pc.and_(pc.equal(pc.day(day), number("day")), pc.greater(pc.year(day), 0))
    day = pc.if_else(is_day, day, None)
    if not pc.any(pc.not_equal(part["hour"], "")).as_py():
        return day.cast(pa.date32())

    hour, has_half = number("hour"), pc.not_equal(part["half"], "")
    is_time = pc.and_(
        pc.less_equal(hour, pc.if_else(has_half, 12, 23)),
        pc.less(pc.max_element_wise(number("minute"), pc.subtract(number("second"), 1)), 60),
    )
    day = pc.if_else(is_time, day, None)
    hour = pc.if_else(pc.and_(has_half, pc.equal(hour, 12)), 0, hour)
    hour = pc.add(hour, pc.if_else(pc.equal(part["half"], "pm"), 12, 0))
    hhmm = pc.utf8_rpad(pc.replace_substring_regex(part["zone"], r"\D", ""), 4, "0").cast(
        pa.int64()
    )
    east = pc.subtract(hhmm, pc.multiply(pc.divide(hhmm, 100), 40))
    east = pc.if_else(pc.starts_with(part["zone"], "-"), pc.negate(east), east)
    minutes = pc.subtract(pc.add(pc.multiply(hour, 60), number("minute")), east)
    seconds = pc.add(pc.multiply(minutes, 60), number("second"))
    fraction = pc.utf8_rpad(pc.utf8_ltrim(part["fraction"], ".,"), 6, "0").cast(pa.int64())
    return pc.add(day, pc.add(pc.multiply(seconds, 10**6), fraction).cast(pa.duration("us")))


READINGS: dict[str, Reading] = {  # in order of preference
    "boolean": lambda cells: _matching(cells, "true|false").cast(pa.bool_()),
    "whole": _whole,
    "point": partial(_fractional, r"\.", ","),
    "comma": partial(_fractional, ",", r"\."),
    **{name: partial(_moments, pattern) for name, pattern in DATES.items()},
}
