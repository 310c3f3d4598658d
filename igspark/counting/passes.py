"""Passes over the rows: each column from its feed, again where needed, always the same rows."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame

from igspark.carrying import carried
from igspark.counting.blocks import BLOCKS, Block, from_batches, to_batches, unpacked
from igspark.counting.checks import check_totals, most_features, too_large
from igspark.counting.feeds import Delivery, Feed, RowsChanged
from igspark.counting.histogram import with_edges
from igspark.counting.plan import CountPlan
from igspark.counting.schema import LABEL
from igspark.counting.shuffle import (
    KEPT,
    RETURNED,
    Reduced,
    Reducer,
    Reduction,
    scattered,
    shards_for,
)
from igspark.counting.task import count_task
from igspark.counting.totals import Totals
from igspark.jvm.failures import blaming_files

# The share of the rows at which a bucket is split, in each round. Few columns need a second.
CROWDED = (1 / 256, *[1 / 32] * 4)
SLOW_SECONDS = 20
NAMES = {"parquet": "Parquet", "orc": "ORC", "dataframe": "DataFrame", "text": "text"}


class Round(NamedTuple):
    results: list[Any]  # what the reducer made of each share
    kept: Any  # blocks of the counts that it kept back: a DataFrame, or the driver's own batches
    stale: set[int]  # features to disregard in both, as a later round counted them again


class Counted(NamedTuple):
    plan: CountPlan  # with the zones that were found
    totals: Totals
    rounds: list[Round]

    def part(self, place: int) -> "Counted":
        """As if the reducer had returned only this item of its tuples."""
        rounds = [own._replace(results=[r[place] for r in own.results]) for own in self.rounds]
        return self._replace(rounds=rounds)


@dataclass
class Passes:
    feeds: Sequence[Feed]
    feed: str = ""  # the name of the first feed that served
    notice: str = ""
    _checksums: dict[tuple[int, ...], int] = field(default_factory=dict)

    _slow_seconds: float = 0

    @property
    def notice_level(self) -> int:
        """Which feed ran is worth a user's attention only if the slow one cost real time."""
        return logging.INFO if self._slow_seconds > SLOW_SECONDS else logging.DEBUG

    def count(self, plan: CountPlan, reducer: Reducer, keeps: bool = False) -> Counted:
        """Count once, and again for the features that turn out to need finer or split tables."""
        totals, shares, kept = self._pass(plan, reducer, CROWDED[0], keeps)
        rounds = [Round([share.result for share in shares], kept, set())]
        for crowded in (*CROWDED[1:], 1.0):
            zones = {owner: edges for share in shares for owner, edges in share.zones.items()}
            large = {feature for share in shares for feature in share.too_many_values}
            again = large | {feature for feature, _ in zones}
            if not again:
                break
            plan = replace(plan, zones=with_edges(plan.zones, zones))
            finer = plan.only(again, splits_tables=plan.splits_tables or bool(large))
            _, shares, kept = self._pass(finer, reducer, crowded, keeps)
            for earlier in rounds:
                earlier.stale.update(again)
            rounds.append(Round([share.result for share in shares], kept, set()))
        return Counted(plan, totals, rounds)

    def _pass(
        self, plan: CountPlan, reducer: Reducer, crowded: float, keeps: bool
    ) -> tuple[Totals, list[Reduced], Any]:
        plan = replace(plan, witnesses=self._witnesses(plan))
        started = time.perf_counter()
        with blaming_files():
            shares, kept = _run(plan, self._deliveries(plan), reducer, crowded, keeps)
        self._slow_seconds += (time.perf_counter() - started) * (self.feed == "dataframe")
        totals = Totals.sum([share.totals for share in shares])
        if totals.obstacles:
            self.feeds[0].give_up(totals.obstacles)
            return self._pass(plan, reducer, crowded, keeps)
        check_totals(totals, plan)
        if (slots := sum(share.slots for share in shares)) > most_features(totals, plan):
            raise too_large(slots, totals, plan)
        for checksum in totals.checksums.values() or [0]:
            if self._checksums.setdefault(tuple(plan.witnesses), checksum) != checksum:
                raise RowsChanged
        return totals, shares, kept

    def _witnesses(self, plan: CountPlan) -> list[int]:
        """The label, and where Spark picks the rows, the feature likeliest to tell them apart."""
        schema = plan.schema
        if self.feeds[0].is_steady or schema.vector_size:
            return [LABEL] if schema.label else []
        types = [feature.type.family for feature in schema.features]
        cheapest = [types.index(own) for own in ("float", "timestamp", "integer") if own in types]
        return [*[LABEL] * bool(schema.label), *(cheapest[:1] or [0])]

    def _deliveries(self, plan: CountPlan) -> list[Delivery]:
        waiting, deliveries, said, refusal = plan.feature_inputs, list[Delivery](), list[Any](), ""
        for feed in self.feeds:
            served = set(feed.serves(plan, waiting)) if waiting else set()
            own, waiting = ([n for n in waiting if (n in served) == is_own] for is_own in (1, 0))
            refusal = refusal or feed.refusal
            if own:
                self.feed = self.feed if deliveries else feed.name
                deliveries.append(feed.deliver(plan, own, not deliveries and not waiting))
                said.append((feed.name, deliveries[-1].reason or refusal, len(own)))
        (name, reason, _), *others = said
        self.notice = f"Counted with the {NAMES.get(name)} feed: {reason}"
        if rest := sum(columns for own, _, columns in others if own != name):
            self.notice += f", and {rest:,} of the columns with the DataFrame feed: {refusal}"
        self.notice += "."
        return deliveries


