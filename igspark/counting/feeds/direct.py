"""The direct feed: tasks read the files with pyarrow, so these cells never enter the JVM."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial

import pyarrow as pa
from pyspark.sql import DataFrame

from igspark.counting.columns import Names, SourceColumn, is_case_sensitive
from igspark.counting.feeds import BATCH_BYTES, Delivery, Obstacle, driver_rows
from igspark.counting.feeds.packing import pack
from igspark.counting.feeds.parquet import DAMAGED, Reader, Stored
from igspark.counting.feeds.pieces import OPEN_COST, Pieces
from igspark.counting.plan import CountPlan
from igspark.errors import IgsparkError
from igspark.jvm.plans import Scan
from igspark.jvm.versions import arrow_type
from igspark.text import TYPED_AS_TEXT

DRIVER_FILES = 32
TASK_BYTES, TASKS_PER_CORE = 1 << 28, 8
SLICE_HISTOGRAMS = 64
ODDS_OF_HISTOGRAM = {"string": 0, "boolean": 0, "integer": 1 / 8, "date": 1 / 2}


class DirectFeed:
    name = "parquet"

    def __init__(self, df: DataFrame, columns: Mapping[int, SourceColumn], scan: Scan) -> None:
        self.df, self.columns, self.scan = df, columns, scan
        self.case_sensitive, self.is_steady = is_case_sensitive(df), not scan.picks_rows
        self.refusal, self._gave_up = "Spark computes them", False
        self.stored: dict[int, Stored] = {}
        self.constant: dict[int, pa.Array] = {}
        partitions = Names(scan.partition_columns, self.case_sensitive)
        for number, column in columns.items():
            origin = scan.origins[column.position]
            if origin is None or not column.is_plain:
                continue
            kind = None if column.is_vector else arrow_type(column.data_type)
            if not (places := partitions.exact(origin)):
                self.stored[number] = Stored(origin, kind)
                continue
            values = pa.array(file.partition[partitions.names[places[0]]] for file in scan.files)
            with suppress(pa.ArrowException):  # as for 1.555 in a decimal(10,2), which Spark rounds
                is_whole = pa.types.is_integer(values.type) and kind == pa.date32()
                self.constant[number] = (values.cast(pa.int32()) if is_whole else values).cast(kind)

    def serves(self, plan: CountPlan) -> list[int]:
        own = [n for n in plan.feature_inputs if n in self.stored or n in self.constant]
        if not own or not self._needs_addresses(plan):
            return own
        # Where Spark sends addresses anyway, the columns that it computes ride along.
        inputs = (self.columns[n] for n in plan.context_inputs)
        if not self.scan.numbers_rows or any(column.needs_shuffle for column in inputs):
            self.refusal = "Spark can't give row numbers behind a view or a collation"
            return []
        return [n for n in plan.feature_inputs if not self.columns[n].needs_shuffle]

    def deliver(self, plan: CountPlan, features: list[int], may_use_driver: bool) -> Delivery:
        files, inputs = self.scan.files, dict.fromkeys([*features, *plan.context_inputs])
        stored = {n: self.stored[n] for n in inputs if n in self.stored}
        constant = {n: self.constant[n] for n in inputs if n in self.constant}
        size, is_addressed = sum(file.size for file in files), self._needs_addresses(plan)
        if is_addressed and len({file.path for file in files}) < len(files):
            constant = {}  # an address does not say which of two partitions it is in
        pieces = Pieces(files, features, plan.context_inputs, stored, constant, self.case_sensitive)
        if is_addressed:
            reason = "Spark picks the rows and computes what it must, and pyarrow reads the rest"
            riding = {n: self.columns[n] for n in inputs if n not in stored and n not in constant}
            sent, packs = pack(self.df, riding, ["_metadata.file_path", "_metadata.row_index"])
            return Delivery(sent, partial(pieces.of_addresses, packs), size, reason)

        reason = "the input is a plain scan of Parquet files"
        if any(self.columns[n].metadata.get(TYPED_AS_TEXT) for n in features):
            reason = "the text was parsed once, into Parquet"
        kinds = (plan.schema.type_of(n).family for n in features if n not in plan.groupings)
        histograms = sum(ODDS_OF_HISTOGRAM.get(kind, 1) for kind in kinds)
        slices = 1 + int(histograms / SLICE_HISTOGRAMS)
        if may_use_driver and size <= BATCH_BYTES and self._is_small:
            only_task = pa.record_batch([pa.array([0])], ["task"])
            return Delivery([only_task], partial(pieces.of_spans, 1, slices), size, reason)
        spark = self.df.sparkSession
        cores = spark.sparkContext.defaultParallelism
        waves = -(-(size + OPEN_COST * len(files) // 16) // (cores * TASK_BYTES))
        tasks = cores * min(max(waves, 1), TASKS_PER_CORE)
        return Delivery(
            spark.range(0, tasks, 1, tasks), partial(pieces.of_spans, tasks, slices), size, reason
        )

    def give_up(self, obstacles: Mapping[int | None, str]) -> None:
        for number, reason in obstacles.items():
            if reason.endswith(DAMAGED):
                raise IgsparkError(reason)
            # A task stops at its first obstacle, so a second round of them may have many to follow.
            if number is None or self._gave_up:
                self.stored, self.constant = {}, {}
            self.stored.pop(number or 0, None)
            self.refusal = reason
        self._gave_up = True

    def _needs_addresses(self, plan: CountPlan) -> bool:
        computed = set(plan.context_inputs).difference(self.stored, self.constant)
        return self.scan.picks_rows or bool(computed)

    @cached_property
    def _is_small(self) -> bool:
        reader, most = Reader(self.stored, self.case_sensitive), driver_rows(self.df.sparkSession)
        if len(self.scan.files) > DRIVER_FILES or most <= 0:
            return False
        try:
            stretches = [own for file in self.scan.files for own in reader.open(*file[:2])]
        except Obstacle:
            return False
        rows, size = (sum(own.rows for own in stretches), sum(own.size for own in stretches))
        return rows <= most and size <= 2 * BATCH_BYTES
