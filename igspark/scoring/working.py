"""The tables behind one feature's scores, as `explain` and `table` show them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from igspark.counting.partial import BEST
from igspark.measures.heldout import ALPHAS
from igspark.report.content import HeldOut, Working
from igspark.scoring.listing import Contingency, contingency_of
from igspark.scoring.readings import AS_VALUES, FIRST_CYCLE
from igspark.scoring.tables import FeatureTables
from igspark.text import bin_names


def working_of(tables: FeatureTables, row: Mapping[str, Any], table: int) -> Working:
    schema, own = tables.plan.schema, tables.measured[table]
    frame, listed = _frame(tables, row, tables.contingency(table), own["numeric"])
    segment = zip(schema.segments, tables.totals.names[own["segment"]], strict=True)
    held_out = HeldOut(
        _best_table(tables, row, table) if schema.entity is None and not tables.days else None,
        alpha=float(ALPHAS[own["alpha"]]),
        saving=own["saving"] / own["rows"],
        readings=int(own["readings"]),
        scale=own["scale"],
        entity=schema.entity and schema.entity.name,
        days=tables.days,
        by_weight=bool(own["by_weight"]),
    )
    return Working(
        row,
        frame if schema.weight_col else frame.round().astype("int64"),
        listed,
        chance=float(own["chance"]),
        segment={column.name: value for column, value in segment},
        spreads_missing=tables.summarizer.spreads_missing,
        is_weighted=schema.weight_col is not None,
        held_out=held_out,
    )


def _best_table(
    tables: FeatureTables, row: Mapping[str, Any], table: int
) -> tuple[pd.DataFrame, int] | None:
    """The rows by class under the best reading, if the driver has that table."""
    reading, feature = int(tables["reading"][table]), int(tables["feature"][table])
    if reading == AS_VALUES and not tables["numeric"][table]:
        return _frame(tables, row, tables.contingency(table, "rows"), False)
    counts = tables.counts(table, BEST)
    if not len(counts.levels) or reading == AS_VALUES:
        return None
    is_cycle = reading >= FIRST_CYCLE
    kind = tables.plan.schema.type_of(feature, tables["best_form"][table])
    found = contingency_of(counts, kind, tables.classes, "rows", 31 if is_cycle else None)
    return _frame(tables, row, found, not is_cycle)


def _frame(
    tables: FeatureTables, row: Mapping[str, Any], found: Contingency, is_binned: bool
) -> tuple[pd.DataFrame, int]:
    """The table, and how many of its first rows are single values or bins."""
    schema = tables.plan.schema
    names = bin_names(found.values)[: len(found.counts)] if is_binned else found.values
    extra = dict(found.special)
    listed = len(names) + len(extra)
    extra |= (
        {"(other)": found.rest}
        if found.rest.any()
        or (not is_binned and row["kind"] != "numeric" and row["levels"] > listed)
        else {}
    )
    extra |= {"(missing)": found.missing} if row["missing"] else {}
    frame = pd.DataFrame(
        np.vstack([found.counts, *extra.values()]),
        pd.Index([*names, *extra], dtype=object, name=row["feature"]),
        pd.Index(schema.class_names(tables.classes), object, name=schema.label_name),
    )
    return frame, listed
