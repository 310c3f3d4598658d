"""`count`, and the `Counts` that can be added, stored and scored later."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from igspark.counting.blocks import from_batches, unpacked
from igspark.counting.carrying import carried
from igspark.counting.checks import check_two_classes
from igspark.counting.partial import PartialCounts
from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.errors import IgsparkError, listing, log
from igspark.jvm.failures import gist
from igspark.jvm.versions import spark_schema
from igspark.scoring.dataset import Dataset, choose, plan_for
from igspark.scoring.flags import flags_of
from igspark.scoring.folders import read_folders
from igspark.scoring.header import HEADER_KEY, Header
from igspark.scoring.kinds import MANY_VALUES, Kinds
from igspark.scoring.options import KINDS, SCORING_OPTIONS, Options
from igspark.scoring.scores import Scores, summarizer_for, unlabelled_notices
from igspark.scoring.stored import ROW, SUMMED, SegmentNames, counts_to_rows, totals_to_rows
from igspark.scoring.stored_feed import StoredFeed
from igspark.scoring.tables import FeatureTables, tabulate

DRIVER_BYTES = 1 << 26
COLLATED = "a column has a collation, whose equal values differ between counts. Cast it to string"
BY_QUANTILE = (
    "label_bins was a number of quantiles, which differ between counts. Give a list of cuts"
)


def count(df: DataFrame, label: str, **options: Any) -> "Counts":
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
        """Store the counts at a new path as Parquet, less identifiers with over 1,000 values."""
        try:
            self.to_spark().write.parquet(os.fspath(path))
        except AnalysisException as error:
            raise IgsparkError(
                f"Counts go to a new path, and {path} was refused: {gist(error)}"
            ) from None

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
        return replace(
            Scores.of(tables, chosen.rank_by, self.spark), notices=unlabelled_notices(tables)
        )

    def to_spark(self) -> DataFrame:
        """The rows that `write` stores, with equal values summed."""
        own = self.storable()
        rows = StoredFeed(own.spark, own.rows, own.frames).to_spark()
        summed = rows.groupBy(*ROW.names[:-3]).agg(*(F.sum(name).alias(name) for name in SUMMED))
        return summed.withMetadata("feature", {HEADER_KEY: own.header.to_json()})

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        rows = pa.concat_tables([self.rows, other.rows])
        return Counts(self.spark, self.header + other.header, rows, [*self.frames, *other.frames])

    def __radd__(self, other: Any) -> "Counts":
        return self if other == 0 else NotImplemented  # so that sum() works

    def tabulated(self, options: Options, **changes: Any) -> FeatureTables:
        schema = self.header.schema
        kinds = Kinds.of(schema, options)
        plan = plan_for(schema, list(choose(schema.names, options)), kinds)
        passes = Passes([StoredFeed(self.spark, self.rows, self.frames)])
        return tabulate(passes, plan, replace(summarizer_for(kinds, options), **changes))

    def storable(self) -> "Counts":
        """The counts less large identifiers, with a header that says how much there is."""
        if self.header.rows is not None:
            return self
        schema = replace(self.header.schema, segments=())
        pooled = replace(self, header=replace(self.header, schema=schema))
        tables = pooled.tabulated(self.header.options, adjusts=False)
        is_large = np.maximum(tables["levels"], tables["distinct"]) > MANY_VALUES
        left_out = flags_of(tables)["identifier"] & is_large
        names = [schema.features[number].name for number in tables["feature"][left_out]]
        if names:
            log.warning(
                f"Left {listing(names)} out of the stored counts: they are identifiers, and "
                "counts hold the data's own values."
            )
        rows = int(tables["rows"][~left_out].sum() + tables.totals.counts.cells["rows"].sum())
        kept = self.without(names)
        return replace(kept, header=replace(kept.header, rows=rows))

    def without(self, names: Sequence[str]) -> "Counts":
        if not names:
            return self
        header, folded = self.header, [name.lower() for name in names]
        features = [own for own in header.schema.features if own.name.lower() not in folded]
        kinds = {
            kind: [n for n in getattr(header.options, kind) if n not in names] for kind in KINDS
        }
        schema, options = replace(header.schema, features=features), header.options.changed(kinds)
        is_gone = pc.is_in(pc.utf8_lower(self.rows["feature"]), pa.array(folded))
        frames = [own.where(~F.lower("feature").isin(folded)) for own in self.frames]
        header = replace(header, schema=schema, options=options, rows=None)
        return Counts(self.spark, header, self.rows.filter(pc.invert(is_gone)), frames)


class _Share(NamedTuple):
    small: PartialCounts
    filled: list[int]  # the features that have values
    large: list[int]  # those that stay on the executors


def _by_size(_: CountPlan, counts: PartialCounts, fraction: float) -> tuple[_Share, PartialCounts]:
    feature, text = counts.levels["feature"], counts.texts.places(counts.identities)
    sizes = np.bincount(feature[counts.cells["level"]]) * 64.0
    sizes += np.bincount(feature[text >= 0], counts.texts.sizes(text[text >= 0]), len(sizes))
    order = np.argsort(sizes, kind="stable")
    is_large = np.isin(feature, order[np.cumsum(sizes[order]) > DRIVER_BYTES * fraction])
    small, large = (counts.where(own).with_texts_within(math.inf) for own in (~is_large, is_large))
    filled = np.unique(feature[counts.known]).tolist()
    return _Share(small, filled, np.unique(feature[is_large]).tolist()), large


def _count(dataset: Dataset, passes: Passes, plan: CountPlan) -> Counts:
    plan = replace(plan, text_bytes=math.inf, pools=False, splits_tables=True)
    _, totals, rounds = passes.count(plan, _by_size, keeps=True)
    dataset.check_classes(totals)
    for notice in dataset.notices:
        log.warning(notice)
    log.info(passes.notice)

    schema, tables, frames = plan.schema, [totals_to_rows(totals, plan.schema)], []
    for shares, kept, stale in rounds:
        to_rows = partial(_kept_rows, plan, totals.names, stale)
        tables += [counts_to_rows(own.small.without(stale), schema, totals.names) for own in shares]
        if isinstance(kept, list):
            tables.append(pa.Table.from_batches(to_rows(kept), ROW))
        elif any(set(share.large) - stale for share in shares):
            frames.append(kept.mapInArrow(carried(to_rows), spark_schema(ROW)))

    filled = {number for own in rounds for share in own.results for number in share.filled}
    empty = frozenset(own.name for n, own in enumerate(schema.features) if n not in filled)
    unaddable = BY_QUANTILE * isinstance(dataset.options.label_bins, int)
    unaddable = unaddable or COLLATED * any(own.needs_shuffle for own in dataset.columns.values())
    options = {"features": (), "exclude": ()} | {
        kind: [schema.features[n].name for n in schema.names.match(patterns, "", required=False)]
        for kind in KINDS
        if (patterns := getattr(dataset.options, kind))
    }
    header = Header(schema, dataset.options.changed(options), empty, unaddable)
    return Counts(dataset.df.sparkSession, header, pa.concat_tables(tables), frames, passes.feed)


def _kept_rows(
    plan: CountPlan, names: SegmentNames, stale: set[int], blocks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for _, block in from_batches(blocks):
        yield from counts_to_rows(unpacked(block).without(stale), plan.schema, names).to_batches()
