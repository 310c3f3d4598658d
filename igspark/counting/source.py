"""One pass over a DataFrame's rows: choose the feed, run the tasks, and merge their counts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from igspark.counting.columns import Column, is_case_sensitive, project
from igspark.counting.dataframe_feed import pack
from igspark.counting.exchange import (
    Block,
    Blocks,
    Share,
    map_to_blocks,
    reduce_blocks,
    shards_for,
    to_blocks,
)
from igspark.counting.parquet_feed import OPEN_COST, ParquetFeed
from igspark.counting.parquet_file import Reader, Stored
from igspark.counting.parquet_scan import (
    NotScannable,
    Scan,
    find_scan,
    numbers_rows,
    refuse_delta_sources,
)
from igspark.counting.request import WEIGHT, Batch, Obstacle, Request, Totals
from igspark.counting.task import count_batches
from igspark.errors import IgsparkError
from igspark.frames import TYPED_AS_TEXT, collect_batches
from igspark.storage import has_jvm

# Starting Spark tasks takes longer than counting a table this small on the driver.
DRIVER_ROWS_SETTING, DRIVER_ROWS = "spark.igspark.driverRows", 50_000
DRIVER_BYTES, DRIVER_FILES = 1 << 26, 32
TASK_BYTES, TASKS_PER_CORE = 1 << 28, 8


class Source:
    """A DataFrame and the columns of it that passes may ask for, by input number."""

    def __init__(self, df: DataFrame, inputs: Mapping[int, Column]) -> None:
        if df.isStreaming:
            raise IgsparkError("A stream can't be counted. Use foreachBatch, and add the counts.")
        self.df, self.inputs, self.spark = df, inputs, df.sparkSession
        self._driver_rows = int(self.spark.conf.get(DRIVER_ROWS_SETTING, None) or DRIVER_ROWS)
        self._collected: dict[tuple[int, ...], list[pa.RecordBatch] | None] = {}
        self._scan: Scan | None = None
        self.reason = "Spark Connect does not show its plan"
        if has_jvm(self.spark):
            refuse_delta_sources(df)
            try:
                self._scan = find_scan(df)
            except NotScannable as refusal:
                self.reason = str(refusal)

    @property
    def feed(self) -> str:
        return "parquet" if self._scan else "dataframe"

    @property
    def notice(self) -> str:
        return f"Counted with the {'Parquet' if self._scan else 'DataFrame'} feed: {self.reason}."

    def reduce(self, request: Request, finish: Callable[[Share], Any]) -> tuple[Totals, list[Any]]:
        """Count, and return the totals and what `finish` makes of each share of the counts."""
        totals, results = reduce_blocks(*self.blocks(request), finish)
        if totals.obstacle:
            self._scan, self.reason = None, totals.obstacle
            return self.reduce(request, finish)
        return totals, results

    def blocks(self, request: Request) -> tuple[Blocks, int]:
        """The partial counts, and the number of shards that they are divided into."""
        inputs = {n: self.inputs[n] for n in (*request.feature_inputs, *request.context_inputs)}
        if self._scan:
            try:
                return self._parquet_blocks(self._scan, request, inputs)
            except NotScannable as refusal:
                self._scan, self.reason = None, str(refusal)
        return self._dataframe_blocks(request, inputs)

    def _parquet_blocks(
        self, scan: Scan, request: Request, inputs: Mapping[int, Column]
    ) -> tuple[Blocks, int]:
        stored, constant, computed = {}, {}, {}
        for number, column in inputs.items():
            origin = scan.origins[column.position]
            if origin is None or not column.is_plain:
                computed[number] = column
            elif origin in scan.partition_columns:
                constant[number] = Stored(origin, _arrow_type(column))
            else:
                stored[number] = Stored(origin, _arrow_type(column))
        feed = ParquetFeed(
            request, scan.files, stored, constant, list(computed), is_case_sensitive(self.df)
        )
        size = sum(file.size for file in scan.files)
        shards = shards_for(size)

        if scan.picks_rows or computed:
            if 2 * len(computed) > len(inputs) or any(
                column.is_vector for column in computed.values()
            ):
                raise NotScannable("Spark computes most of the columns")
            self.reason = (
                "Spark picks the rows and computes what it must, and pyarrow reads the rest"
            )
            frame, names = project(self.df, computed)
            if not numbers_rows(frame) or any(c.needs_shuffle for c in computed.values()):
                raise NotScannable("Spark can't give row numbers behind a view or a collation")
            own = (f"{name} AS p{place}" for place, name in enumerate(names.values()))
            picked = frame.selectExpr("_metadata.file_path", "_metadata.row_index", *own)
            task = partial(_count, request, shards, feed.batches_of_picked)
            return map_to_blocks(picked, task), shards

        self.reason = "the input is a plain scan of Parquet files"
        if any(column.metadata.get(TYPED_AS_TEXT) for column in inputs.values()):
            self.reason = "the text was parsed once, into Parquet"
        if self._is_small(scan, size):
            return list(_count(request, 1, lambda _: feed.batches_of_span(0, 1), ())), 1
        cores = self.spark.sparkContext.defaultParallelism
        waves = -(-(size + OPEN_COST * len(scan.files) // 16) // (cores * TASK_BYTES))
        tasks = cores * min(max(waves, 1), TASKS_PER_CORE)
        task = partial(_count, request, shards, partial(_spans, feed, tasks))
        return map_to_blocks(self.spark.range(0, tasks, 1, tasks), task), shards

    def _is_small(self, scan: Scan, size: int) -> bool:
        if size > DRIVER_BYTES or len(scan.files) > DRIVER_FILES or self._driver_rows <= 0:
            return False
        reader = Reader({}, True)
        try:
            windows = [
                window for file in scan.files for window in reader.open(file.path, file.size)
            ]
        except (OSError, pa.ArrowException, Obstacle):
            return False
        return sum(window.rows for window in windows) <= self._driver_rows

    def _dataframe_blocks(
        self, request: Request, inputs: Mapping[int, Column]
    ) -> tuple[Blocks, int]:
        packed, feed = pack(self.df, inputs, request)
        size = _estimated_bytes(self.df)
        key = tuple(inputs)
        if key not in self._collected:
            self._collected = {
                key: self._collect_if_small(packed, size, len(inputs) + request.vector_size)
            }
        rows = self._collected[key]
        if rows is not None:
            return list(_count(request, 1, feed.batches, rows)), 1
        shards = shards_for(size)
        return map_to_blocks(packed, partial(_count, request, shards, feed.batches)), shards

    def _collect_if_small(
        self, packed: DataFrame, size: int | None, width: int
    ) -> list[pa.RecordBatch] | None:
        most = min(
            self._driver_rows // 5, DRIVER_BYTES // (8 * width)
        )  # these pass through the JVM
        if size is None or size > 4 * most * len(self.df.columns):
            return None
        # The size is only an estimate, so the limit is what protects the driver.
        batches = collect_batches(packed.limit(most + 1))
        return batches if sum(map(len, batches)) <= most else None


def _count(
    request: Request,
    shards: int,
    feed: Callable[[Iterable[pa.RecordBatch]], Iterable[Batch]],
    sent: Iterable[pa.RecordBatch],
) -> Iterator[Block]:
    totals = Totals()
    tallies = count_batches(request, feed(sent), totals)
    return to_blocks(tallies, totals, shards, WEIGHT in request.types or bool(request.vector_size))


def _spans(feed: ParquetFeed, tasks: int, sent: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
    for batch in sent:
        for task in batch.column(0).to_pylist():
            yield from feed.batches_of_span(task, tasks)


def _arrow_type(column: Column) -> pa.DataType | None:
    if column.is_vector:
        return None
    if isinstance(column.data_type, T.TimestampType):
        return pa.timestamp("us")
    return (
        pa.string()
        if column.data_type.typeName() in ("char", "varchar")
        else to_arrow_type(column.data_type)
    )


def _estimated_bytes(df: DataFrame) -> int | None:
    if not has_jvm(df.sparkSession):
        return None
    size = int(str(df._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()))
    return size if size < 1 << 50 else None  # Spark says "unknown" with a huge number
