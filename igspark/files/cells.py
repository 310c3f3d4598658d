"""The type of a column of text cells: every cell has a say, and no cell is nulled to fit."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from igspark.errors import IgsparkError
from igspark.files.options import ReadOptions
from igspark.text import MISSING_WORDS

MISSING = pa.array(MISSING_WORDS)
NUMBER_LIKE = re.compile(r"[-+]?[\d.,]+")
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
# Readings that may both fit a column, and what to say if they then disagree.
RIVALS = {
    ("day", "month"): (
        "has dates such as {!r}, which could be day first or month first. "
        "Give date_order (--date-order day or month)."
    ),
    ("point", "comma"): (
        "has numbers such as {!r}, whose comma could mark decimals or thousands. "
        "Give decimal (--decimal comma or point)."
    ),
}
STRAY_SHARE, MANY_VALUES = 0.02, 32
UNIT = r"^[$€£¥]|[$€£¥%]$"

Reading = Callable[[pa.Array], pa.Array]  # null where a cell does not fit


@dataclass
class ColumnType:
    """Narrows the readings that fit a column as its cells go by."""

    name: str
    options: ReadOptions
    readings: dict[str, Reading] = field(default_factory=dict)
    has_values: bool = False
    _differing: dict[tuple[str, str], str] = field(default_factory=dict)
    _types: dict[str, pa.DataType] = field(default_factory=dict)
    _unit: str | None = None  # the currency or percent sign of the first cell, if it has one
    _seen: int = 0  # distinct cells in the largest batch that fitted a reading
    _stray: str | None = None

    def __post_init__(self) -> None:
        settled = self.options.decimal, self.options.date_order
        unwanted = {
            name
            for rivals in RIVALS
            if set(rivals) & set(settled)
            for name in rivals
            if name not in settled
        }
        if self.name.lower() not in (name.lower() for name in self.options.text_columns):
            self.readings = {n: read for n, read in _readings().items() if n not in unwanted}

    def observe(self, distinct: pa.Array) -> None:
        if not self.readings or not len(cells := self._as_values(distinct).drop_null()):
            return
        self.has_values = True
        # A glance rules out most readings, at a cost that does not grow with the column.
        likely = [
            n
            for n, read in self.readings.items()
            if len(cells) <= 256 or read(cells[:64]).null_count <= 8
        ]
        values = {name: self.readings[name](cells) for name in likely}
        fitting = {name: own for name, own in values.items() if not own.null_count}
        if not fitting:
            self._stray = self._stray_among(cells, list(values.values()))
        self._seen = max(self._seen, len(cells))
        self.readings = {name: self.readings[name] for name in fitting}
        for name, own in fitting.items():
            self._types[name] = _wider(self._types.get(name, own.type), own.type)
        for one, other in RIVALS:
            if one in fitting and other in fitting:
                differing = cells.filter(pc.not_equal(fitting[one], fitting[other]))
                if len(differing):
                    self._differing.setdefault((one, other), differing[0].as_py())

    def settle(self) -> pa.DataType:
        """The column's type, now that all cells are seen. Refuses a column that is ambiguous."""
        if self._stray is not None:
            raise IgsparkError(
                f"Column {self.name!r} holds numbers or dates, but also {self._stray!r}. "
                "If that means "
                "missing, list it in null_values (--null-values); "
                "if the column is text, name it in "
                "text_columns (--text-columns)."
            )
        for rivals, example in self._differing.items():
            # 1.234 is read as it would be anywhere else; only a comma raises the question.
            if self.readings.keys() >= set(rivals) and (rivals[0] == "day" or "," in example):
                raise IgsparkError(f"Column {self.name!r} {RIVALS[rivals].format(example)}")
        return (
            self._types[next(iter(self.readings))]
            if self.readings and self.has_values
            else pa.string()
        )

    def convert(self, distinct: pa.Array, wanted: pa.DataType) -> pa.Array:
        if wanted == pa.string():
            return self._as_text(distinct)
        return next(iter(self.readings.values()))(self._as_values(distinct)).cast(wanted)

    def _as_text(self, cells: pa.Array) -> pa.Array:
        cells = pc.utf8_trim_whitespace(cells)
        if pc.any(pc.starts_with(cells, '"')).as_py():  # after a space, a parser keeps quotes
            cells = pc.replace_substring_regex(cells, '^"([^"]*)"$', r"\1")
        return pc.if_else(pc.is_in(cells, pa.array(["", *self.options.null_values])), None, cells)

    def _as_values(self, cells: pa.Array) -> pa.Array:
        cells = self._as_text(cells)
        if not pc.all(pc.string_is_ascii(cells)).as_py():  # full-width digits, no-break spaces
            cells = pc.utf8_normalize(cells, "NFKC")
        if not self.options.null_values:
            cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), MISSING), None, cells)
        if self._unit is None and cells.null_count < len(cells):
            self._unit = "".join(re.findall(UNIT, cells.drop_null()[0].as_py())[:1])
        return pc.utf8_trim(cells, f"{self._unit} ") if self._unit else cells

    def _stray_among(self, cells: pa.Array, readings: list[pa.Array]) -> str | None:
        """A cell that keeps a column of many numbers or dates from being read as such."""
        best = min(readings, key=lambda own: own.null_count, default=pa.nulls(len(cells)))
        strays = cells.filter(best.is_null())[:64].to_pylist()
        # A few whole numbers beside "10+" or "other" are ordinary categories; fractions are not.
        enough = MANY_VALUES if pa.types.is_integer(best.type) else MANY_VALUES // 4
        is_rare = len(cells) > enough and best.null_count <= max(1, STRAY_SHARE * len(cells))
        are_codes = any(re.fullmatch(r"[-+]?0\d+", stray) for stray in strays)
        return strays[0] if (is_rare or self._seen > MANY_VALUES) and not are_codes else None


def _readings() -> dict[str, Reading]:
    """In order of preference."""
    return {
        "boolean": lambda cells: _matching(cells, "true|false").cast(pa.bool_()),
        "whole": _whole,
        "point": partial(_fractional, r"\.", ","),
        "comma": partial(_fractional, ",", r"\."),
        **{name: partial(_moments, pattern) for name, pattern in DATES.items()},
    }


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(cells, f"^(?i:{pattern})$"), cells, None)


def _whole(cells: pa.Array) -> pa.Array:
    # A leading zero makes a code, which must stay apart from the number.
    digits = pc.utf8_ltrim(_matching(cells, r"[-+]?(0|[1-9]\d{0,37})(\.00?)?"), "+")
    if pc.any(
        pc.match_substring(digits, ".")
    ).as_py():  # pandas saves 12 as 12.0 beside a missing value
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
    day = pc.if_else(
        pc.equal(pc.day(day), number("day")), day, None
    )  # strptime rolls 30 February over
    if not pc.any(pc.not_equal(part["hour"], "")).as_py():
        return day.cast(pa.date32())

    hour = number("hour")
    hour = pc.if_else(pc.and_(pc.not_equal(part["half"], ""), pc.equal(hour, 12)), 0, hour)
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


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    return one if one.bit_width >= other.bit_width else other
