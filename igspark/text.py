"""Values as people read them."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from itertools import pairwise
from typing import Any

# Field metadata on text that was read from a file which people may have typed.
TYPED_AS_TEXT = "igspark.typedAsText"
# These mean missing only among numbers, dates and booleans: as text, NA may be Namibia.
MISSING_WORDS = ("na", "n/a", "#n/a", "null", "none", "nan", "?", "-", "\\n")
# A spreadsheet runs text that begins with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def plain(value: Any) -> Any:
    """A value that JSON can hold without loss of meaning."""
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value) if Decimal(repr(float(value))) == value else format(value, "f")
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def shown(value: Any) -> str:
    """One line of text. Control characters are spelled out, so they can't act on a terminal."""
    if value is None:
        return "(missing)"
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def bin_names(cuts: Sequence[Any]) -> list[str]:
    edges = ["-inf", *map(shown, cuts), "inf"]
    return [f"({low}, {high}{')' if high is edges[-1] else ']'}" for low, high in pairwise(edges)]


def segment_name(segment: Mapping[str, Any]) -> str:
    return ", ".join(f"{shown(name)} = {shown(value)}" for name, value in segment.items())
