"""The one error type that users can mend, the log of notices, and wording shared by both."""

import logging
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

log = logging.getLogger("igspark")  # for notices


class IgsparkError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""

    def __init__(self, message: str = "") -> None:
        super().__init__(inert(message))


def inert(message: str) -> str:
    """With control characters spelled out, so that a name in it can't act on a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], message)


def notify(notices: list[str], *more: str, level: int = logging.WARNING) -> None:
    for notice in more:
        notices.append(notice)
        log.log(level, notice)


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or some of them if none is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(typed.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listing(list(by_folded.values()))}."


def listing(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
