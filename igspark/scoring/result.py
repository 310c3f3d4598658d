"""A ranking together with the tables behind it: what `Scores`, selection and jobs share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from igspark.counting.request import SLOT
from igspark.errors import IgsparkError
from igspark.report.content import Ranking, Working
from igspark.report.text import bin_names
from igspark.scoring.ranking import rank, segment_columns
from igspark.scoring.subject import Field, Subject
from igspark.scoring.survey import Survey

CUT_TYPES: dict[str, Callable[[str], Any]] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "Decimal": Decimal,
}


@dataclass(frozen=True)
class Result:
    rows: pd.DataFrame  # indexed by the survey's table numbers
    subject: Subject
    rank_by: str
    notices: Sequence[str] = ()
    feed: str = ""
    kept_survey: Survey | None = None

    @staticmethod
    def of(
        survey: Survey, subject: Subject, rank_by: str, notices: Sequence[str], feed: str = ""
    ) -> "Result":
        rows = rank(
            survey, [feature.name for feature in subject.features], subject.segments, rank_by
        )
        return Result(rows, subject, rank_by, notices, feed, survey)

    @property
    def survey(self) -> Survey:
        if self.kept_survey is None:
            raise IgsparkError(
                "A model keeps scores but not the tables behind them. Use igspark.score for those."
            )
        return self.kept_survey

    @property
    def segment_columns(self) -> list[str]:
        return list(segment_columns(self.subject.segments))

    def content(self) -> Ranking:
        working = self.working if self.kept_survey else None
        return Ranking(
            self.rows,
            self.subject.label.name,
            self.rank_by,
            self.segment_columns,
            self.notices,
            working,
        )

    def working(self, table: int) -> Working:
        survey, subject = self.survey, self.subject
        values, counts, rest, missing = survey.contingency(table)
        row = self.rows.loc[table].to_dict()
        names = bin_names(values)[: len(counts)] if row["kind"] == "numeric" else values
        extra = {"(other)": rest} if row["levels"] > len(names) else {}
        extra |= {"(missing)": missing} if row["missing"] else {}
        order = sorted(range(len(survey.classes)), key=survey.classes.__getitem__)
        classes = subject.class_names([survey.classes[place] for place in order])
        frame = pd.DataFrame(
            np.vstack([counts, *extra.values()])[:, order],
            pd.Index([*names, *extra], dtype=object, name=row["feature"]),
            pd.Index(classes, dtype=object, name=subject.label.name),
        )
        segment = zip(subject.segments, survey.segments[survey.segment[table]], strict=True)
        return Working(
            row,
            frame if subject.weight_col else frame.round().astype("int64"),
            listed=len(names),
            chance=float(survey.measures["chance"][table]),
            segment={field.name: value for field, value in segment},
            spreads_missing=survey.recipe.spreads_missing,
            is_weighted=subject.weight_col is not None,
            hides_values=bool(survey.identifier[survey.feature == survey.feature[table]].any()),
        )

    def to_plain(self) -> dict[str, Any]:
        """An unsegmented ranking as JSON holds it, without the tables."""
        rows = self.rows.sort_index()
        columns = {name: rows[name].tolist() for name in rows}
        columns["cuts"] = [list(map(_cut_to_plain, own)) for own in columns["cuts"]]
        return {"label": self.subject.label.name, "rank_by": self.rank_by, "columns": columns}

    @staticmethod
    def from_plain(plain: Mapping[str, Any]) -> "Result":
        rows = pd.DataFrame(plain["columns"])
        rows["cuts"] = [list(map(_cut_from_plain, own)) for own in rows["cuts"]]
        subject = Subject(
            [Field(name, SLOT) for name in rows["feature"]], Field(plain["label"], SLOT)
        )
        return Result(rows.sort_values("rank"), subject, plain["rank_by"])


def _cut_to_plain(cut: Any) -> Any:
    return [type(cut).__name__, str(cut)] if type(cut).__name__ in CUT_TYPES else cut


def _cut_from_plain(cut: Any) -> Any:
    return CUT_TYPES[cut[0]](cut[1]) if isinstance(cut, list) else cut
