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
DECLARED_NUMERIC = "igspark.declaredNumeric"  # likewise, where the file says so, as ARFF does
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


def clipped(value: Any, most: int = 120) -> str:
    text = shown(value)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def bin_names(cuts: Sequence[Any]) -> list[str]:
    edges = ["-inf", *map(shown, cuts), "inf"]
    return [f"({low}, {high}{')' if high is edges[-1] else ']'}" for low, high in pairwise(edges)]


def range_words(cuts: Sequence[Any], are_whole: bool) -> list[str]:
    """The bins between cuts, in no more digits than tell them apart."""
    if not cuts:
        return ["any value"]
    if are_whole:
        tops = [math.floor(cut) for cut in cuts]
        middle = (f"{a + 1:,} to {b:,}" if b > a + 1 else f"{b:,}" for a, b in pairwise(tops))
        return [f"up to {tops[0]:,}", *middle, f"{tops[-1] + 1:,} and over"]
    edges = [str(cut)[:16] for cut in cuts]
    for digits in range(3, 17) if not isinstance(cuts[0], date) else ():
        # A cut between whole numbers must not be rounded up to the first of the next bin.
        rounded = (
            cut if cut % 1 == 0.5 else float(f"{cut:.{digits}g}") for cut in map(float, cuts)
        )
        edges = [f"{cut:,.15g}" for cut in rounded]
        if len(set(edges)) == len(edges):
            break
    return [f"up to {edges[0]}", *(f"{a} to {b}" for a, b in pairwise(edges)), f"over {edges[-1]}"]


def percent(share: float) -> str:
    """With two figures that count, however small it is."""
    decimals = 0 if not 0 < share < 0.0995 else min(4, -math.floor(math.log10(share * 1.005)) - 1)
    return f"{share:.{decimals}%}" if not 0.995 <= share < 1 else f"{min(share, 0.999):.1%}"


def segment_name(segment: Mapping[str, Any]) -> str:
    return ", ".join(f"{shown(name)} = {shown(value)}" for name, value in segment.items())
