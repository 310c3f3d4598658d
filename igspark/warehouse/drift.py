"""How far each feature's distribution on the newest day is from that of the days before."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from igspark.counting.schema import INTEGER, Attribute
from igspark.measures.arrays import Array
from igspark.measures.binning import Binning
from igspark.measures.impurity import entropy_mass
from igspark.scoring.counts import Counts
from igspark.scoring.kinds import Kinds
from igspark.scoring.scores import Scores

Key = tuple[Any, ...]  # a feature's name in lower case, and its segment's values
DECILES, COMMONEST = Binning("quantile", 10), 20
DEVIATIONS = 5


class Shift(NamedTuple):
    drift: float
    by_chance: float  # more than two samples of one distribution would plausibly show


def shifts(before: Counts, newest: Counts, window: Scores) -> Iterator[tuple[Key, Shift]]:
    """Compare the periods as two classes. The earlier one sets the bins and commonest values."""
    both = _as_class(before, 0, row_weight=1.0) + _as_class(newest, 1, row_weight=0.0)
    names = [feature.name.lower() for feature in both.header.schema.features]
    numeric = np.isin(names, window.rows.query("kind == 'numeric'")["feature"].str.lower())
    tables = both.tabulated(
        both.header.options.changed({"missing": "value"}),
        kinds=Kinds.settled(np.arange(len(names)), numeric),
        binning=DECILES,
        is_full=False,
        listed_values=COMMONEST,
        listed_cells=1 << 24,
    )
    for table in tables.in_quick_order(np.arange(len(tables))):
        feature, segment = tables["feature"][table], tables["segment"][table]
        counts = np.vstack(tables.contingency(table, "rows")[1:4])
        if np.count_nonzero(counts.sum(axis=0)) == 2:
            yield (names[feature], *tables.totals.names[segment]), _shift(counts)


def _as_class(counts: Counts, number: int, row_weight: float) -> Counts:
    """The same rows, all in one class and of one weight."""
    rows, schema = counts.rows, counts.header.schema
    schema = replace(schema, label=Attribute("", INTEGER), label_cuts=None, weight_col=None)
    changed = {
        "class": pa.repeat(str(number), len(rows)),
        "weight": pc.multiply(rows["rows"], row_weight),
    }
    in_spark = {"class": F.lit(str(number)), "weight": F.col("rows") * row_weight}
    return Counts(
        counts.spark,
        replace(counts.header, schema=schema),
        pa.table([changed.get(name, rows[name]) for name in rows.column_names], schema=rows.schema),
        [frame.withColumns(in_spark) for frame in counts.frames],
    )


def _shift(counts: Array) -> Shift:
    """The Jensen–Shannon divergence between two columns of counts."""
    sizes = counts.sum(axis=0)
    shares = counts / sizes
    drift = float(entropy_mass(shares.sum(axis=1)) - entropy_mass(shares).sum()) / 2
    # Between samples of one distribution, it is a multiple of a chi-square variable.
    freedom = np.count_nonzero(counts.sum(axis=1)) - 1
    chi_square = freedom + DEVIATIONS * (math.sqrt(2 * freedom) + 2)
    return Shift(max(0.0, drift), chi_square * (1 / sizes).sum() / (8 * math.log(2)))
