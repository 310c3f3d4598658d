"""The feed of stored counts, which need merging but no kernel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from igspark.counting.feeds import BATCH_BYTES, Delivered, Delivery
from igspark.counting.partial import PartialCounts
from igspark.counting.plan import CountPlan
from igspark.jvm.versions import from_arrow
from igspark.measures.arrays import Array, ratio
from igspark.scoring.stored import counts_of, totals_of
from igspark.scoring.summary import DRIVER_CELLS

BATCH_ROWS = 1 << 17


class StoredFeed:
    name, refusal, is_steady = "", "", True

    def __init__(self, spark: SparkSession, rows: pa.Table, frames: Sequence[DataFrame]) -> None:
        self.spark, self.rows, self.frames = spark, rows, frames

    def serves(self, plan: CountPlan, wanted: list[int]) -> list[int]:
        return wanted

    def deliver(self, plan: CountPlan, features: list[int], may_use_driver: bool) -> Delivery:
        # Only totals hold squared weights, so each cell takes its segment's ratio of them.
        totals = totals_of(self.rows, plan.schema)
        whole = totals.labelled
        keys, squares = whole.segments[whole.levels["segment"]], whole.per_level("squares")
        ratios = dict(zip(keys.tolist(), ratio(squares, whole.per_level("weight")), strict=True))
        is_small = not self.frames and len(self.rows) <= DRIVER_CELLS
        sent = self.rows.to_batches(BATCH_ROWS) if is_small else self.to_spark()
        return Delivery(sent, partial(_read, plan, ratios), None)

    def give_up(self, obstacles: Mapping[int | None, str]) -> None:
        """Stored counts meet no obstacle."""

    def to_spark(self) -> DataFrame:
        frames = [from_arrow(self.spark, self.rows), *self.frames]
        return reduce(lambda left, right: left.union(right), frames)


def _read(
    plan: CountPlan, ratios: Mapping[int, Array], sent: Iterable[pa.RecordBatch]
) -> Iterator[Delivered]:
    for rows in _gathered(sent):
        yield totals_of(rows, plan.schema)
        for part in counts_of(rows, plan):
            if isinstance(part, PartialCounts):
                own = np.array([ratios[key] for key in part.segments.tolist()])
                part.cells["squares"] = part.cells["weight"] * own[part.levels["segment"]]
                part = part.zoned(plan.zones) if plan.zones else part
            yield part


def _gathered(sent: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    for batch in sent:
        held.append(batch)
        if sum(map(len, held)) >= BATCH_ROWS or batch.nbytes * len(held) >= BATCH_BYTES:
            yield pa.Table.from_batches(held)
            held = []
    if held:
        yield pa.Table.from_batches(held)
