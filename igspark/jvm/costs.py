"""What running a plan costs, going by its text, which Spark Connect shows too."""

import re
from collections.abc import Iterator
from typing import Any

from igspark.jvm.versions import has_jvm

NODE = re.compile(r"([ :+-]*)(?:\*\(\d+\) )?(FileScan \w+|\w+)")
STREAMING = {  # nodes that give their first rows at once, and read only the columns asked for
    *("AdaptiveSparkPlan", "Project", "Filter", "Union", "Coalesce", "ColumnarToRow", "Range"),
    *("FileScan parquet", "FileScan orc", "BatchScan", "InMemoryTableScan", "LocalTableScan"),
    *("BroadcastHashJoin", "BroadcastExchange"),
}


def is_cheap_to_reread(df: Any) -> bool:
    return set(_nodes(df)) <= STREAMING


def _nodes(df: Any) -> Iterator[str]:
    is_classic = has_jvm(df.sparkSession)
    text = df._jdf.queryExecution().sparkPlan().toString() if is_classic else df._explain_string()
    cache = len(text)  # how deep the cache lies whose own plan is being passed over
    for found in filter(None, map(NODE.match, text.splitlines())):
        if len(found[1]) <= cache:
            yield found[2]
            cache = len(found[1]) if found[2] == "InMemoryTableScan" else len(text)
