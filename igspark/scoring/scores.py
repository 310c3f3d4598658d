"""`score`, and the `Scores` that it returns."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from igspark.errors import IgsparkError, listing
from igspark.frames import from_arrow
from igspark.scoring.options import Options
from igspark.scoring.ranking import to_arrow
from igspark.scoring.result import Result
from igspark.scoring.study import Study

NO_SEGMENT: Any = object()  # None is a segment like any other


def score(df: DataFrame, label: str, **options: Any) -> "Scores":
    """Rank the columns of `df` by what they tell about `label`. Options: see docs/scoring.md."""
    study = Study(df, Options.of(label=label, **options))
    return Scores(study.result(study.survey()), df.sparkSession)


class Scores:
    """A ranking of features, with the contingency tables behind it.

    Under `segment_by`, name a `segment` by its value, a tuple of values, or a dict of them.
    """

    def __init__(self, result: Result, spark: SparkSession | None = None) -> None:
        self._result, self._spark = result, spark

    @property
    def notices(self) -> list[str]:
        """Which feed ran and why, and what was left out."""
        return list(self._result.notices)

    @property
    def feed(self) -> str:
        """`parquet` or `dataframe`; empty for scores of stored counts."""
        return self._result.feed

    def to_pandas(self) -> pd.DataFrame:
        """One row for each feature (and segment), best first."""
        return self._result.rows.reset_index(drop=True)

    def to_spark(self) -> DataFrame:
        """The same rows as a DataFrame, with `cuts` as text."""
        rows = to_arrow(self._result.rows, self._result.subject.segments)
        return from_arrow(self._spark or SparkSession.active(), rows)

    def top(self, n: int = 10, segment: Any = NO_SEGMENT) -> list[str]:
        """The names of the best `n` features."""
        if n < 0:
            raise IgsparkError(f"top needs a number of 0 or more, not {n}.")
        return list(self._in_segment(segment)["feature"].head(n))

    def table(self, feature: str, segment: Any = NO_SEGMENT) -> pd.DataFrame:
        """Values or bins × classes: the 1,000 commonest, then `(other)` and `(missing)` rows."""
        return self._result.working(self._tables(feature, self._in_segment(segment))[0]).table

    def explain(self, feature: str, segment: Any = NO_SEGMENT) -> str:
        """The calculation of a feature's scores, step by step; by default in every segment."""
        from igspark.report.explain import explain

        rows = self._result.rows if segment is NO_SEGMENT else self._in_segment(segment)
        return "\n\n".join(explain(self._result.working(t)) for t in self._tables(feature, rows))

    def to_html(self) -> str:
        """A report on one self-contained page."""
        from igspark.report.page import ranking_page

        return ranking_page(self._result.content())

    def __repr__(self) -> str:
        from igspark.report.terminal import ranking_text

        return ranking_text(self._result.content(), top=20, most_segments=5)

    def _repr_html_(self) -> str:
        from igspark.report.page import notebook_ranking

        return notebook_ranking(self._result.content())

    def _in_segment(self, segment: Any) -> pd.DataFrame:
        rows, names = self._result.rows, [field.name for field in self._result.subject.segments]
        if not names:
            if segment is not NO_SEGMENT:
                raise IgsparkError("These scores have no segments. Leave segment out.")
            return rows
        if isinstance(segment, Mapping):
            segment = tuple(segment.get(name, NO_SEGMENT) for name in names)
        key = tuple(segment) if isinstance(segment, tuple | list) else (segment,)
        survey = self._result.survey
        if key not in survey.segments:
            known = [own[0] if len(own) == 1 else own for own in survey.segments]
            raise IgsparkError(
                f"These scores are by {listing(names)}. Give segment= one of {listing(known)}."
            )
        return rows[survey.segment[rows.index] == survey.segments.index(key)]

    def _tables(self, feature: str, rows: pd.DataFrame) -> list[int]:
        subject = self._result.subject
        name = subject.features[subject.names.find(feature, "Feature")].name
        tables: list[int] = rows.index[rows["feature"] == name].tolist()
        if not tables:
            raise IgsparkError(f"{name!r} was not scored here. Choose a feature from the ranking.")
        return tables
