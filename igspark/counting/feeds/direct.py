"""The direct feed: tasks read the files with pyarrow, so these cells never enter the JVM."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import LongType

from igspark.counting.columns import SourceColumn
from igspark.counting.feeds import BATCH_BYTES, Batch, Delivery, Obstacle, RowsChanged, driver_rows
from igspark.counting.feeds.addresses import FIRST_ADDRESS, SMALL_TABLE, Addresses
from igspark.counting.feeds.holdings import Holdings
from igspark.counting.feeds.packing import pack
from igspark.counting.feeds.pieces import OPEN_COST, Source, of_spans
from igspark.counting.feeds.reading import DAMAGED
from igspark.counting.plan import CountPlan
from igspark.counting.schema import VECTOR
from igspark.errors import IgsparkError
from igspark.jvm.plans import Lineage
from igspark.jvm.relations import NotScannable
from igspark.jvm.versions import collect_batches
from igspark.text import TYPED_AS_TEXT

DRIVER_FILES = 32
TASK_BYTES, TASKS_PER_CORE = 1 << 28, 8
SLICE_HISTOGRAMS = 64
ODDS_OF_HISTOGRAM = {"string": 0, "boolean": 0, "integer": 1 / 8, "date": 1 / 2}
WORTH_AN_ADDRESS = 4  # fewer columns than this are cheaper to send than their address is
BY_ADDRESS = "Spark picks the rows and computes what it must, and pyarrow reads the rest"


class DirectFeed:
    def __init__(
        self, df: DataFrame, columns: Mapping[int, SourceColumn], lineage: Lineage, crosses: bool
    ) -> None:
        self.df, self.columns, self.lineage, self.crosses = df, columns, lineage, crosses
        self.holdings = Holdings(df, columns, lineage)
        self.name = min(own.format for own in lineage.relations.values())
        self.refusal, self._gave_up = "Spark computes them", False
        self._may_use_bitmaps = True
        self._picked: tuple[Addresses, Any] | None = None  # and their blocks

    @property
    def is_steady(self) -> bool:
        return not self.lineage.picks_rows or self._is_worth_addresses

    def serves(self, plan: CountPlan, wanted: list[int]) -> list[int]:
        held = self.holdings.address
        own = [n for n in wanted if n in held or (n == VECTOR and 0 in held)]
        if not (self._needs_addresses(plan) and (own or self._picked)):
            return own
        if not self._is_worth_addresses:
            self.refusal = self.refusal if self._gave_up else "few of the columns are stored ones"
            return []
        try:
            self._pick_rows(plan)
        except NotScannable as refusal:
            self.give_up({None: str(refusal)})
            return []
        return wanted

    def deliver(self, plan: CountPlan, features: list[int], may_use_driver: bool) -> Delivery:
        vector, context = self.holdings.assembled, self._context(plan)
        features = list(plan.features) if vector else features
        if self._picked and self._needs_addresses(plan):
            read = partial(self._picked[0].batches, features, context)
            delivery = Delivery(self._picked[1], read, self.holdings.size, BY_ADDRESS)
        else:
            delivery = self._scan(plan, features, context, may_use_driver)
        if not vector:
            return delivery
        return delivery._replace(read=partial(_as_slots, delivery.read, vector.keeps_missing))

    def give_up(self, obstacles: Mapping[int | None, str]) -> None:
        if FIRST_ADDRESS in obstacles:
            self._picked, self._may_use_bitmaps = None, False
            return
        for number, reason in obstacles.items():
            if reason.endswith(DAMAGED):
                raise IgsparkError(reason)
            # A task stops at its first obstacle, so a second round of them may have many to follow.
            self.holdings.forget(None if self._gave_up else number)
            self.refusal = reason
        self._gave_up = True

    def _scan(
        self, plan: CountPlan, features: list[int], context: list[int], may_use_driver: bool
    ) -> Delivery:
        """All the rows of the files, once each."""
        sources = self.holdings.table(self.holdings.address[features[0]]).sources
        size, read = self.holdings.size, partial(of_spans, sources, features, context)
        reason = "the input is a plain scan of its files"
        if any(own.metadata.get(TYPED_AS_TEXT) for own in self.columns.values()):
            reason = "the text was parsed once, into Parquet"
        kinds = (plan.schema.type_of(n).family for n in features if n not in plan.groupings)
        slices = 1 + int(sum(ODDS_OF_HISTOGRAM.get(kind, 1) for kind in kinds) / SLICE_HISTOGRAMS)
        if may_use_driver and self._is_small:
            only_task = pa.record_batch([pa.array([0])], ["task"])
            return Delivery([only_task], partial(read, 1, slices), size, reason)
        tasks = self._tasks(sources)
        sent = self.df.sparkSession.range(0, tasks, 1, tasks)
        return Delivery(sent, partial(read, tasks, slices), size, reason)

    def _pick_rows(self, plan: CountPlan) -> None:
        """Have Spark find the rows' addresses, unless those that it has found will do."""
        held, context = self.holdings.address, set(self._context(plan))
        if self._picked:
            tables, riding = self._picked[0].tables, set(self._picked[0].riding)
            is_whole = all(n in held or n in riding for own in tables for n in own.inputs)
            if is_whole and all(context <= riding.union(own.inputs) for own in tables):
                return
            if not self.lineage.is_deterministic():
                raise RowsChanged
        # Each wide table is read by its own address. The other columns ride, and so does the
        # context if several tables need it. To be crossed, features must all be in one task.
        widths = Counter(address for n, address in held.items() if n >= 0 or n == VECTOR)
        places = [own for own, width in widths.most_common() if width >= WORTH_AN_ADDRESS]
        if self.crosses or self._picked or not places:
            places = [own for own, _ in widths.most_common(1)]
        inputs = self.columns.keys() - {VECTOR}
        riding = {n for n in inputs if held.get(n) not in places}
        riding |= {n for n in inputs if n < 0 or n in context} if len(places) > 1 else set()

        tables = [self.holdings.table(n)._replace(keys=self.holdings.keys(n)) for n in places]
        width = len(self.df.columns)
        sending = {n: self.columns[n] for n in sorted(riding)} | {
            FIRST_ADDRESS + part: SourceColumn("", width + part, (), LongType(), {})
            for part in range(2 * len(places))
        }
        sent, packs = pack(
            self.lineage.with_addresses(places), sending, alone=sending.keys() - riding
        )
        if self._is_small:  # the limit is what protects the driver, as a join may multiply rows
            most = driver_rows(self.df.sparkSession)
            if sum(map(len, batches := collect_batches(sent.limit(most + 1)))) <= most:
                addresses = Addresses(tables, sorted(riding), 1)
                self._picked = addresses, list(addresses.in_blocks(packs, batches))
                return
        addresses = Addresses(
            tables, sorted(riding), self._tasks([s for t in tables for s in t.sources])
        )
        self._picked = addresses, addresses.grouped(sent, packs, self._may_use_bitmaps)

    @property
    def _is_worth_addresses(self) -> bool:
        """The columns that Spark computes would ride along with them, so those must be few."""
        held = self.holdings.address
        stored = sum(n >= 0 or n == VECTOR for n in held)
        is_narrow = stored < WORTH_AN_ADDRESS and VECTOR not in held
        computed = sum(n >= 0 and n not in held for n in self.columns)
        return 0 < stored >= computed / 3 and not (is_narrow and self.holdings.size > SMALL_TABLE)

    def _tasks(self, sources: Sequence[Source]) -> int:
        cores = self.df.sparkSession.sparkContext.defaultParallelism
        work = sum(own.size + OPEN_COST * len(own.files) // 16 for own in sources)
        return cores * min(max(-(-work // (cores * TASK_BYTES)), 1), TASKS_PER_CORE)

    def _context(self, plan: CountPlan) -> list[int]:
        return plan.context if self.holdings.assembled else plan.context_inputs

    def _needs_addresses(self, plan: CountPlan) -> bool:
        return (
            self.lineage.picks_rows or not set(plan.context_inputs) <= self.holdings.address.keys()
        )

    @cached_property
    def _is_small(self) -> bool:
        most, addresses = driver_rows(self.df.sparkSession), set(self.holdings.address.values())
        files = sum(len(own.files) for own in self.lineage.listings.values())
        if files > DRIVER_FILES or most <= 0 or self.holdings.size > BATCH_BYTES:
            return False
        stretches = []
        try:
            for source in (s for own in addresses for s in self.holdings.table(own).sources):
                reader = source.reader()
                stretches += [own for file in source.files for own in reader.open(*file[:2])]
        except Obstacle:
            return False
        rows, size = (sum(own.rows for own in stretches), sum(own.size for own in stretches))
        return rows <= most and size <= 2 * BATCH_BYTES


def _as_slots(read: Any, keeps_missing: bool, sent: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
    """Batches in which the columns behind an assembled vector are what it would hold."""

    def slot(batch: Batch, number: int) -> pa.Array:
        values = batch.column(number)
        if number < 0:
            return values
        has_nan = pa.types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py()
        if (values.null_count or has_nan) and not keeps_missing:
            raise Obstacle("VectorAssembler may refuse a missing value")
        return values.cast(pa.float64(), safe=False)

    return (batch._replace(column=partial(slot, batch)) for batch in read(sent))
