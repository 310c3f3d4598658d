"""On the driver: a table that came both as values and as bins becomes one."""

import numpy as np

from igspark.counting.partial import POOLED
from igspark.counting.plan import CountPlan
from igspark.errors import IgsparkError
from igspark.measures.arrays import Array, run_starts
from igspark.scoring.kinds import Kinds, is_code
from igspark.scoring.numbers import NUMBER
from igspark.scoring.summary import TABLE

RAW = np.dtype((np.void, TABLE.itemsize))
BEST_READING = ("saving", "error", "reading", "alpha", "gives_away", "scale")
OF_NUMBERS = ("coarse_saving", "readings", "trend", "best_form")


def in_one_form(parts: list[Array], plan: CountPlan, kinds: Kinds) -> tuple[Array, Array]:
    """The TABLEs of the segments, and those over all segments. It empties `parts` as it goes."""
    deciding = [own[own["segment"] == POOLED] for own in parts] if plan.pools else parts
    values, bins = _paired(overall := _sorted(deciding))
    # A text has a table of numbers for just those batches in which all its values were numbers.
    rows = overall["rows"]
    is_number = (rows[bins] >= rows[values]) & (overall["distinct"][bins] > 0)
    is_partial = rows[values] < rows[bins]  # as stored counts are, where values hardly repeat
    _share(overall, values[is_number & ~is_partial], bins[is_number & ~is_partial])
    is_asked = np.isin(overall["feature"][bins], kinds.numeric)
    are_digits = overall["is_serial"][bins] | overall["is_long"][bins]  # of an ID
    is_amount = ~are_digits & ~is_code(overall[bins], rows[bins])
    is_numeric = is_number & (is_asked | is_partial | is_amount)
    readable = overall["feature"][bins[is_number & ~is_partial]]
    if len(values):
        overall = np.delete(overall, np.where(is_numeric, values, bins))
    for feature in overall["feature"][
        ~overall["numeric"] & np.isin(overall["feature"], kinds.numeric)
    ]:
        name = plan.schema.features[feature].name
        raise IgsparkError(f"{name!r} holds text that is no number, so it can't be numeric.")
    if not plan.pools:
        return overall, overall

    # Of a number's two forms each has all its readings already, so one can go at once.
    numeric = overall["feature"][overall["numeric"]]
    texts = np.intersect1d(readable, [*kinds.viewed])
    for place, own in enumerate(parts):
        fits = own["numeric"] == np.isin(own["feature"], numeric)
        parts[place] = own[(fits | np.isin(own["feature"], texts)) & (own["segment"] != POOLED)]
    values, bins = _paired(measured := _sorted(parts))
    if len(values):
        _share(measured, values, bins)
        measured = measured[measured["numeric"] == np.isin(measured["feature"], numeric)]
    return measured, overall


def _sorted(parts: list[Array]) -> Array:
    """Each part goes straight to its places, so that no third copy is made."""
    every = [np.zeros(0, TABLE), *parts]
    parts.clear()
    keys = [
        np.concatenate([own[key] for own in every]) for key in ("numeric", "segment", "feature")
    ]
    places = np.argsort(np.lexsort(keys))
    tables, start = np.empty(len(places), TABLE), 0
    for own in every:
        # As bytes, since NumPy copies records field by field.
        tables.view(RAW)[places[start : start + len(own)]] = own.view(RAW)
        start += len(own)
    return tables


def _paired(tables: Array) -> tuple[Array, Array]:
    """Where tables are as values, and where the same tables are as bins."""
    bins = np.flatnonzero(~run_starts(tables["feature"], tables["segment"]))
    return bins - 1, bins


def _share(tables: Array, values: Array, bins: Array) -> None:
    """Give both forms what either knows."""
    better = np.where(tables["saving"][bins] > tables["saving"][values] + 1e-9, bins, values)
    sources = dict.fromkeys(BEST_READING, better) | {"values_saving": values}
    sources |= dict.fromkeys([*NUMBER.fields, *OF_NUMBERS], bins)  # type: ignore[misc]
    for name, source in sources.items():
        tables[name][values] = tables[name][bins] = tables[name][source]
