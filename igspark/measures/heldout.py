"""Held-out gain: the bits that a table saves when each row is predicted from the others.

A row is predicted from all the other rows with its value; or, where rows fall into folds, from
those in the other folds. A label is then `class * folds + fold`.
"""

import numpy as np

from igspark.measures.arrays import Array, pair, ratio, records, renumber

ALPHAS = 2.0 ** np.arange(17)  # imaginary rows, at the overall rates, that each value is given
FOLDS = 5
# Rows of one label, whose prediction rests on `others` rows, of which `alike` have their class.
GUESS = np.dtype(
    [("table", "i8"), ("label", "i8"), ("alike", "i8"), ("others", "i8"), ("rows", "i8")]
)
CURVE = np.dtype(
    [
        ("rows", "i8"),
        ("saving", "f8", len(ALPHAS)),  # the sum of the rows' log ratios, for each alpha
        ("squares", "f8", len(ALPHAS)),
        ("given_away", "i8"),  # rows of the rarer class that were all but certain to be
        ("rarer", "i8"),
    ]
)
CERTAIN, CERTAIN_BITS = 0.99, 10


def guesses_of(table: Array, level: Array, label: Array, rows: Array, folds: int) -> Array:
    """One for each cell, given its level, label and rows, and each level's table."""
    alike, others = _from_the_rest(level, label, rows, folds)
    fields = {"table": table[level], "label": label, "alike": alike, "others": others}
    return records(GUESS, len(rows), rows=rows, **fields)


def tallied(guesses: Array) -> Array:
    """With equal guesses as one. An ID's billion cells come to a handful."""
    key = guesses["table"]
    for name in ("label", "alike", "others"):
        key = renumber(pair(key, renumber(guesses[name])[1]))[1]
    tally = np.zeros(int(key.max(initial=-1)) + 1, GUESS)
    tally[key] = guesses
    tally["rows"] = np.bincount(key, guesses["rows"])
    return tally


def curves_of(guesses: Array, tables: int, folds: int) -> Array:
    """A CURVE for each table. The guesses must be all of those tables'."""
    table, label, alike, others, rows = (guesses[name].copy() for name in GUESS.names or ())
    in_class, in_all = _from_the_rest(table, label, rows, folds, are_cells=False)
    prior = np.maximum(in_class, 0.5) / np.maximum(in_all, 1)
    is_rarer = prior <= 0.5
    is_certain = (alike >= CERTAIN * others) & (-alike * np.log2(prior) >= CERTAIN_BITS)
    curves = records(CURVE, tables, rows=np.bincount(table, rows, tables))
    curves["rarer"] = np.bincount(table, rows * is_rarer, tables)
    curves["given_away"] = np.bincount(table, rows * (is_rarer & is_certain), tables)
    for place, alpha in enumerate(ALPHAS):
        bits = log_ratio(alike, others, prior, alpha)
        curves["saving"][:, place] = np.bincount(table, weighed := rows * bits, tables)
        curves["squares"][:, place] = np.bincount(table, weighed * bits, tables)
    return curves


def log_ratio(alike: Array, others: Array, prior: Array, alpha: float) -> Array:
    """The bits that a row saves, against being predicted by its class's overall rate."""
    return np.log2((alike / prior + alpha) / (others + alpha))


def standard_error(saving: Array, squares: Array, rows: Array) -> Array:
    """Of the mean saving of a row."""
    variance = ratio(squares - ratio(saving**2, rows), rows - 1)
    return np.sqrt(ratio(np.maximum(variance, 0), rows))


def _from_the_rest(
    group: Array, label: Array, rows: Array, folds: int, are_cells: bool = True
) -> tuple[Array, Array]:
    """What a row may learn from in its group: the rows of its class, and those of any."""

    def total(within: Array) -> Array:
        keys = renumber(pair(group, within))[1]
        return np.bincount(keys, rows)[keys]

    everyone, alike = np.bincount(group, rows)[group], rows if are_cells else total(label)
    if folds == 1:
        return alike - 1, everyone - 1
    return total(label // folds) - alike, everyone - total(label % folds)
