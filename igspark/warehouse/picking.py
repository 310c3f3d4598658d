"""A job's `[select]` section: the order in which each segment's features are picked."""

from dataclasses import asdict
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from igspark.counting.columns import columns_of
from igspark.errors import log
from igspark.selection.options import SelectOptions
from igspark.selection.picks import best_of, kept_features, leak_notice, select
from igspark.warehouse.config import Job
from igspark.warehouse.day import options_for
from igspark.warehouse.days import Days
from igspark.warehouse.scored import Scored


def pick_orders(job: Job, days: Days, scored: Scored) -> dict[int, int]:
    """By the index of the window's ranking."""
    if job.select is None:
        return {}
    wanted, scores, schema = SelectOptions(**dict(job.select)), scored.scores, scored.scores.schema
    kept = [schema.features[n].name for n in kept_features(schema.names, wanted)]
    # Pairs of columns are not in the counts, so the other methods read the rows again.
    df = None if wanted.method == "top" else days.rows_between(scored.days)

    orders: dict[int, int] = {}
    for segment, rows in scores.content.by_segment():
        is_gone = rows["flags"].map(lambda flags: "gone" in flags)
        rows, gone = rows[~is_gone], rows["feature"][is_gone]
        table_of = dict(zip(rows["feature"], rows.index, strict=True))
        if df is None or not rows["label_entropy"].any():
            first = [table_of[name] for name in kept if name in table_of]
            tables = list(best_of(scores, rows, first, wanted))
        else:
            options = asdict(options_for(job, df))
            options["exclude"] += (*(names := options.pop("segment_by")), *gone)
            own = _within(df, dict(zip(names, segment.values(), strict=True)))
            picked = select(own, **options, **asdict(wanted)).features
            tables = [table_of[name] for name in picked if name in table_of]
        orders |= {table: order for order, table in enumerate(tables, 1)}
    picks = scores.rows.loc[list(orders)].itertuples()
    for name in {row.feature for row in picks if "leak" in row.flags}:
        log.warning(leak_notice(name))
    return orders


def _within(df: DataFrame, segment: dict[str, Any]) -> DataFrame:
    columns, names = columns_of(df)
    for name, value in segment.items():
        column = columns[names.find(name, "The segment column")].reference()
        df = df.where(column.eqNullSafe(F.lit(value.item() if hasattr(value, "item") else value)))
    return df
