"""Contingency tables of any size, reduced to a few sums from which every measure follows.

Sums over different values of a table add up, so no machine needs to hold a whole table.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from igspark.measures.arrays import Array, join_records, ratio, records, renumber, total_by
from igspark.measures.impurity import log2, xlog2x

# A level is one value, bucket or bin of a table; a cell is one class of a level.
CELL = np.dtype(
    [("level", "i4"), ("label", "i4"), ("rows", "i8"), ("weight", "f8"), ("squares", "f8")]
)
AMOUNTS = ("rows", "weight", "squares")  # the last is the sum of the rows' squared weights

SUM = np.dtype(
    [
        ("values", "i8"),  # levels other than missing
        ("value_logs", "f8"),  # Σ n(v)·log n(v), weighted
        ("entropy_mass", "f8"),  # weight × H(D|A)
        ("purity_mass", "f8"),  # Σ n(v,c)² / n(v), weighted
        ("plain_entropy_mass", "f8"),  # rows × H(D|A), unweighted
    ]
)
MARGIN = np.dtype(
    [
        ("table", "i8"),
        ("label", "i8"),
        ("rows", "i8"),
        ("weight", "f8"),
        ("missing_rows", "i8"),
        ("missing_weight", "f8"),
    ]
)
SIZE = np.dtype([("table", "i8"), ("size", "i8"), ("times", "i8")])


class SparseTables(NamedTuple):
    """Many sparse tables: their number, each level's table and missingness, and the cells."""

    size: int
    table: Array
    missing: Array
    cells: Array


class Sums(NamedTuple):
    tables: Array
    commonest: Array  # rows of each table's commonest value other than missing
    margins: Array
    sizes: Array  # how many values have each row total

    def where(self, keep: Array) -> "Sums":
        number = np.cumsum(keep) - 1
        margins, sizes = (rows[keep[rows["table"]]] for rows in (self.margins, self.sizes))
        margins["table"], sizes["table"] = number[margins["table"]], number[sizes["table"]]
        return Sums(self.tables[keep], self.commonest[keep], margins, sizes)


def missing_rates(margins: Array, tables: int, classes: int) -> Array:
    """Tables × classes: the missing weight that Weka shares out per unit of known weight."""
    known = np.bincount(margins["table"], margins["weight"] - margins["missing_weight"], tables)
    rates = np.zeros((tables, classes))
    rates[margins["table"], margins["label"]] = margins["missing_weight"]
    return ratio(rates, known[:, None])


def margins_of(tables: SparseTables) -> Array:
    level, label, rows, weight = (tables.cells[name].copy() for name in list(CELL.fields or ())[:4])
    classes = int(label.max(initial=0)) + 1
    keys, margin = renumber(tables.table[level] * classes + label)
    missing = np.flatnonzero(tables.missing[level])

    def total(amounts: Array, at: Array | slice = slice(None)) -> Array:
        return np.bincount(margin[at], amounts[at], len(keys))

    return records(
        MARGIN,
        len(keys),
        table=keys // classes,
        label=keys % classes,
        rows=total(rows),
        weight=total(weight),
        missing_rows=total(rows, missing),
        missing_weight=total(weight, missing),
    )


def summarize(tables: SparseTables, spread: Array | None = None) -> Sums:
    """Reduce tables to sums. With `spread` (see `missing_rates`), missing is not a value."""
    size, table, missing, cells = tables
    if spread is not None:
        cells = cells[~missing[cells["level"]]]
    level, rows, weight = cells["level"].astype(np.intp), cells["rows"], cells["weight"]
    level_rows = np.bincount(level, rows, len(table)).astype(np.int64)
    level_weight = np.bincount(level, weight, len(table))
    cell_table = table[level]

    sums = records(SUM, size, values=np.bincount(table[~missing], minlength=size))
    sums["plain_entropy_mass"] = np.bincount(cell_table, _masses(rows, level_rows[level])[0], size)
    if spread is None:
        grown = level_weight
        masses = _masses(weight, grown[level])
        baseline = np.zeros((2, size))
    else:
        # Spreading fills every cell. Start from a table of shares alone, and correct the cells
        # that have rows of their own, so that a sparse table stays sparse.
        growth = 1 + spread.sum(axis=1)
        grown = level_weight * growth[table]
        share = spread[cell_table, cells["label"]] * level_weight[level]
        masses = _masses(weight + share, grown[level]) - _masses(share, grown[level])
        known = np.bincount(table, level_weight, size)
        baseline = _masses(spread, growth[:, None]).sum(axis=2) * known
    sums["entropy_mass"] = baseline[0] + np.bincount(cell_table, masses[0], size)
    sums["purity_mass"] = baseline[1] + np.bincount(cell_table, masses[1], size)
    sums["value_logs"] = np.bincount(table, xlog2x(grown), size)

    commonest = np.zeros(size, np.int64)
    np.maximum.at(commonest, table, level_rows * ~missing)
    return Sums(sums, commonest, margins_of(tables), tally_sizes(table, level_rows))


def tally_sizes(table: Array, rows: Array) -> Array:
    """How many times each table has each number of rows, other than 0."""
    distinct, code = renumber(rows)
    keys, position = renumber(table * len(distinct) + code)
    table, code = np.divmod(keys, max(1, len(distinct)))
    sizes = records(SIZE, len(keys), table=table, size=distinct[code], times=np.bincount(position))
    return sizes[sizes["size"] > 0]


def add_sums(parts: Sequence[tuple[Sums, Array, Array]], size: int) -> Sums:
    """Add sums, each given with the new numbers of its tables and of its classes."""
    tables, commonest = np.zeros(size, SUM), np.zeros(size, np.int64)
    margins, sizes = [], []
    for part, table_numbers, class_numbers in parts:
        for name in SUM.names or ():
            tables[name][table_numbers] += part.tables[name]
        np.maximum.at(commonest, table_numbers, part.commonest)
        margins.append(part.margins.copy())
        margins[-1]["table"] = table_numbers[part.margins["table"]]
        margins[-1]["label"] = class_numbers[part.margins["label"]]
        sizes.append(part.sizes.copy())
        sizes[-1]["table"] = table_numbers[part.sizes["table"]]
    return Sums(
        tables,
        commonest,
        total_by(join_records(margins), "table", "label"),
        total_by(join_records(sizes), "table", "size"),
    )


def _masses(cell: Array, level: Array) -> Array:
    """What each cell adds to its table's entropy mass and to its purity mass."""
    share = ratio(cell, level)
    return np.stack([-cell * log2(share), cell * share])
