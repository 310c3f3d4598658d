"""A job's `[select]` section: the order in which each segment's features are picked."""

from dataclasses import replace
from typing import Any

from pyspark.sql import functions as F

from igspark.counting.request import FIRST_SEGMENT
from igspark.errors import log
from igspark.scoring.study import Study
from igspark.selection.options import SelectOptions
from igspark.selection.picks import kept_features, leak_notice, pick, select_in
from igspark.warehouse.config import Job
from igspark.warehouse.days import Days
from igspark.warehouse.window import Window, study_of


def pick_orders(job: Job, days: Days, window: Window) -> dict[int, int]:
    """By the index of the window's ranking."""
    if job.select is None:
        return {}
    wanted, content, subject = (
        SelectOptions(**dict(job.select)),
        window.result.content(),
        window.result.subject,
    )
    kept = {subject.features[n].name: None for n in kept_features(subject.names, wanted)}
    whole = None
    if wanted.method != "top":  # pairs of columns are not in the counts, so read the rows again
        whole = study_of(job, days.rows_between(window.days))

    orders: dict[int, int] = {}
    for segment, rows in content.by_segment():
        table_of = dict(zip(rows["feature"], rows.index, strict=True))
        if whole is None or not rows["label_entropy"].any():
            tables = list(
                pick(
                    rows,
                    [table_of[name] for name in kept if name in table_of],
                    wanted,
                    content.rank_by,
                    None,
                )
            )
        else:
            names = select_in(_within(whole, list(segment.values())), wanted)[0]["feature"]
            tables = [table_of[name] for name in names if name in table_of]
        orders |= {table: order for order, table in enumerate(tables, 1)}
    for name in {
        row.feature for row in content.rows.loc[list(orders)].itertuples() if "leak" in row.flags
    }:
        log.warning(leak_notice(name))
    return orders


def _within(whole: Study, segment: list[Any]) -> Study:
    df, options = whole.source.df, whole.options
    for place, value in enumerate(segment):
        values = whole.columns[FIRST_SEGMENT - place].reference()
        df = df.where(values.eqNullSafe(F.lit(value.item() if hasattr(value, "item") else value)))
    return Study(
        df, replace(options, segment_by=(), exclude=(*options.exclude, *options.segment_by))
    )
