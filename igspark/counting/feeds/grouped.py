"""The grouped feed: Spark's own `groupBy` counts a few small columns at a time.

Sending Python a cell costs Spark more than counting it. So where it can read some columns again
cheaply, it sends only their distinct rows, each with how often it occurs.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from igspark.counting.columns import SourceColumn, project, quoted
from igspark.counting.feeds import Batch, Delivery, RowsChanged, driver_rows
from igspark.counting.plan import CountPlan
from igspark.counting.schema import FIRST_SEGMENT, LABEL
from igspark.counting.values import flatten
from igspark.jvm.costs import is_cheap_to_reread
from igspark.jvm.plans import estimated_bytes
from igspark.jvm.versions import collect_batches, in_this_job

LEAST_ROWS = 20  # times the driver's. With fewer, starting the queries costs more than they save
SAMPLE = 2048
CELLS, WIDTH = 1500, 5  # that one query aims for, so that Spark's table of them stays in the cache
MOST_CELLS = 100_000  # past which the sample misled, and the columns are left to the next feed
QUERIES_AT_ONCE = 4  # which keeps the cores busy while the driver plans
Group = tuple[list[int], pa.Table]  # features; and their distinct rows, with the roles and `count`


class GroupedFeed:
    name, refusal = "dataframe", ""

    def __init__(self, df: DataFrame, columns: Mapping[int, SourceColumn]) -> None:
        self.df, self.columns, self.roles = df, columns, [n for n in columns if n < 0]
        self._groups: list[Group] = []
        self._tried = set[int]()

    @property
    def is_steady(self) -> bool:
        return self._totals is not None  # as each query is checked against those

    def serves(self, plan: CountPlan, wanted: list[int]) -> list[int]:
        if set(plan.context_inputs) != set(self.roles) or plan.schema.label_cuts is not None:
            return []
        new = [n for n in wanted if n not in self._tried and not self.columns[n].needs_shuffle]
        self._tried.update(new)
        if new and self._totals is not None:
            groups = self._packed(new, CELLS / len(self._totals))
            with ThreadPoolExecutor(QUERIES_AT_ONCE) as pool:
                counted = list(pool.map(in_this_job(self.df.sparkSession, self._counted), groups))
            self._groups += [own for own in zip(groups, counted, strict=True) if own[1]]
        return [n for own, _ in self._groups for n in own]

    def deliver(self, plan: CountPlan, features: list[int], may_use_driver: bool) -> Delivery:
        groups = [([n for n in own if n in features], rows) for own, rows in self._groups]
        sent: Any = [] if may_use_driver else self.df.sparkSession.range(0, 1, 1, 1)
        return Delivery(sent, partial(_batches, [own for own in groups if own[0]]), 0)

    def give_up(self, obstacles: Mapping[int | None, str]) -> None:
        """Spark's own cells meet no obstacle."""

    @cached_property
    def _totals(self) -> pa.Table | None:
        """The rows of each class and segment, if grouping is the quicker way."""
        least, size = LEAST_ROWS * driver_rows(self.df.sparkSession), estimated_bytes(self.df)
        if LABEL not in self.roles or any(n != LABEL and n > FIRST_SEGMENT for n in self.roles):
            return None
        if (size is not None and 8 * size < least) or not is_cheap_to_reread(self._of([])):
            return None
        totals = self._grouped([])
        return totals if totals and sum(totals["count"].to_pylist()) >= least else None

    def _packed(self, features: list[int], room: float) -> list[list[int]]:
        """Those with few values, in groups whose combinations of values are few too."""
        sample = pa.Table.from_batches(collect_batches(self._of(features).limit(SAMPLE)))
        values = {n: len(sample[str(n)].unique()) for n in features}
        groups: list[tuple[list[int], list[int]]] = []
        for number in sorted(features, key=lambda n: -values[n]):
            if 4 * values[number] > SAMPLE:
                continue
            fits = (g for g in groups if len(g[0]) < WIDTH and g[1][0] * values[number] <= room)
            if (group := next(fits, None)) is None:
                groups.append(group := ([], [1]))
            group[0].append(number)
            group[1][0] *= values[number]
        return [own for own, _ in groups]

    def _counted(self, features: list[int]) -> pa.Table | None:
        rows, totals = self._grouped(features), self._totals
        if rows and totals and _sums(rows, self.roles) != _sums(totals, self.roles):
            raise RowsChanged
        return rows

    def _grouped(self, features: list[int]) -> pa.Table | None:
        rows = self._of(features)
        batches = collect_batches(
            rows.groupBy(*map(quoted, rows.columns)).count().limit(MOST_CELLS)
        )
        return pa.Table.from_batches(batches) if 0 < sum(map(len, batches)) < MOST_CELLS else None

    def _of(self, features: list[int]) -> DataFrame:
        frame, names = self._projected
        return frame.selectExpr(*(f"{names[n]} AS `{n}`" for n in (*features, *self.roles)))

    @cached_property
    def _projected(self) -> tuple[DataFrame, dict[int, str]]:
        return project(self.df, self.columns)


def _sums(rows: pa.Table, roles: list[int]) -> list[int]:
    sums = rows.group_by(list(map(str, roles))).aggregate([("count", "sum")])
    return sorted(sums["count_sum"].to_pylist())


def _batches(groups: Sequence[Group], _: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
    for place, (features, rows) in enumerate(groups):
        column = partial(_column, rows)
        yield Batch(len(rows), column, features, place == 0, rows["count"].to_numpy())


def _column(rows: pa.Table, number: int) -> pa.Array:
    return flatten(rows[str(number)])
