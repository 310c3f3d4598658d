"""Further ways to count a column: text as the numbers that it spells, and a date by its cycles."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.partial import BINS, DAY, HOUR, MONTH, WEEKDAY
from igspark.counting.values import ValueType, code_keys
from igspark.text import MISSING_WORDS

CYCLES = {HOUR: "hour", WEEKDAY: "weekday", DAY: "day", MONTH: "month"}
# A leading zero makes a code.
NUMBER = r"[-+]?((0|[1-9]\d{0,99})(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?"
BLANKS = pa.array(["", *MISSING_WORDS], pa.string())
COULD_BE_NUMBER = re.compile(rf"\s*({NUMBER}|{'|'.join(map(re.escape, MISSING_WORDS))}|)\s*", re.I)
QUARTER_HOUR = 900_000_000  # microseconds; no time zone changes within one


def views(kind: ValueType, values: pa.Array, time_zone: str) -> Iterator[tuple[int, pa.Array]]:
    """Each form that the column has besides its own, and the column in that form."""
    if kind.family == "string" and (numbers := as_numbers(values, strictly=True)) is not None:
        yield BINS, numbers
    elif kind.is_moment and (time_zone or kind.family != "timestamp"):
        yield from _cycles(kind, values, time_zone)


def in_form(kind: ValueType, values: pa.Array, form: int, time_zone: str) -> pa.Array:
    if form > BINS:
        return next(own for cycle, own in _cycles(kind, values, time_zone) if cycle == form)
    return as_numbers(values) if form == BINS and kind.family == "string" else values


def as_numbers(texts: pa.Array, strictly: bool = False) -> pa.Array | None:
    """With null for a blank. A text that is no number is null too, or `strictly` gives None."""
    if strictly and len(some := texts[:1000].drop_null()):  # a glance settles most columns
        first = some[0].value if pa.types.is_dictionary(texts.type) else some[0]
        if not COULD_BE_NUMBER.fullmatch(first.as_buffer().to_pybytes().decode("latin-1")):
            return None
    is_coded = pa.types.is_dictionary(texts.type)
    distinct = (texts.dictionary if is_coded else texts).cast(pa.large_binary())
    distinct = distinct.view(pa.large_string())
    is_number = pc.ascii_is_decimal(distinct)
    if not pc.all(is_number).as_py() or pc.any(pc.starts_with(distinct, "0")).as_py():
        distinct = pc.ascii_trim_whitespace(distinct)
        is_number = pc.match_substring_regex(distinct, f"^{NUMBER}$")
    if not pc.all(is_number).as_py():
        is_word = pc.invert(pc.or_(is_number, pc.is_in(pc.ascii_lower(distinct), BLANKS)))
        if strictly and pc.any(is_word.take(texts.indices) if is_coded else is_word).as_py():
            return None
        distinct = pc.if_else(is_number, distinct, None)
    numbers = distinct.cast(pa.float64())
    return numbers.take(texts.indices) if is_coded else numbers


def _cycles(kind: ValueType, values: pa.Array, time_zone: str) -> Iterator[tuple[int, pa.Array]]:
    keys, missing = kind.keys(values)
    is_date = kind.family == "date"
    codes, distinct, *_ = code_keys(keys if is_date else keys // QUARTER_HOUR, missing)
    zone = time_zone if kind.family == "timestamp" else None
    moments = pa.array(distinct * (86_400 if is_date else 900), pa.timestamp("s", zone))
    parts = {HOUR: pc.hour, WEEKDAY: pc.day_of_week, DAY: pc.day, MONTH: pc.month}
    for form in list(parts)[is_date:]:
        positions = np.append(parts[form](moments).to_numpy() + (form == WEEKDAY), 0)
        yield form, pa.array(positions.astype(np.int8)[codes], mask=missing)
