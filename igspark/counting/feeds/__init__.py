"""The ways of getting cells to the kernel. A pass takes each column from the first that has it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from igspark.counting.partial import PartialCounts
from igspark.counting.plan import CountPlan, Fetch
from igspark.counting.totals import Totals
from igspark.errors import IgsparkError
from igspark.measures.arrays import Array

BATCH_CELLS = 1 << 24  # small batches are gathered up to this size before they are counted
BATCH_BYTES = 1 << 26


class Batch(NamedTuple):
    """Some rows. Columns are fetched one by one, so that few are in memory at once."""

    rows: int
    column: Fetch
    features: Sequence[int]  # those to count here; other tasks may count the rest
    adds_totals: bool = True
    repeats: Array | None = None  # how many rows each stands for


Delivered = Batch | PartialCounts | Totals  # stored counts need no kernel


class Delivery(NamedTuple):
    sent: DataFrame | list[pa.RecordBatch]  # to the tasks; a list is for the driver to count
    read: Callable[[Iterable[pa.RecordBatch]], Iterable[Delivered]]  # what a task makes of it
    size: int | None  # of the input in bytes, if known
    reason: str = ""  # why the cells come this way, unless that is another feed's refusal


class Feed(Protocol):
    name: str  # empty for stored counts
    refusal: str  # why it does not serve the other columns

    @property
    def is_steady(self) -> bool:
        """Whether it must give the same rows every time."""

    def serves(self, plan: CountPlan, wanted: list[int]) -> list[int]:
        """Those of these feature inputs that it can deliver, with their context."""

    def deliver(self, plan: CountPlan, features: list[int], may_use_driver: bool) -> Delivery: ...

    def give_up(self, obstacles: Mapping[int | None, str]) -> None:
        """Stop reading the inputs at which tasks met an obstacle. None stands for all."""


@dataclass
class Obstacle(Exception):
    """Raised in a task when its feed might not give Spark's own answer."""

    reason: str
    number: int | None = None  # the input, if the others are fine


class RowsChanged(IgsparkError):
    def __init__(self) -> None:
        super().__init__(
            "The input gave other rows when it was read again. Cache or store it first."
        )


def driver_rows(spark: SparkSession) -> int:
    """Starting Spark tasks takes longer than counting this many rows on the driver."""
    return int(spark.conf.get("spark.igspark.driverRows", None) or 50_000)
