"""The text feed: a task counts the lines that it has parsed, so no cell goes back to the JVM."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import pyarrow as pa

from igspark.counting.columns import SourceColumn
from igspark.counting.feeds import Batch, Delivery
from igspark.counting.plan import CountPlan
from igspark.parsed import ParsedText


class TextFeed:
    name, refusal, is_steady = "text", "", True

    def __init__(self, text: ParsedText, columns: Mapping[int, SourceColumn]) -> None:
        self._text, self._positions = text, {n: own.position for n, own in columns.items()}

    def serves(self, plan: CountPlan, wanted: list[int]) -> list[int]:
        return wanted

    def deliver(self, plan: CountPlan, features: list[int], may_use_driver: bool) -> Delivery:
        (lines, parse, size), positions = self._text, self._positions

        def read(sent: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
            for rows, column in parse(sent):
                yield Batch(rows, partial(_by_number, column, positions), features)

        return Delivery(lines, read, size, "the executors parse the files")

    def give_up(self, obstacles: Mapping[int | None, str]) -> None:
        raise AssertionError("parsed text meets no obstacle")


def _by_number(
    column: Callable[[int], pa.Array], positions: Mapping[int, int], number: int
) -> pa.Array:
    return column(positions[number])
