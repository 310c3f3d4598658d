"""The gain that a feature would get if the labels were shuffled."""

import numpy as np

from igspark.measures.arrays import Array, members, ratio, spans
from igspark.measures.impurity import xlog2x

# From this expected cell count up, the series is within 3e-7 bits per row of the exact sum.
SERIES_FROM = 80
CHUNK = 1 << 18


def expected_gain(sizes: Array, class_sizes: Array, tables: int) -> Array:
    """Mean gain of each table over all shuffles of its labels.

    `sizes` and `class_sizes` say how many values and classes (`times`) of each `table` have each
    row total (`size`). The second is in order of table.
    """
    rows = np.bincount(class_sizes["table"], class_sizes["size"] * class_sizes["times"], tables)
    per_table = np.bincount(class_sizes["table"], minlength=tables)
    first = np.cumsum(per_table) - per_table

    excess = np.zeros(tables)
    step = max(1, CHUNK // int(per_table.max(initial=1)))
    for start in range(0, len(sizes), step):
        part = sizes[start : start + step]
        classes = class_sizes.take(spans(first[part["table"]], per_table[part["table"]]))
        values = np.repeat(part, per_table[part["table"]])
        cells = _cell_excess(rows[values["table"]], 1.0 * values["size"], 1.0 * classes["size"])
        excess += np.bincount(values["table"], cells * values["times"] * classes["times"], tables)
    return ratio(excess, rows)


def _cell_excess(total: Array, a: Array, b: Array) -> Array:
    """E[n log n] - μ log μ for a hypergeometric cell count n with margins `a` and `b`."""
    mean = a * b / total
    variance = mean * ratio((total - a) * (total - b), total * (total - 1))
    third = variance * ratio((total - 2 * a) * (total - 2 * b), total * (total - 2))
    series = variance / (2 * mean) - third / (6 * mean**2) + variance**2 / (4 * mean**3)
    excess: Array = series / np.log(2)

    small = np.flatnonzero(mean < SERIES_FROM)
    reach = 7 * np.sqrt(variance) + 10
    least = np.maximum(np.maximum(a + b - total, 0), np.floor(mean - reach))
    most = np.minimum(np.minimum(a, b), np.ceil(mean + reach))
    for width_in_fours, positions in members((most - least)[small].astype(np.int64) // 4 + 1):
        width = 4 * width_in_fours
        for cells in np.array_split(small[positions], len(positions) * width // CHUNK + 1):
            exact = _mean_xlogx(total[cells], a[cells], b[cells], least[cells], width)
            excess[cells] = exact - xlog2x(mean[cells])
    return excess


def _mean_xlogx(total: Array, a: Array, b: Array, least: Array, width: int) -> Array:
    # Ratios of neighbouring probabilities stay accurate where log-factorials of 1e10 do not.
    n = least + np.arange(width)[:, None]
    odds = np.ones_like(n)
    below = n[:-1]
    steps = (a - below) * (b - below) / (n[1:] * (total - a - b + n[1:]))
    np.cumprod(steps, axis=0, out=odds[1:])
    mean: Array = (odds * xlog2x(n)).sum(axis=0) / odds.sum(axis=0)
    return mean