def _run(
    plan: CountPlan, deliveries: list[Delivery], reducer: Reducer, crowded: float, keeps: bool
) -> tuple[list[Reduced], Any]:
    sent = deliveries[0].sent
    shards = (
        1 if isinstance(sent, list) else shards_for(deliveries[0].size, plan.schema.vector_size)
    )
    tasks = [partial(_task, plan, shards, feed, own.read) for feed, own in enumerate(deliveries)]
    reduction = Reduction(plan, shards, crowded, reducer)
    if isinstance(sent, list):
        made = list(reduction(tasks[0](sent)))
        kept = list(to_batches(own for own in made if own[0] == KEPT))
        return [unpacked(block) for role, block in made if role == RETURNED], kept

    frames: list[Any] = [own.sent for own in deliveries]
    made_by = [_in_spark(own, task) for own, task in zip(frames, tasks, strict=True)]
    blocks = reduce(lambda left, right: left.union(right), made_by)
    by_shard = blocks.repartition("shard").sortWithinPartitions("shard")
    out = _in_spark(by_shard, lambda batches: reduction(from_batches(batches)))
    if keeps:  # so that later changes to the input can't reach what stays
        out = out.localCheckpoint(eager=False)
    rows = (out.where(f"shard = {RETURNED}") if keeps else out).collect()
    shares = [unpacked(rows.pop().block) for _ in range(len(rows))]
    # If the JVM runs out of memory while serving rows, collect returns those so far, silently.
    if sum(share.shards for share in shares) != shards and (shares or not blocks.isEmpty()):
        raise RuntimeError("Spark returned only part of the counts. Raise spark.driver.memory.")
    return shares, out.where(f"shard = {KEPT}") if keeps else None


def _task(
    plan: CountPlan, shards: int, feed: int, read: Any, sent: Iterable[pa.RecordBatch]
) -> Iterator[Block]:
    return scattered(plan, shards, count_task(plan, feed, read(sent)))


def _in_spark(rows: DataFrame, work: Callable[[Any], Iterable[Block]]) -> DataFrame:
    return rows.mapInArrow(carried(lambda batches: to_batches(work(batches))), BLOCKS)
