"""Counts in their stored form: on the driver while they are few, and otherwise in Spark."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from igspark.counting.exchange import (
    Block,
    Share,
    map_shares,
    map_to_blocks,
    reduce_blocks,
    shards_for,
    to_blocks,
)
from igspark.counting.request import Request, Totals
from igspark.counting.tally import TASK_CELLS, Tally
from igspark.counting.values import ValueType
from igspark.errors import IgsparkError, first_line, listing, log
from igspark.frames import from_arrow
from igspark.scoring.checks import check_totals, unlabelled_notice
from igspark.scoring.digest import DRIVER_CELLS, merged_counts
from igspark.scoring.kinds import MANY_VALUES
from igspark.scoring.options import KINDS, Options
from igspark.scoring.result import Result
from igspark.scoring.stored import (
    HEADER_KEY,
    SCHEMA,
    from_rows,
    header,
    parse_header,
    tally_to_rows,
    totals_to_rows,
)
from igspark.scoring.study import Study, choose, recipe_for
from igspark.scoring.subject import Field, Subject
from igspark.scoring.survey import Survey, take_survey

COLLATED = (
    "a column has a collation, whose equal values differ between counts. Cast it to plain string"
)


@dataclass(frozen=True)
class Ledger:
    spark: SparkSession
    subject: Subject
    options: Options  # as counted, which are also the defaults for scoring
    table: pa.Table  # the rows that are on the driver
    frames: Sequence[DataFrame] = ()  # and the others
    identifiers: list[str] | None = None  # those too large to store, where that is known

    @staticmethod
    def of(study: Study, survey: Survey, keep_identifiers: bool = True) -> "Ledger":
        """From a survey that was asked to return its counts."""
        filled = set(survey.feature[survey.sums.tables["values"] > 0].tolist())
        empty = [
            own.name for number, own in enumerate(study.subject.features) if number not in filled
        ]
        subject = replace(study.subject, empty=empty)
        if any(column.needs_shuffle for column in study.columns.values()):
            subject = replace(subject, unaddable=COLLATED)
        identifiers = None if subject.segments else _large_identifiers(survey, subject)

        large = {number for made in survey.digests for number in made["too_large"]}
        tables = [totals_to_rows(survey.totals, subject)]
        for made in survey.digests:
            tally, unwanted = Tally(**made["counts"]), [*large, *made.get("stale", ())]
            tables += tally_to_rows(
                tally.where(~np.isin(tally.levels["feature"], unwanted)), subject
            )
        if not keep_identifiers:
            large = {n for n in large if subject.features[n].name not in (identifiers or ())}
        frames = []
        if large:
            blocks, shards = study.source.blocks(
                request := replace(survey.request, features=sorted(large))
            )
            to_rows = partial(_share_to_rows, subject, request)
            if isinstance(blocks, list):
                _, made_rows = reduce_blocks(blocks, shards, lambda share: list(to_rows(share)))
                tables += [pa.Table.from_batches(batches, SCHEMA) for batches in made_rows]
            else:  # checkpointed, so that later changes to the input can't reach them
                frames = [
                    map_shares(blocks, shards, to_rows, from_arrow_schema(SCHEMA)).localCheckpoint()
                ]

        names = subject.names
        kinds = {
            kind: [names.names[n] for n in names.match(getattr(study.options, kind), "", False)]
            for kind in KINDS
        }
        options = study.options.changed({"features": (), "exclude": (), **kinds})
        return Ledger(
            study.source.spark, subject, options, pa.concat_tables(tables), frames, identifiers
        )

    @staticmethod
    def read(spark: SparkSession, path: str) -> "Ledger":
        try:
            rows = spark.read.parquet(path)
            metadata = rows.schema["feature"].metadata if "feature" in rows.columns else {}
        except AnalysisException as error:
            raise IgsparkError(
                f"No counts could be read from {path}: {first_line(error)}"
            ) from None
        subject, options = parse_header(metadata.get(HEADER_KEY), path)
        return Ledger(spark, subject, options, SCHEMA.empty_table(), [rows.select(*SCHEMA.names)])

    def __add__(self, other: "Ledger") -> "Ledger":
        mine, theirs = self.options, other.options
        if (mine.label_case == "fold") != (theirs.label_case == "fold"):
            raise IgsparkError(
                "These counts were made with different label_case. Count both the same way."
            )
        categorical = dict.fromkeys(mine.categorical + theirs.categorical)
        numeric = [
            name for name in dict.fromkeys(mine.numeric + theirs.numeric) if name not in categorical
        ]
        return Ledger(
            self.spark,
            self.subject.plus(other.subject),
            mine.changed({"categorical": list(categorical), "numeric": numeric}),
            pa.concat_tables([self.table, other.table]),
            [*self.frames, *other.frames],
        )

    def result(self, options: Options, needs_two_classes: bool = True) -> Result:
        survey = self.survey(options, needs_two_classes)
        return Result.of(
            survey, self.subject, options.rank_by, unlabelled_notice(survey.totals, self.subject)
        )

    def survey(
        self, options: Options, needs_two_classes: bool = False, **recipe_changes: Any
    ) -> Survey:
        subject, kinds = self.subject, self.subject.kinds(options)
        types = {number: feature.type for number, feature in enumerate(subject.features)}
        request = Request(types, list(choose(subject.names, options)), exact=kinds.named)
        if needs_two_classes and not request.features:
            raise IgsparkError("No column is left to score. Check features and exclude.")
        recipe = replace(
            recipe_for(subject, options, kinds), is_sum_of_counts=True, **recipe_changes
        )
        check = partial(
            check_totals, subject=subject, request=request, needs_two_classes=needs_two_classes
        )
        survey = take_survey(self._reduce, request, recipe, check)
        for number in kinds.named.intersection(
            n for made in survey.digests for n in made["bucketed"]
        ):
            raise IgsparkError(
                f"{subject.features[number].name!r} has over 4,096 values and was counted in "
                "buckets. To read it as categories, name it in categorical when counting."
            )
        return survey

    def to_spark(self) -> DataFrame:
        keys, amounts = SCHEMA.names[:-3], SCHEMA.names[-3:]
        summed = self._frame().groupBy(*keys).agg(*(F.sum(name).alias(name) for name in amounts))
        return summed.withMetadata("feature", {HEADER_KEY: header(self.subject, self.options)})

    def without_identifiers(self) -> "Ledger":
        names = self.identifiers
        if names is None:
            pooled = replace(self, subject=replace(self.subject, segments=()))
            names = _large_identifiers(pooled.survey(self.options), self.subject)
        if names:
            log.warning(
                f"Left {listing(names)} out of the stored counts: they are identifiers, and "
                "counts hold the data's own values."
            )
        return self.without(names)

    def without(self, names: Sequence[str]) -> "Ledger":
        if not names:
            return self
        folded = [name.lower() for name in names]
        features = [own for own in self.subject.features if own.name.lower() not in folded]
        kinds = {kind: [n for n in getattr(self.options, kind) if n not in names] for kind in KINDS}
        is_kept = F.col("feature").isNull() | ~F.lower("feature").isin(folded)
        return Ledger(
            self.spark,
            replace(self.subject, features=features),
            self.options.changed(kinds),
            self.table.filter(
                pc.invert(pc.is_in(pc.utf8_lower(self.table["feature"]), pa.array(folded)))
            ),
            [frame.where(is_kept) for frame in self.frames],
        )

    def as_class(self, number: int, row_weight: float) -> "Ledger":
        """The same rows, all in one class and of one weight."""
        table, label = self.table, Field(self.subject.label.name, ValueType("integer"))
        changed = {
            "class": pa.repeat(str(number), len(table)),
            "weight": pc.multiply(table["rows"], row_weight),
        }
        return replace(
            self,
            subject=replace(self.subject, label=label, label_cuts=None, weight_col=None),
            table=pa.table(
                [changed.get(name, table[name]) for name in SCHEMA.names], schema=SCHEMA
            ),
            frames=[
                own.withColumns({"class": F.lit(str(number)), "weight": F.col("rows") * row_weight})
                for own in self.frames
            ],
        )

    def _reduce(self, request: Request, finish: Callable[[Share], Any]) -> tuple[Totals, list[Any]]:
        if not self.frames and len(self.table) <= DRIVER_CELLS:
            blocks = _rows_to_blocks(
                self.subject, request, 1, self.table.combine_chunks().to_batches()
            )
            return reduce_blocks(list(blocks), 1, finish, compact=False)
        shards = shards_for(None)
        task = partial(_rows_to_blocks, self.subject, request, shards)
        return reduce_blocks(map_to_blocks(self._frame(), task), shards, finish, compact=False)

    def _frame(self) -> DataFrame:
        local = [from_arrow(self.spark, self.table)] if len(self.table) or not self.frames else []
        return reduce(lambda left, right: left.union(right), [*local, *self.frames])


def _rows_to_blocks(
    subject: Subject, request: Request, shards: int, rows: Iterable[pa.RecordBatch]
) -> Iterator[Block]:
    def tallies() -> Iterator[Tally]:
        held: list[Tally] = []
        for batch in rows:
            held += from_rows(batch, subject, request, totals)
            if sum(len(tally.cells) for tally in held) > TASK_CELLS:
                yield Tally.join(held)
                held = []
        yield Tally.join(held)

    totals = Totals()
    return to_blocks(tallies(), totals, shards, subject.weight_col is not None)


def _share_to_rows(subject: Subject, request: Request, share: Share) -> Iterator[pa.RecordBatch]:
    if share.totals.obstacle:  # a task gave up, so these counts lack its rows
        raise RuntimeError(f"The input could not be read a second time: {share.totals.obstacle}.")
    for table in tally_to_rows(merged_counts(request, share), subject):
        yield from table.to_batches()


def _large_identifiers(survey: Survey, subject: Subject) -> list[str]:
    values = np.maximum(survey.sums.tables["values"], survey.facts["distinct"])
    return [
        subject.features[n].name for n in survey.feature[survey.identifier & (values > MANY_VALUES)]
    ]
