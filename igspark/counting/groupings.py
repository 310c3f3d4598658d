"""Counting a column by groups that an earlier pass found, in place of its own values."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.partial import BINS
from igspark.counting.schema import CountSchema
from igspark.counting.values import Coded, identities, with_missing
from igspark.counting.views import in_form
from igspark.measures.arrays import Array


class Grouping(NamedTuple):
    """Groups are numbered: the bins between the cuts, then the listed values, then missing.

    A column of categories has no cuts, so all its unlisted values are in bin 0.
    """

    form: int
    cuts: Array  # keys
    listed: Array  # identities

    @property
    def size(self) -> int:
        """The number of groups other than missing."""
        return len(self.cuts) + 1 + len(self.listed)

    def coded(self, schema: CountSchema, feature: int, values: pa.Array) -> Coded:
        kind, first = schema.type_of(feature, self.form), len(self.cuts) + 1
        values = in_form(schema.type_of(feature), values, self.form, schema.time_zone)
        if self.form == BINS and not kind.is_wide:
            keys, missing = kind.keys(values)
            groups = bin_numbers(self.cuts, keys).astype(np.min_scalar_type(self.size), copy=False)
            for place, key in enumerate(self.listed):
                groups[keys == key] = first + place
            return Coded(with_missing(groups, missing, self.size), np.arange(self.size))
        codes, keys, _, ties = kind.code(values)
        place = pc.index_in(identities(keys, ties), pa.array(self.listed)).fill_null(-1).to_numpy()
        groups = np.append(
            np.where(place < 0, self.cuts.searchsorted(keys), first + place), self.size
        )
        return Coded(groups.astype(np.min_scalar_type(self.size)).take(codes), np.arange(self.size))


def bin_numbers(cuts: Array, keys: Array) -> Array:
    """The bin of each key, where a bin is (low, high]."""
    if len(cuts) > 32:
        return np.searchsorted(cuts, keys)
    numbers = np.zeros(len(keys), np.uint8)
    for cut in cuts.tolist():
        numbers += keys > np.int64(cut)
    return numbers
