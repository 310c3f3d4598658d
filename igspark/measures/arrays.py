"""NumPy idioms for working on many small tables at once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def records(dtype: np.dtype[Any], size: int, /, **fields: Any) -> Array:
    """A structured array with the given fields set and the others zero."""
    return fill(np.zeros(size, dtype), fields)


def fill(rows: Array, fields: Array | Mapping[str, Array]) -> Array:
    """Copy fields into the records that have fields of those names."""
    for name in fields if isinstance(fields, Mapping) else fields.dtype.names or ():
        rows[name] = fields[name]
    return rows


def join_records(parts: Sequence[Array]) -> Array:
    # As bytes, because NumPy copies structured arrays a field at a time.
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def run_starts(*keys: Array) -> Array:
    """True wherever any key differs from the element before."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def spans(starts: Array, lengths: Array) -> Array:
    """The ranges `start .. start + length`, one after another."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def stable_order(codes: Array) -> Array:
    """Stable argsort of non-negative codes. NumPy has a radix sort for 16 bits and fewer."""
    return np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")


def members(codes: Array) -> Iterator[tuple[int, Array]]:
    """Each code that occurs, with the positions that hold it."""
    order = stable_order(codes)
    sizes = np.bincount(codes)
    ends = np.cumsum(sizes)
    for code in np.flatnonzero(sizes).tolist():
        yield code, order[ends[code] - sizes[code] : ends[code]]


def renumber(keys: Array) -> tuple[Array, Array]:
    """The distinct non-negative keys in order, and each key's position among them."""
    size = int(keys.max(initial=0)) + 1
    if size > 8 * len(keys) + 1024:
        distinct, positions = np.unique(keys, return_inverse=True)
        return distinct, positions
    present = np.zeros(size, bool)
    present[keys] = True
    distinct, position = np.flatnonzero(present), np.empty(size, np.intp)
    position[distinct] = np.arange(len(distinct))
    return distinct, position[keys]


def pair(major: Array, minor: Array) -> Array:
    """One key for two non-negative codes, which sorts as they do."""
    return major.astype(np.int64) * (int(minor.max(initial=0)) + 1) + minor


def ranks_within(group: Array) -> Array:
    """0, 1, 2, ... along each run of equal groups."""
    starts = run_starts(group)
    return np.arange(len(group)) - np.flatnonzero(starts)[np.cumsum(starts) - 1]


def sums_before(group: Array, amounts: Array) -> Array:
    """The total of the earlier amounts in each run of equal groups."""
    before = np.cumsum(amounts) - amounts
    return before - before[np.arange(len(group)) - ranks_within(group)]


def unify(lists: Sequence[Sequence[Any]]) -> tuple[list[Any], list[Array]]:
    """The distinct items of all lists, and the places that each list's items have among them."""
    place: dict[Any, int] = {}
    known: dict[int, Array] = {}
    for items in lists:
        if id(items) not in known:  # the features of one batch share their lists
            known[id(items)] = np.array([place.setdefault(own, len(place)) for own in items], "i4")
    return list(place), [known[id(items)] for items in lists]


def total_by(rows: Array, major: str, minor: str) -> Array:
    """One record for each pair of keys, in key order, with every other field summed."""
    keys = pair(rows[major], rows[minor])
    if (keys[1:] > keys[:-1]).all():
        return rows
    distinct, position = renumber(keys)
    totals = np.zeros(len(distinct), rows.dtype)
    for name in rows.dtype.names or ():
        if name in (major, minor):
            totals[name][position] = rows[name]
        else:
            totals[name] = np.bincount(position, rows[name], len(distinct))
    return totals


def ratio(above: Array, below: Array) -> Array:
    """`above / below`, and 0 where `below` is not positive."""
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below > 0)
