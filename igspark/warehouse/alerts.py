"""Alerts. Each needs a change too large for chance, or small segments would raise one daily."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from igspark.warehouse.config import Alerts
from igspark.warehouse.drift import Shift

Row = Mapping[str, Any]
WATCHED_GAIN = 0.01
DEVIATIONS, UNLIKELY = 4, 1e-6
MDL_BITS = 100  # with less evidence than this, MDL may find no cut in an unchanged feature


def raised(
    limits: Alerts, shift: Shift | None, before: Row | None, newest: Row | None
) -> Iterator[str]:
    """The alerts of one feature. `before` and `newest` are its scores in the two periods."""
    if (
        shift
        and limits.max_drift is not None
        and shift.drift > max(limits.max_drift, shift.by_chance)
    ):
        yield "drift"
    if not (before and newest):
        return
    if limits.max_gain_drop is not None and _gain_dropped(before, newest, limits.max_gain_drop):
        yield "gain_drop"
    usual_share = (before["missing"] + 1) / (before["rows"] + 2)
    rows = min(before["rows"], newest["rows"])
    if newest["missing"] == newest["rows"] and usual_share**rows < UNLIKELY:
        yield "all_missing"


def _gain_dropped(before: Row, newest: Row, limit: float) -> bool:
    had, has = before["adjusted_gain"], newest["adjusted_gain"]
    is_watched = had >= WATCHED_GAIN and "identifier" not in before["flags"]
    can_show = before["kind"] != "numeric" or had * newest["rows"] >= MDL_BITS
    if not (is_watched and can_show and newest["label_entropy"] and had - has > limit * had):
        return False
    # 2·ln 2·rows·gain follows a noncentral chi-square law, whose root has about unit deviation.
    variance = (1 / before["rows"] + 1 / newest["rows"]) / (2 * math.log(2))
    variance *= 1 + before["levels"] / (newest["rows"] * had)
    return math.sqrt(had) - math.sqrt(has) > DEVIATIONS * math.sqrt(variance)
