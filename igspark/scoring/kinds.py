"""Whether a feature is a category or a number, as far as Weka's measures go."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from igspark.counting.columns import Names
from igspark.counting.partial import PartialCounts
from igspark.counting.schema import CountSchema
from igspark.errors import IgsparkError
from igspark.measures.arrays import Array, ratio, renumber
from igspark.measures.binning import Binning, bin_starts
from igspark.scoring.options import KINDS, Options

FEW_VALUES = 32


class Kinds(NamedTuple):
    """Features by number. One in neither `categorical` nor `numeric` is judged by its values."""

    categorical: Sequence[int]
    numeric: Sequence[int]
    named: frozenset[int] = frozenset()  # categorical on the user's word, so never an identifier
    viewed: frozenset[int] = (
        frozenset()
    )  # text that may spell numbers, and dates, which have cycles

    @staticmethod
    def settled(features: Array, is_numeric: Array) -> "Kinds":
        return Kinds(features[~is_numeric].tolist(), features[is_numeric].tolist())

    @staticmethod
    def of(schema: CountSchema, options: Options, among: Names | None = None) -> "Kinds":
        """As far as types and options settle them. Options may name any column `among` these."""
        named, numeric = dict[int, bool](), dict[int, bool]()
        for kind, found in zip(KINDS, (named, numeric), strict=True):
            if patterns := getattr(options, kind):
                names = schema.names
                (among or names).match(patterns, f"The {kind} column")
                found |= names.match(patterns, "", required=False)
        for number in named.keys() & numeric.keys():  # a name outweighs a pattern
            if named[number] == numeric[number]:
                name = schema.features[number].name
                raise IgsparkError(f"{name!r} is in both categorical and numeric. Keep it in one.")
            del (numeric if named[number] else named)[number]
        types = () if schema.vector_size else [feature.type for feature in schema.features]
        unnamed = [(n, own) for n, own in enumerate(types) if n not in named and n not in numeric]
        # A pattern such as * does not ask for text to be read as numbers.
        texts = {n for n, own in enumerate(types) if own.family == "string" and n not in named}
        return Kinds(
            [*named, *(n for n, own in unnamed if own.family == "boolean")],
            [n for n, is_named in numeric.items() if is_named or n not in texts],
            frozenset(named),
            frozenset(texts.union(n for n, own in unnamed if own.is_moment)),
        )


def is_code(tables: Array, rows: Array) -> Array:
    """Whether whole numbers are categories: they are few, or their order is beside the point."""
    values, coarse = tables["values_saving"], tables["coarse_saving"]
    margin = np.maximum(np.maximum(rows * tables["error"], values / 10), 5)
    is_few = tables["is_exact"] & (tables["distinct"] <= FEW_VALUES)
    return tables["is_whole"] & (is_few | (values - coarse > margin))


def starts_of_bins(numbers: PartialCounts, binning: Binning) -> Array:
    """For each known level of merged histograms, whether it begins a bin."""
    # MDL weighs evidence, so scale each table's weights to sum to its effective number of rows.
    table, cells = renumber(numbers.table_keys())[1], numbers.cells.copy()
    if binning.method == "mdl":
        weight, squares = (np.bincount(table, numbers.per_level(f)) for f in ("weight", "squares"))
        cells["weight"] *= ratio(weight, squares)[table][cells["level"]]
    known = numbers._replace(cells=cells).where(numbers.known)
    return bin_starts(known.table_keys(), values_in(known), known.cells, binning)


def values_in(known: PartialCounts) -> Array:
    """The most distinct values that each level can hold."""
    width = (known.levels["high"] - known.levels["low"]).view(np.uint64) + 1.0
    return np.minimum(known.per_level("rows"), width)
