"""The feeds that a DataFrame's columns can take, fastest first."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from igspark.counting.columns import SourceColumn
from igspark.counting.feeds import Feed
from igspark.counting.feeds.dataframe import DataFrameFeed
from igspark.counting.feeds.direct import DirectFeed
from igspark.counting.feeds.grouped import GroupedFeed
from igspark.counting.feeds.text import TextFeed
from igspark.guards import refuse_table_formats
from igspark.jvm.plans import lineage_of, parquet_roots
from igspark.jvm.relations import NotScannable
from igspark.parsed import PARSED


def feeds_for(
    df: DataFrame, columns: Mapping[int, SourceColumn], crosses: bool = False
) -> list[Feed]:
    """`crosses` says that later passes will count features against each other."""
    if (text := PARSED.get(df)) and not df.is_cached:
        return [TextFeed(text, columns)]
    refuse_table_formats(parquet_roots(df))
    spark_feeds: list[Feed] = [GroupedFeed(df, columns), DataFrameFeed(df, columns)]
    try:
        return [DirectFeed(df, columns, lineage_of(df), crosses), *spark_feeds]
    except NotScannable as refusal:
        spark_feeds[0].refusal = str(refusal)
        return spark_feeds
