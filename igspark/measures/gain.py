"""Information gain and its relatives, from the sums of many tables."""

import numpy as np

from igspark.measures.arrays import Array, ratio
from igspark.measures.chance import expected_gain
from igspark.measures.impurity import xlog2x
from igspark.measures.sums import Sums, tally_sizes

ROUNDING = 1e-12


def measure(sums: Sums, spread: bool = False, adjust: bool = True) -> dict[str, Array]:
    """Every measure of every table. `spread` says that the sums shared out the missing rows."""
    tables, margins = sums.tables, sums.margins

    def per_table(values: Array) -> Array:
        return np.bincount(margins["table"], values, len(tables))

    def label_entropy_of(class_totals: Array) -> Array:
        return _clean(-per_table(xlog2x(shares_of(class_totals))))

    def shares_of(class_totals: Array) -> Array:
        return ratio(class_totals, per_table(class_totals)[margins["table"]])

    weight = per_table(margins["weight"])
    # Missing rows can't be spread over no values: such a feature tells nothing.
    has_values = tables["purity_mass"] > 0
    label_entropy = label_entropy_of(margins["weight"])
    gain = _clean(label_entropy - _clean(ratio(tables["entropy_mass"], weight))) * has_values
    split_info = _clean(ratio(xlog2x(weight) - tables["value_logs"], weight)) * has_values
    purity = ratio(tables["purity_mass"], weight)
    measures = {
        "label_entropy": label_entropy,
        "conditional_entropy": label_entropy - gain,
        "info_gain": gain,
        "gain_share": ratio(gain, label_entropy),
        "split_info": split_info,
        "gain_ratio": ratio(gain, split_info),
        "symmetric_uncertainty": ratio(2 * gain, label_entropy + split_info),
        "gini_gain": _clean(purity - per_table(shares_of(margins["weight"]) ** 2)),
        "rows": per_table(margins["rows"]).astype(np.int64),
        "missing": per_table(margins["missing_rows"]).astype(np.int64),
        "levels": tables["values"],
    }
    if not adjust:
        return measures

    # Chance is judged on row counts, and the share of gain that survives is carried over.
    rows = margins["rows"] - margins["missing_rows"] * spread
    plain_gain = _clean(
        label_entropy_of(rows) - ratio(tables["plain_entropy_mass"], per_table(rows))
    )
    chance = expected_gain(sums.sizes, tally_sizes(margins["table"], rows), len(tables))
    surviving = surviving_share(plain_gain, chance, sums.sizes)
    return measures | {"adjusted_gain": gain * surviving, "chance": chance}


def row_gain(sums: Sums, spread: bool) -> Array:
    """The gain without weights, and with missing as a value."""
    table, size = sums.margins["table"], len(sums.tables)

    def mass(rows: Array) -> Array:
        return xlog2x(np.bincount(table, rows, size)) - np.bincount(table, xlog2x(rows), size)

    left = sums.tables["plain_entropy_mass"] + spread * mass(sums.margins["missing_rows"])
    return _clean(
        ratio(mass(sums.margins["rows"]) - left, np.bincount(table, sums.margins["rows"], size))
    )


def surviving_share(gain: Array, chance: Array, sizes: Array) -> Array:
    """The share of each gain that is beyond chance. None is, where no value repeats."""
    repeats = np.bincount(sizes["table"], sizes["size"] > 1, len(gain)) > 0
    return ratio(_clean(gain - chance), gain) * repeats


def _clean(values: Array) -> Array:
    return np.where(values < ROUNDING, 0.0, values)
