"""Whether a feature is a category or a number, as far as Weka's measures go."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.columns import Names
from igspark.counting.marks import Marks, marked
from igspark.counting.partial import BINS, PartialCounts, midpoints
from igspark.counting.schema import CountSchema
from igspark.counting.values import ValueType
from igspark.errors import IgsparkError
from igspark.measures.arrays import Array, members, ratio, renumber, run_starts
from igspark.measures.binning import Binning, bin_starts, quantile_of
from igspark.measures.monotone import monotone_cuts
from igspark.scoring.options import KINDS, Options

FEW_VALUES = 32
FINE_BINS = 40  # among whose edges monotone binning chooses


class Kinds(NamedTuple):
    """Features by number. One in neither `categorical` nor `numeric` is judged by its values."""

    categorical: Sequence[int]
    numeric: Sequence[int]
    named: frozenset[int] = frozenset()  # categorical on the user's word, so never an identifier
    viewed: frozenset[int] = (
        frozenset()
    )  # text that may spell numbers, and dates, which have cycles
    cuts: Mapping[int, list[Any]] = {}  # the user's own
    marks: Sequence[Marks] = ()

    @staticmethod
    def settled(features: Array, is_numeric: Array) -> "Kinds":
        return Kinds(features[~is_numeric].tolist(), features[is_numeric].tolist())

    @staticmethod
    def of(schema: CountSchema, options: Options, among: Names | None = None) -> "Kinds":
        """As far as types and options settle them. Options may name any column `among` these."""
        named, numeric = dict[int, bool](), dict[int, bool]()
        for option, found in zip(KINDS, (named, numeric), strict=True):
            if patterns := getattr(options, option):
                names = schema.names
                (among or names).match(patterns, f"The {option} column")
                found |= names.match(patterns, "", required=False)
        for number in named.keys() & numeric.keys():  # a name outweighs a pattern
            if named[number] == numeric[number]:
                name = schema.features[number].name
                raise IgsparkError(f"{name!r} is in both categorical and numeric. Keep it in one.")
            del (numeric if named[number] else named)[number]
        cuts, marks = dict[int, list[Any]](), list[Marks]()
        for features, kind, values in _lists(schema, options, "special_values", among):
            keys = kind.keys_at_most(values)
            is_possible = kind.has_float_keys | (keys != kind.keys_at_most(values, less=True))
            marks.append(Marks(features, np.unique(keys[is_possible]), are_cuts=False))
        for features, kind, values in _lists(schema, options, "cuts", among):
            by_key = dict(zip(kind.keys_at_most(values).tolist(), values, strict=True))
            marks.append(Marks(features, np.array(sorted(by_key), np.int64), are_cuts=True))
            for number in range(len(schema.features)) if features is None else features:
                cuts[number], numeric[number] = (
                    [kind.as_cut(by_key[key]) for key in sorted(by_key)],
                    True,
                )
                named.pop(number, None)
        types = () if schema.vector_size else [feature.type for feature in schema.features]
        unnamed = [(n, own) for n, own in enumerate(types) if n not in named and n not in numeric]
        # A pattern such as * does not ask for text to be read as numbers.
        texts = {n for n, own in enumerate(types) if own.family == "string" and n not in named}
        return Kinds(
            [*named, *(n for n, own in unnamed if own.family == "boolean")],
            [n for n, is_named in numeric.items() if is_named or n not in texts],
            frozenset(named),
            frozenset(texts.union(n for n, own in unnamed if own.is_moment)),
            cuts,
            marks,
        )


def _lists(
    schema: CountSchema, options: Options, option: str, among: Names | None
) -> Iterator[tuple[list[int] | None, ValueType, list[Any]]]:
    """The features of one type that a list is for, that type, and the list."""
    for pattern, values in (getattr(options, option) or {}).items():
        if pattern == "*" and schema.vector_size:
            yield None, schema.type_of(0), values
            continue
        (among or schema.names).match([pattern], f"The {option} column")
        by_type: dict[ValueType, list[int]] = {}
        for number, is_named in schema.names.match([pattern], "", required=False).items():
            own, kind = schema.type_of(number), schema.type_of(number, BINS)
            try:
                kind.keys_at_most(values)
            except (ValueError, TypeError, ArithmeticError):
                if is_named or (own.is_number and pattern == "*" and option == "special_values"):
                    name = schema.features[number].name
                    raise IgsparkError(
                        f"{option} {values} are not values of {name!r}, a {own.family} column."
                    ) from None
                continue
            # A pattern does not make text or true and false into numbers to be cut.
            if (
                is_named
                or own.is_number
                or own.is_moment
                or (option != "cuts" and own.family == "string")
            ):
                by_type.setdefault(kind, []).append(number)
        yield from ((features, kind, values) for kind, features in by_type.items())


def is_code(tables: Array, rows: Array) -> Array:
    """Whether whole numbers are categories: they are few, or their order is beside the point."""
    values, coarse = tables["values_saving"], tables["coarse_saving"]
    margin = np.maximum(np.maximum(rows * tables["error"], values / 10), 5)
    is_few = tables["is_exact"] & (tables["distinct"] <= FEW_VALUES)
    return tables["is_whole"] & (is_few | (values - coarse > margin))


def starts_of_bins(numbers: PartialCounts, binning: Binning, marks: Sequence[Marks] = ()) -> Array:
    """For each known level of merged histograms, whether it begins a bin."""
    # Evidence is weighed, so scale each table's weights to sum to its effective number of rows.
    table, cells = renumber(numbers.table_keys())[1], numbers.cells.copy()
    weight, squares = (np.bincount(table, numbers.per_level(own)) for own in ("weight", "squares"))
    if binning.method in ("mdl", "monotone"):
        cells["weight"] *= ratio(weight, squares)[table][cells["level"]]
    known, table = numbers._replace(cells=cells).where(numbers.known), table[numbers.known]
    if binning.method == "monotone":
        starts = _monotone_starts(known, table, binning, ratio(weight**2, squares))
    else:
        starts = bin_starts(table, values_in(known), known.cells, binning)
    for own, at in marked(known, [own for own in marks if own.are_cuts]):
        starts[at] = run_starts(table[at], own.keys.searchsorted(midpoints(known.levels[at])))
    return starts


def _monotone_starts(known: PartialCounts, table: Array, binning: Binning, weight: Array) -> Array:
    is_fine = run_starts(
        table, quantile_of(table, known.per_level("weight"), FINE_BINS, by_middle=True)
    )
    firsts, starts, cells = np.flatnonzero(is_fine), run_starts(table), known.cells
    fine, place = (np.cumsum(is_fine) - 1)[cells["level"]], known.class_places()[cells["label"]]
    for number, at in members(table[cells["level"]]):
        counts = np.zeros((len(known.classes), fine[at[-1]] - fine[at[0]] + 1))
        np.add.at(counts, (place[at], fine[at] - fine[at[0]]), cells["weight"][at])
        cuts = monotone_cuts(counts, binning.least_share * weight[number], binning.bins)
        starts[firsts[fine[at[0]] + np.array(cuts, int)]] = True
    return starts


def values_in(known: PartialCounts) -> Array:
    """The most distinct values that each level can hold."""
    width = (known.levels["high"] - known.levels["low"]).view(np.uint64) + 1.0
    return np.minimum(known.per_level("rows"), width)
