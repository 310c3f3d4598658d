"""`count`, and the `Counts` that can be added, stored and scored later."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from igspark.carrying import carried
from igspark.counting.blocks import from_batches, unpacked
from igspark.counting.checks import check_two_classes, label_notices
from igspark.counting.partial import FORMS, PartialCounts
from igspark.counting.passes import Counted, Passes
from igspark.counting.plan import CountPlan
from igspark.counting.schema import CountSchema
from igspark.errors import IgsparkError, listing, log, notify
from igspark.jvm.failures import gist
from igspark.jvm.versions import spark_schema
from igspark.measures.arrays import Array
from igspark.scoring.dataset import Dataset, Table, choose, plan_for
from igspark.scoring.flags import entity_of
from igspark.scoring.folders import read_folders
from igspark.scoring.header import HEADER_KEY, Header
from igspark.scoring.kinds import Kinds
from igspark.scoring.options import KINDS, SCORING_OPTIONS, Options
from igspark.scoring.privacy import Privacy
from igspark.scoring.scores import Scores, summarizer_for
from igspark.scoring.stored import (
    READINGS,
    ROW,
    SUMMED,
    SegmentNames,
    counts_to_rows,
    totals_to_rows,
    view_name,
)
from igspark.scoring.stored_feed import StoredFeed
from igspark.scoring.tables import FeatureTables, tabulate

DRIVER_BYTES = 1 << 26
COLLATED = "a column has a collation, whose equal values differ between counts. Cast it to string"
BY_QUANTILE = (
    "label_bins was a number of quantiles, which differ between counts. Give a list of cuts"
)


def count(df: Table, label: str, **options: Any) -> "Counts":
    """Count `df` now, to add, store or score later. It takes the options of `score`."""
    dataset = Dataset(df, Options.of(label=label, **options))
    return dataset.counted(partial(_count, dataset))


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """Class counts per feature value. They add with `+`, and no longer depend on the rows."""

    spark: SparkSession
    header: Header
    rows: pa.Table  # in the stored form: the totals, and whatever else fits on the driver
    frames: Sequence[DataFrame] = ()  # the other rows
    feed: str = ""

    @staticmethod
    def read(spark: SparkSession, path: str | os.PathLike[str]) -> "Counts":
        """Counts that `write` stored; or the sum of those in the `name=value` folders of `path`."""
        first, *others = (Counts(spark, *own) for own in read_folders(spark, os.fspath(path)))
        return sum(others, first)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Store the counts at a new path as Parquet, less identifiers."""
        try:
            self.to_spark().write.parquet(os.fspath(path))
        except AnalysisException as error:
            why = "it exists" if "PATH_ALREADY_EXISTS" in str(error) else gist(error).rstrip(".")
            raise IgsparkError(f"Counts can't go to {path}: {why}. Give a new path.") from None

    def score(self, **options: Any) -> Scores:
        """Score the counts. It takes the options that don't change what is counted."""
        counted = self.header.options
        chosen = Options.of(**asdict(counted) | options)
        for name in options.keys() - {"features", "exclude", "categorical", *SCORING_OPTIONS}:
            if getattr(chosen, name) != getattr(counted, name):
                raise IgsparkError(f"{name} is fixed when counting. Pass it to igspark.count.")
        for kind, other in (KINDS, KINDS[::-1]):
            if kind in options and other not in options:  # what is said now outweighs the default
                kept = [
                    name for name in getattr(chosen, other) if name not in getattr(chosen, kind)
                ]
                chosen = chosen.changed({other: kept})
        tables = self.tabulated(chosen)
        check_two_classes(tables.totals, self.header.schema)
        if not len(tables):
            raise IgsparkError("No column is left to score. Check features and exclude.")
        scores = Scores.of(tables, chosen, self.spark)
        notify(scores.notices, *label_notices(tables.totals, self.header.schema))
        if self.header.schema.entity is None and (entity := entity_of(tables)) is not None:
            name = self.header.schema.features[entity].name
            notify(
                scores.notices,
                f"Rows with the same {name!r} share their label, which flatters any column with "
                "many values. Count again with it as entity_col.",
            )
        return scores

    def to_spark(self) -> DataFrame:
        """The rows that `write` stores, with equal values summed."""
        own = self.storable()
        keys = [name for name in ROW.names if name not in SUMMED]
        rows = StoredFeed(own.spark, own.rows, own.frames).to_spark()
        summed = (
            rows.groupBy(*keys).agg(*(F.sum(name).alias(name) for name in SUMMED)).select(ROW.names)
        )
        return summed.withMetadata("feature", {HEADER_KEY: own.header.to_json()})

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        rows = pa.concat_tables([self.rows, other.rows])
        return Counts(self.spark, self.header + other.header, rows, [*self.frames, *other.frames])

    def __radd__(self, other: Any) -> "Counts":
        return self if other == 0 else NotImplemented  # so that sum() works

    def tabulated(self, options: Options, keeps_readings: bool = False) -> FeatureTables:
        schema = self.header.schema
        kinds = Kinds.of(schema, options)
        plan = plan_for(schema, list(choose(schema.names, options)), kinds)
        passes = Passes([StoredFeed(self.spark, self.rows, self.frames)])
        return tabulate(
            passes, plan, replace(summarizer_for(kinds, options), keeps_readings=keeps_readings)
        )

    def storable(self, thins: bool = False) -> "Counts":
        """The counts with nobody's own value in them, and a header that says how much there is."""
        if self.header.rows is not None and not thins:
            return self
        schema, options = self.header.schema, self.header.options
        unsegmented = replace(self.header, schema=replace(schema, segments=()))
        tables = replace(self, header=unsegmented).tabulated(options)
        privacy = Privacy.of(tables, thins)
        if names := [schema.features[number].name for number in privacy.left_out]:
            log.warning(
                f"Left {listing(names)} out of the stored counts, which would hold the values of "
                "these identifiers. To keep one, name it in categorical or numeric."
            )
        kept = np.setdiff1d(range(len(schema.features)), privacy.left_out).tolist()
        plan, rest = plan_for(schema, kept, tables.summarizer.kinds), self.without(names)
        counted = _whole(Passes([StoredFeed(self.spark, rest.rows, rest.frames)]), plan)
        return counts_from(self.spark, self.header, counted, privacy)

    def without(self, names: Sequence[str]) -> "Counts":
        if not names:
            return self
        header, folded = self.header.without(names), [name.lower() for name in names]
        others = {own.name.lower() for own in header.schema.features}
        views = (view_name(name, own) for name in folded for own in (None, *READINGS.values()))
        gone = [name for name in views if name not in others]
        is_gone = pc.is_in(pc.utf8_lower(self.rows["feature"]), pa.array(gone))
        frames = [own.where(~F.lower("feature").isin(gone)) for own in self.frames]
        return Counts(self.spark, header, self.rows.filter(pc.invert(is_gone)), frames)


