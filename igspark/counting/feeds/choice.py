"""The feeds that a DataFrame's columns can take, fastest first."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from igspark.counting.columns import SourceColumn
from igspark.counting.feeds import Feed
from igspark.counting.feeds.dataframe import DataFrameFeed
from igspark.counting.feeds.direct import DirectFeed
from igspark.guards import refuse_table_format
from igspark.jvm.plans import NotScannable, find_scan, parquet_roots
from igspark.jvm.storage import locate


def feeds_for(df: DataFrame, columns: Mapping[int, SourceColumn]) -> list[Feed]:
    for root in parquet_roots(df):
        refuse_table_format(locate(df.sparkSession, root))
    try:
        return [DirectFeed(df, columns, find_scan(df)), DataFrameFeed(df, columns, "")]
    except NotScannable as refusal:
        return [DataFrameFeed(df, columns, str(refusal))]
