"""`score`, and the `Scores` that it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from igspark.counting.checks import check_two_classes, label_notices
from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.counting.schema import CountSchema
from igspark.errors import IgsparkError, listing, notify
from igspark.jvm.versions import from_arrow
from igspark.measures.binning import Binning
from igspark.report.content import Ranking, Working
from igspark.scoring.dataset import Dataset
from igspark.scoring.flags import entity_of
from igspark.scoring.kinds import Kinds
from igspark.scoring.options import Options
from igspark.scoring.ranking import rank, segment_columns, to_arrow, with_empty_slots
from igspark.scoring.summary import Summarizer
from igspark.scoring.tables import FeatureTables, tabulate
from igspark.scoring.working import working_of
from igspark.text import shown

NO_SEGMENT: Any = object()  # None is a segment like any other


def score(df: DataFrame, label: str, **options: Any) -> "Scores":
    """Rank the columns of `df` by what they tell about `label`. Options: see docs/scoring.md."""
    dataset = Dataset(df, Options.of(label=label, **options), takes_vector=True)
    return dataset.counted(lambda passes, plan: score_dataset(dataset, passes, plan))


def score_dataset(dataset: Dataset, passes: Passes, plan: CountPlan) -> "Scores":
    summarizer, notices = summarizer_for(dataset.kinds, dataset.options), [*dataset.notices]
    tables = tabulate(passes, plan, summarizer)
    check_two_classes(tables.totals, plan.schema)
    dataset.check_classes(tables.totals)
    if plan.schema.entity is None and (number := entity_of(tables)) is not None:
        entity = plan.schema.features[number]
        schema = replace(plan.schema, entity=entity, entity_input=number)
        tables = tabulate(passes, replace(tables.plan, schema=schema), summarizer)
        notices.append(
            f"Rows with the same {entity.name!r} share their label, so held-out gain is for new "
            "values of it. Name it as entity_col to save a pass, or as categorical to score it."
        )
    scores = Scores.of(tables, dataset.options, dataset.df.sparkSession, passes.feed)
    notify(scores.notices, *notices)
    notify(scores.notices, passes.notice, level=passes.notice_level)
    notify(scores.notices, *label_notices(tables.totals, plan.schema))
    return scores


def summarizer_for(kinds: Kinds, options: Options) -> Summarizer:
    return Summarizer(kinds, Binning(options.binning, options.bins), options.missing == "merge")


@dataclass(eq=False, repr=False)
class Scores:
    """A ranking of features, with the contingency tables behind it.

    Under `segment_by`, name a `segment` by its value, a tuple of values, or a dict of them.
    """

    rows: pd.DataFrame  # indexed by table number
    schema: CountSchema
    rank_by: str
    positive: Any = None  # the class that rates are about
    kept_tables: FeatureTables | None = None
    spark: SparkSession | None = None
    feed: str = ""  # `parquet` or `dataframe`; empty for scores of stored counts
    notices: list[str] = field(default_factory=list)  # which feed ran, and what was left out

    @staticmethod
    def of(
        tables: FeatureTables, options: Options, spark: SparkSession, feed: str = ""
    ) -> "Scores":
        rows = tables.totals.rows_by_class("weight")
        positive = min(reversed(tables.classes), key=rows.__getitem__, default=None)
        ranking = rank(tables, options.rank_by, positive)
        return Scores(ranking, tables.plan.schema, options.rank_by, positive, tables, spark, feed)

    def to_pandas(self) -> pd.DataFrame:
        """One row for each feature (and segment), best first."""
        return with_empty_slots(self.rows, self.schema).reset_index(drop=True)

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

    def to_html(self) -> str:
        """A report on one self-contained page."""
        from igspark.report.page import ranking_page

        return ranking_page(self.content)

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
                "A model keeps scores but not the tables behind them. Use igspark.score for those."
            )
        return self.kept_tables

    @property
    def content(self) -> Ranking:
        """What a report shows."""
        working = None if self.kept_tables is None else self._working
        columns = list(segment_columns(self.schema.segments))
        label, has_trends = (
            self.schema.label_name,
            "trend" in self.rows and self.rows["trend"].any(),
        )
        positive = shown(self.positive) if has_trends and self.schema.label_cuts is None else ""
        return Ranking(self.rows, label, self.rank_by, columns, self.notices, working, positive)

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
