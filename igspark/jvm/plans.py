"""What Spark's own plan says about where a DataFrame's rows come from."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pyspark.sql import DataFrame

from igspark.jvm.catalyst import Catalyst, attributes
from igspark.jvm.failures import SPARK_ERRORS, gist
from igspark.jvm.file_relation import format_of, hadoop_of
from igspark.jvm.origins import Assembled, Origin
from igspark.jvm.relations import Listing, NotScannable, Relation
from igspark.jvm.scala import items, kind_of, texts
from igspark.jvm.storage import locate
from igspark.jvm.tracing import PICKING, Traced, Tracer
from igspark.jvm.versions import has_jvm
from igspark.storage import Location

SCANS = {"FileSourceScanExec", "BatchScanExec"}


class Lineage(NamedTuple):
    origins: list[Origin | Assembled | None]  # of each column; None if Spark computes it
    relations: dict[int, Relation]
    listings: dict[int, Listing]  # of each relation
    picks_rows: bool  # if not, its rows are those of the files, once each
    is_deterministic: Callable[[], bool]
    # The DataFrame with two more columns for each of some addresses: a file's key, and a row.
    with_addresses: Callable[[list[int]], DataFrame]


def lineage_of(df: DataFrame) -> Lineage:
    if not has_jvm(df.sparkSession):
        raise NotScannable("Spark Connect does not show its plan")
    try:
        return _lineage_of(df)
    except SPARK_ERRORS as error:
        raise NotScannable(f"its plan holds a surprise ({gist(error)})") from error


def parquet_roots(df: DataFrame) -> Iterator[Location]:
    """Some of the paths that the DataFrame reads as plain Parquet."""
    if not has_jvm(df.sparkSession):
        return
    for leaf in items(df._jdf.queryExecution().analyzed().collectLeaves()):
        if kind_of(leaf) == "LogicalRelation" and format_of(leaf.relation()) == "parquet":
            hadoop = hadoop_of(df.sparkSession, leaf.relation())
            for root in texts(leaf.relation().location().rootPaths().take(8)):
                yield locate(df.sparkSession, root, hadoop)


def estimated_bytes(df: DataFrame) -> int | None:
    if not has_jvm(df.sparkSession):
        return None
    size = int(str(df._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()))
    return size if size < 1 << 50 else None  # Spark says "unknown" with a huge number


def shuffled_once(df: DataFrame) -> DataFrame:
    """A DataFrame whose every use reads the files that the last shuffle of `df` wrote."""
    # This runs the stages up to that shuffle as a query, and so under the session's settings.
    df.localCheckpoint(eager=False)
    return pinned(df)


def pinned(df: DataFrame) -> DataFrame:
    """A DataFrame whose every use has the same partitions, whatever the settings are by then."""
    spark, rows = df.sparkSession, df._jdf.queryExecution().toRdd()
    return DataFrame(
        spark._jsparkSession.internalCreateDataFrame(rows, df._jdf.schema(), False), spark
    )


def _lineage_of(df: DataFrame) -> Lineage:
    catalyst = Catalyst(df.sparkSession)
    tracer, plan = Tracer(catalyst), catalyst.without_ctes(df._jdf.queryExecution().analyzed())
    traced = tracer.trace(plan)
    origins = [traced.origins.get(number) for _, number in attributes(plan)]
    if not any(origins):
        raise NotScannable(tracer.refusal or "Spark computes them")

    def with_addresses(addresses: list[int]) -> DataFrame:
        try:
            columns = tracer.columns(*addresses)
            return catalyst.frame(catalyst.project(plan.output(), columns, traced.rebuilt()))
        except SPARK_ERRORS as error:
            raise NotScannable(f"its plan holds a surprise ({gist(error)})") from error

    picks_rows = bool(traced.steps & PICKING)
    if "Filter" in traced.steps:
        picks_rows |= not _prune(df, traced)
    stored = (own.slots[0][0] if isinstance(own, Assembled) else own for own in origins if own)
    used = {number for origin in stored for number in origin.names}
    relations = {own.number: own for own in traced.relations if own.number in used}
    listings = {number: own.listing() for number, own in relations.items()}
    picks_rows |= any(own.has_deletes for own in listings.values())
    return Lineage(origins, relations, listings, picks_rows, plan.deterministic, with_addresses)


def _prune(df: DataFrame, traced: Traced) -> bool:
    """Drops the files that Spark does. Returns whether that is all that the filters do."""
    if not any(own.can_skip_files for own in traced.relations):
        return False
    # A new Dataset, because the DataFrame's own plan may date from before it was cached.
    physical = df._jdf.alias("igspark").queryExecution().sparkPlan()
    scans = [own for own in items(physical.collectLeaves()) if kind_of(own) in SCANS]
    is_all = len(scans) == len(traced.relations) and _only_scans(physical)
    read = [({number for _, number in attributes(scan)}, scan) for scan in scans]
    for relation in (own for own in traced.relations if own.can_skip_files):
        columns = {number for _, number in attributes(relation.leaf)}
        own = [scan for numbers, scan in read if numbers & columns]
        if len(own) == 1 and own[0].subqueries().isEmpty():
            relation.prune_as(own[0])
        else:
            is_all = False
    return is_all


def _only_scans(node: Any) -> bool:
    kinds = {*SCANS, "ProjectExec", "UnionExec", "CoalesceExec", "ShuffleExchangeExec"}
    return kind_of(node) in kinds and all(map(_only_scans, items(node.children())))