class Share(NamedTuple):
    small: PartialCounts
    large: list[int]  # the features that stay on the executors
    filled: list[int]  # those that have values
    rows: Array  # features × forms: the sum of their stored rows


def by_size(plan: CountPlan, counts: PartialCounts, fraction: float) -> tuple[Share, PartialCounts]:
    """The reducer that keeps counts: on the driver as far as they fit there."""
    feature, text = counts.levels["feature"], counts.texts.places(counts.identities)
    sizes = np.bincount(feature[counts.cells["level"]]) * 64.0
    sizes += np.bincount(feature[text >= 0], counts.texts.sizes(text[text >= 0]), len(sizes))
    order = np.argsort(sizes, kind="stable")
    is_large = np.isin(feature, order[np.cumsum(sizes[order]) > DRIVER_BYTES * fraction])
    small, large = (counts.where(own).with_texts_within(math.inf) for own in (~is_large, is_large))
    staying, filled = (np.unique(feature[own]).tolist() for own in (is_large, counts.known))
    rows = np.zeros((len(plan.schema.features), FORMS))
    np.add.at(rows, (feature, counts.levels["form"]), counts.per_level("rows"))
    return Share(small, staying, filled, rows), large


def header_of(dataset: Dataset, schema: CountSchema) -> Header:
    unaddable = BY_QUANTILE * isinstance(dataset.options.label_bins, int)
    unaddable = unaddable or COLLATED * any(own.needs_shuffle for own in dataset.columns.values())
    options = {"features": (), "exclude": ()} | {
        kind: [schema.features[n].name for n in sorted(numbers)]
        for kind, numbers in zip(KINDS, (dataset.kinds.named, dataset.kinds.numeric), strict=True)
    }
    return Header(schema, dataset.options.changed(options), unaddable=unaddable)


def counts_from(spark: SparkSession, header: Header, counted: Counted, privacy: Privacy) -> Counts:
    """From a pass whose results are Shares."""
    (plan, totals, rounds), schema = counted, header.schema
    tables, frames = [totals_to_rows(totals, schema)], []
    rows = sum(tables[0]["rows"].to_pylist())
    for shares, kept, stale in rounds:
        to_rows = partial(_to_rows, plan, totals.names, privacy, stale)
        is_kept = privacy.keeps(*np.indices((len(schema.features), FORMS)))
        is_kept[[*stale]] = False
        tables += [to_rows(own.small) for own in shares]
        rows += sum(int(own.rows[is_kept].sum()) for own in shares)
        if isinstance(kept, list):
            tables.append(pa.Table.from_batches(_kept_rows(to_rows, kept), ROW))
        elif any(is_kept[share.large].any() for share in shares):
            frames.append(kept.mapInArrow(carried(partial(_kept_rows, to_rows)), spark_schema(ROW)))
    filled = {number for own in rounds for share in own.results for number in share.filled}
    empty = frozenset(own.name for n, own in enumerate(schema.features) if n not in filled)
    header = replace(header, empty=empty).without(
        [schema.features[n].name for n in privacy.left_out]
    )
    return Counts(spark, replace(header, rows=rows), pa.concat_tables(tables), frames)


def _count(dataset: Dataset, passes: Passes, plan: CountPlan) -> Counts:
    counted, header = _whole(passes, plan), header_of(dataset, plan.schema)
    dataset.check_classes(counted.totals)
    for notice in dataset.notices:
        log.warning(notice)
    log.log(passes.notice_level, passes.notice)
    counts = counts_from(dataset.df.sparkSession, header, counted, Privacy())
    return replace(counts, header=replace(counts.header, rows=None), feed=passes.feed)


def _whole(passes: Passes, plan: CountPlan) -> Counted:
    plan = replace(plan, text_bytes=math.inf, pools=False, splits_tables=True)
    return passes.count(plan, by_size, keeps=True)


def _to_rows(
    plan: CountPlan, names: SegmentNames, privacy: Privacy, stale: set[int], counts: PartialCounts
) -> pa.Table:
    return counts_to_rows(privacy(counts.without(stale), plan), plan.schema, names)


def _kept_rows(
    to_rows: Callable[[PartialCounts], pa.Table], blocks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for _, block in from_batches(blocks):
        yield from to_rows(unpacked(block)).to_batches()
