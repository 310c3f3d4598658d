"""DataFrames that executors parse from text, so that counting can take the cells from there."""

from collections.abc import Callable, Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import pyarrow as pa
from pyspark.sql import DataFrame

Rows = tuple[int, Callable[[int], pa.Array]]  # how many, and each column by its position


class ParsedText(NamedTuple):
    lines: DataFrame
    parse: Callable[[Iterable[pa.RecordBatch]], Iterable[Rows]]  # a task's lines
    size: int


PARSED: WeakKeyDictionary[DataFrame, ParsedText] = WeakKeyDictionary()
