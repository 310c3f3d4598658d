"""The DataFrame feed: Spark sends every cell. It serves any column of any DataFrame."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from igspark.counting.columns import SourceColumn
from igspark.counting.feeds import BATCH_BYTES, Batch, Delivery, driver_rows
from igspark.counting.feeds.packing import Packs, pack
from igspark.counting.plan import CountPlan
from igspark.jvm.plans import estimated_bytes
from igspark.jvm.versions import collect_batches


class DataFrameFeed:
    name, refusal, is_steady = "dataframe", "", False

    def __init__(self, df: DataFrame, columns: Mapping[int, SourceColumn]) -> None:
        self.df, self.columns = df, columns
        self._collected: tuple[list[pa.RecordBatch], Packs] | None = None
        self._may_be_small = True

    def serves(self, plan: CountPlan, wanted: list[int]) -> list[int]:
        return wanted

    def deliver(self, plan: CountPlan, features: list[int], may_use_driver: bool) -> Delivery:
        size = estimated_bytes(self.df)
        if may_use_driver and self._may_be_small:
            self._collected, self._may_be_small = self._collect_if_small(plan, size), False
        inputs = {n: self.columns[n] for n in (*features, *plan.context_inputs)}
        sent, packs = (may_use_driver and self._collected) or pack(self.df, inputs)
        return Delivery(sent, partial(_batches, packs, features), size)

    def give_up(self, obstacles: Mapping[int | None, str]) -> None:
        """Spark's own cells meet no obstacle."""

    def _collect_if_small(
        self, plan: CountPlan, size: int | None
    ) -> tuple[list[pa.RecordBatch], Packs] | None:
        """All the columns at once, which then serve every pass."""
        width = len(self.columns) + plan.schema.vector_size
        most = min(driver_rows(self.df.sparkSession) // 5, BATCH_BYTES // (8 * width))
        if size is None or size > 4 * most * len(self.df.columns):
            return None
        # The size is only an estimate, so the limit is what protects the driver.
        sent, packs = pack(self.df, self.columns)
        batches = collect_batches(sent.limit(most + 1))
        return (batches, packs) if sum(map(len, batches)) <= most else None


def _batches(
    packs: Packs, features: Sequence[int], sent: Iterable[pa.RecordBatch]
) -> Iterator[Batch]:
    return (Batch(rows, column, features) for rows, column in packs.gathered(sent))
