"""`score`, and the `Scores` that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from igspark.counting.checks import check_two_classes, label_notices
from igspark.counting.feeds.choice import feeds_for
from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.counting.schema import CountSchema
from igspark.errors import IgsparkError, listing, notify
from igspark.jvm.versions import from_arrow
from igspark.measures.binning import Binning
from igspark.report.content import Ranking, Working
from igspark.scoring.bins import Bins, bins_of
from igspark.scoring.dataset import MAX_FEATURES, Dataset, Table
from igspark.scoring.flags import entity_of
from igspark.scoring.kinds import Kinds
from igspark.scoring.options import Options
from igspark.scoring.pair_tables import PairTables, measure_pairs, most_paired, real_synergy
from igspark.scoring.ranking import rank, segment_columns, to_arrow, with_empty_slots
from igspark.scoring.summary import Summarizer
from igspark.scoring.tables import FeatureTables, tabulate
from igspark.scoring.validation import validated
from igspark.scoring.working import working_of
from igspark.text import shown

NO_SEGMENT: Any = object()  # None is a segment like any other
NEAR_COPY = 0.4  # the overlap from which two columns mostly say the same
COMPARED, COMPARED_ROWS = 60, 200_000  # the features and rows in which a report looks for copies


def score(df: Table, label: str, **options: Any) -> "Scores":
    """Rank the columns of `df` by what they tell about `label`. Options: see docs/scoring.md."""
    dataset = Dataset(df, Options.of(label=label, **options), takes_vector=True)
    return dataset.counted(lambda passes, plan: score_dataset(dataset, passes, plan))


def score_dataset(dataset: Dataset, passes: Passes, plan: CountPlan) -> "Scores":
    tables = tabulate(passes, plan, summarizer_for(dataset.kinds, dataset.options))
    check_two_classes(tables.totals, plan.schema)
    dataset.check_classes(tables.totals)
    notices = [*dataset.notices]
    tables = with_entity(passes, tables, notices)
    scores = Scores.of(tables, dataset.options, dataset.df.sparkSession, passes.feed)
    scores.dataset = dataset
    notify(scores.notices, *notices)
    notify(scores.notices, passes.notice, level=passes.notice_level)
    notify(scores.notices, *label_notices(tables.totals, plan.schema))
    return scores


def with_entity(passes: Passes, tables: FeatureTables, notices: list[str]) -> FeatureTables:
    """The tables counted again in folds, if a feature turned out to name an entity."""
    schema = tables.plan.schema
    if schema.entity is not None or (number := entity_of(tables)) is None:
        return tables
    notices.append(
        f"Rows with the same {schema.features[number].name!r} share their label, so held-out gain "
        "is for new values of it. Name it as entity_col to save a pass, or as categorical to "
        "score it."
    )
    schema = replace(schema, entity=schema.features[number], entity_input=number)
    return tabulate(passes, replace(tables.plan, schema=schema), tables.summarizer)


def summarizer_for(kinds: Kinds, options: Options) -> Summarizer:
    binning = Binning(options.binning, options.bins, least_share=options.min_bin_share)
    return Summarizer(kinds, binning, options.missing == "merge")


@dataclass(eq=False, repr=False)
class Scores:
    """A ranking of features, with the contingency tables behind it.

    Under `segment_by`, name a `segment` by its value, a tuple of values, or a dict of them.
    """

    rows: pd.DataFrame  # indexed by table number
    schema: CountSchema
    rank_by: str
    classes: Mapping[Any, float] = field(default_factory=dict)  # in order, with their weights
    positive: Any = None
    kept_tables: FeatureTables | None = None
    kept_bins: Mapping[int, Bins] = field(default_factory=dict)  # what a model has in their place
    spark: SparkSession | None = None
    feed: str = ""  # `parquet`, `orc` or `dataframe`; empty for scores of stored counts
    notices: list[str] = field(default_factory=list)  # which feed ran, and what was left out
    dataset: Dataset | None = None
    paired: PairTables | None = None
    validation: pd.DataFrame | None = None

    @staticmethod
    def of(
        tables: FeatureTables, options: Options, spark: SparkSession, feed: str = ""
    ) -> "Scores":
        schema, classes = (
            tables.plan.schema,
            dict(sorted(tables.totals.rows_by_class("weight").items())),
        )
        if options.binning == "monotone" and len(classes) > 2 and schema.label_cuts is None:
            raise IgsparkError("Monotone binning needs a label of two classes, or label_bins.")
        positive = _positive(options.positive, classes, schema)
        rows = rank(tables, options.rank_by, positive)
        return Scores(
            rows, schema, options.rank_by, classes, positive, tables, spark=spark, feed=feed
        )

    def to_pandas(self) -> pd.DataFrame:
        """One row for each feature (and segment), best first."""
        rows = with_empty_slots(self.rows, self.schema)
        # Column by column, since pandas would hold two copies while it joins them into blocks.
        return pd.DataFrame({name: own.array.copy() for name, own in rows.items()}, copy=False)

    def to_spark(self) -> DataFrame:
        """The same rows as a DataFrame, with `cuts` as text."""
        rows = to_arrow(self.to_pandas(), self.schema.segments)
        return from_arrow(self.spark or SparkSession.active(), rows)

    def top(self, n: int = 10, segment: Any = NO_SEGMENT) -> list[str]:
        """The names of the best `n` features."""
        if n < 0:
            raise IgsparkError(f"top needs a number of 0 or more, not {n}.")
        rows = self._in_segment(segment)
        return list(
            (rows if n <= len(rows) else with_empty_slots(rows, self.schema))["feature"][:n]
        )

    def table(self, feature: str, segment: Any = NO_SEGMENT) -> pd.DataFrame:
        """Values or bins × classes: the 1,000 commonest, then `(other)` and `(missing)` rows."""
        return self._working(self._numbers(feature, self._in_segment(segment))[0]).table

    def explain(self, feature: str, segment: Any = NO_SEGMENT) -> str:
        """The calculation of a feature's scores, step by step; by default in every segment."""
        from igspark.report.explain import explain

        rows = self.rows if segment is NO_SEGMENT else self._in_segment(segment)
        return "\n\n".join(explain(self._working(own)) for own in self._numbers(feature, rows))

    def bins(self, feature: str, segment: Any = NO_SEGMENT) -> pd.DataFrame:
        """The feature's bins in order, with the rate, lift and weight of evidence of each."""
        return self._bins_frame(self._numbers(feature, self._in_segment(segment))[0])

    def validate(self, later: Table) -> pd.DataFrame:
        """What each feature's bins and rates save on other rows, and how far those have shifted."""
        if self.schema.segments:
            raise IgsparkError("validate has no segments. Score one segment, and check that.")
        numbers = self.rows.index[:MAX_FEATURES]
        if self.kept_bins:
            numbers = numbers[numbers.isin(self.kept_bins)]
        self.validation = validated(
            later, self.schema, [*self.classes], self.rows, self.bins_of(numbers)
        )
        return self.validation.copy()

    def to_html(self) -> str:
        """A report on one self-contained page. To group near-copies, it reads some rows again."""
        from igspark.report.page import ranking_page

        return ranking_page(self.page_content())

    def __repr__(self) -> str:
        from igspark.report.terminal import ranking_text

        return ranking_text(self.content, top=20, most_segments=5)

    def _repr_html_(self) -> str:
        from igspark.report.page import notebook_ranking

        return notebook_ranking(self.content)

    @property
    def tables(self) -> FeatureTables:
        if self.kept_tables is None:
            raise IgsparkError(
                "This model has not kept the tables that this needs. Use igspark.score for those."
            )
        return self.kept_tables

    @property
    def content(self) -> Ranking:
        """What a report shows."""
        classes = dict(
            zip(self.schema.class_names([*self.classes]), self.classes.values(), strict=True)
        )
        return Ranking(
            self.rows,
            self.schema.label_name,
            self.rank_by,
            list(segment_columns(self.schema.segments)),
            self.notices,
            classes,
            self.schema.class_names([self.positive])[0] if len(classes) == 2 else None,
            None if self.kept_tables is None else self._working,
            self._bins_to_show,
            validation=self.validation,
        )

    def page_content(self) -> Ranking:
        if self.paired is not None:
            return self.content._replace(pairs=self.pair_rows())
        if self.dataset is None or self.schema.segments:
            return self.content
        best = np.array(
            self.without_flags("identifier", "constant", "chance")[
                : min(COMPARED, most_paired(self.tables))
            ]
        )
        df, columns = self.dataset.df, self.dataset.columns
        df = df.limit(COMPARED_ROWS) if self.tables.totals.rows > 25 * COMPARED_ROWS else df
        paired = measure_pairs(Passes(feeds_for(df, columns)), self.tables, best)
        return self.content._replace(
            pairs=replace(self, paired=paired).pair_rows().assign(is_real=False)
        )

    def pair_rows(self) -> pd.DataFrame:
        assert self.paired is not None
        names = self.rows["feature"][self.paired.tables].to_numpy()
        at = np.triu_indices(len(names), 1)
        rows = {"first": names[at[0]], "second": names[at[1]], "overlap": self.paired.overlap[at]}
        is_real = real_synergy(self.tables, self.paired) & (
            6 * self.paired.synergy > self.paired.gain
        )
        rows |= {"synergy": self.paired.synergy[at], "is_real": is_real[at]}
        rows["is_copy"] = self.paired.likeness[at] >= NEAR_COPY
        return pd.DataFrame(rows).sort_values(
            "synergy", ascending=False, kind="stable", ignore_index=True
        )

    def without_flags(self, *flags: str) -> pd.Index:
        """The numbers of the tables that have none of these flags, best first."""
        return self.rows.index[
            [not any(flag in own for flag in flags) for own in self.rows["flags"]]
        ]

    def bins_of(self, numbers: Sequence[int]) -> dict[int, Bins]:
        if self.kept_bins and all(number in self.kept_bins for number in numbers):
            return {number: self.kept_bins[number] for number in numbers}
        flags, order = self.rows["flags"], self.tables.in_quick_order(np.array(numbers, int))
        found = {
            number: bins_of(self.tables, number, "identifier" in flags[number]) for number in order
        }
        return {number: found[number] for number in numbers}

    def _bins_frame(self, table: int, in_words: bool = False) -> pd.DataFrame:
        classes = [*self.classes]
        return self.bins_of([table])[table].frame(
            self.schema.class_names(classes), classes.index(self.positive), in_words
        )

    def _bins_to_show(self, table: int) -> pd.DataFrame | None:
        is_known = self.kept_tables is not None or table in self.kept_bins
        return self._bins_frame(table, in_words=True) if is_known else None

    def _working(self, table: int) -> Working:
        return working_of(self.tables, self.rows.loc[table].to_dict(), table)

    def _in_segment(self, segment: Any) -> pd.DataFrame:
        names = [column.name for column in self.schema.segments]
        if not names:
            if segment is not NO_SEGMENT:
                raise IgsparkError("These scores have no segments. Leave segment out.")
            return self.rows
        if isinstance(segment, Mapping):
            segment = tuple(segment.get(name, NO_SEGMENT) for name in names)
        wanted = tuple(segment) if isinstance(segment, tuple | list) else (segment,)
        keys = self.tables["segment"][self.rows.index]
        known = {self.tables.totals.names[key]: key for key in pd.unique(keys).tolist()}
        if wanted not in list(known):
            choices = listing([own[0] if len(own) == 1 else own for own in known])
            raise IgsparkError(
                f"These scores are by {listing(names)}. Give segment= one of {choices}."
            )
        return self.rows[keys == known[wanted]]

    def _numbers(self, feature: str, rows: pd.DataFrame) -> list[int]:
        name = self.schema.features[self.schema.names.find(feature, "Feature")].name
        tables: list[int] = rows.index[rows["feature"] == name].tolist()
        if not tables:
            raise IgsparkError(f"{name!r} was not scored here. Choose a feature from the ranking.")
        return tables


def _positive(wanted: Any, classes: Mapping[Any, float], schema: CountSchema) -> Any:
    """The class that was asked for, as itself or as text; or else the rarest."""
    if wanted is None or len(classes) < 2:
        return min(reversed([*classes]), key=classes.__getitem__, default=None)
    names = dict(zip(classes, schema.class_names([*classes]), strict=True))
    for spelled in (lambda own: own, str, lambda own: shown(own).lower()):
        for own, name in names.items():
            if spelled(name) == spelled(wanted):
                return own
    raise IgsparkError(
        f"positive is {wanted!r}, which is not a class. Choose from {listing([*names.values()])}."
    )
