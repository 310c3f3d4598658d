"""The type of a column of text cells: every cell has a say, and no cell is nulled to fit."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from igspark.errors import IgsparkError
from igspark.files.options import ReadOptions

# These mean missing only among numbers, dates and booleans: as text, NA may be Namibia.
MISSING = pa.array(["na", "n/a", "#n/a", "null", "none", "nan", "?", "-", "\\n"])
NUMBER_LIKE = re.compile(r"[-+]?[\d.,]+")
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
TIME = r"(?:[T ,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d{1,6})?\d*)? ?(?P<half>[ap]m)? ?(?P<zone>z|utc|[-+]\d\d(?::?\d\d)?)?)?"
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
RIVALS = {
    (
        "day",
        "month",
    ): "has dates such as {!r}, which could be day first or month first. Give date_order (--date-order day or month).",
    (
        "point",
        "comma",
    ): "has numbers such as {!r}, whose comma could mark decimals or thousands. Give decimal (--decimal comma or point).",
}
NEARLY_TYPED, MANY_VALUES = 0.98, 32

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
    _is_typical: bool = False
    _stray: str | None = None

    def __post_init__(self) -> None:
        ruled_out = {"point": "comma", "comma": "point", "day": "month", "month": "day"}
        unwanted = {
            ruled_out.get(self.options.decimal or ""),
            ruled_out.get(self.options.date_order or ""),
        }
        if self.name.lower() not in (name.lower() for name in self.options.text_columns):
            self.readings = {
                name: read for name, read in _readings().items() if name not in unwanted
            }

    def observe(self, distinct: pa.Array) -> None:
        cells = (
            self._cleaned(distinct, as_text=False).drop_null() if self.readings else distinct[:0]
        )
        if not len(cells):
            return
        self.has_values, values = True, {}
        for name, read in self.readings.items():
            # A glance rules out most readings, at a cost that does not grow with the column.
            if len(cells) > 256 and read(cells[:64]).null_count > 8:
                continue
            values[name] = read(cells)
        fitting = {name: own for name, own in values.items() if not own.null_count}
        if not fitting:
            best = min(values.values(), key=lambda own: own.null_count, default=None)
            if self._is_typical or (
                best is not None
                and len(cells) > MANY_VALUES
                and best.null_count <= max(1, (1 - NEARLY_TYPED) * len(cells))
            ):
                strays = cells if best is None else cells.filter(best.is_null())
                self._stray = (
                    None
                    if any(re.match(r"[-+]?0\d+$", s) for s in strays[:64].to_pylist())
                    else strays[0].as_py()
                )
        self._is_typical |= len(cells) > MANY_VALUES
        self.readings = {name: self.readings[name] for name in fitting}
        for name, own in fitting.items():
            self._types[name] = _wider(self._types.get(name, own.type), own.type)
        for one, other in RIVALS:
            if one in fitting and other in fitting:
                for cell in cells.filter(pc.not_equal(fitting[one], fitting[other]))[
                    :1
                ].to_pylist():
                    self._differing.setdefault((one, other), cell)

    def settle(self) -> pa.DataType:
        """The column's type, now that all cells are seen. Refuses a column that is ambiguous."""
        if self._stray is not None:
            raise IgsparkError(
                f"Column {self.name!r} holds numbers or dates, but also {self._stray!r}. If that means "
                "missing, list it in null_values (--null-values); if the column is text, name it in "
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
            return self._cleaned(distinct, as_text=True)
        return next(iter(self.readings.values()))(self._cleaned(distinct, as_text=False)).cast(
            wanted
        )

    def _cleaned(self, cells: pa.Array, as_text: bool) -> pa.Array:
        cells = pc.utf8_trim_whitespace(cells)
        # After a space, a parser no longer sees quotes as quotes.
        cells = (
            pc.replace_substring_regex(cells, '^"([^"]*)"$', r"\1")
            if pc.any(pc.starts_with(cells, '"')).as_py()
            else cells
        )
        missing = pc.is_in(cells, pa.array(["", *self.options.null_values]))
        if not as_text and not self.options.null_values:
            missing = pc.or_(missing, pc.is_in(pc.ascii_lower(cells), MISSING))
        return pc.if_else(missing, None, cells)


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
    digits = pc.utf8_ltrim(_matching(cells, r"[-+]?(0|[1-9]\d{0,37})"), "+")
    try:
        return digits.cast(pa.int64())
    except pa.ArrowInvalid:
        return digits.cast(pa.decimal128(38, 0))


def _fractional(mark: str, grouping: str, cells: pa.Array) -> pa.Array:
    separators = f"[{grouping} \u00a0\u202f']"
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
