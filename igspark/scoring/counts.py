"""`count`, and the `Counts` that can be added, stored and scored later."""

import os
from dataclasses import asdict
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from igspark.errors import IgsparkError, first_line
from igspark.scoring.ledger import Ledger
from igspark.scoring.options import KINDS, SCORING_OPTIONS, Options
from igspark.scoring.scores import Scores
from igspark.scoring.study import Study


def count(df: DataFrame, label: str, **options: Any) -> "Counts":
    """Count `df` now, to add, store or score later. It takes the options of `score`."""
    study = Study(df, Options.of(label=label, **options))
    return Counts(Ledger.of(study, study.survey(needs_two_classes=False, returns_counts=True)))


class Counts:
    """Class counts per feature value. They add with `+`, and no longer depend on the rows."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @staticmethod
    def read(spark: SparkSession, path: str | os.PathLike[str]) -> "Counts":
        """Counts that `write` stored."""
        return Counts(Ledger.read(spark, os.fspath(path)))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Store the counts at a new path as Parquet, less identifiers with over 1,000 values."""
        try:
            self._ledger.without_identifiers().to_spark().write.parquet(os.fspath(path))
        except AnalysisException as error:
            raise IgsparkError(
                f"Counts go to a new path, and {path} was refused: {first_line(error)}"
            ) from None

    def score(self, **options: Any) -> Scores:
        """Score the counts. It takes the options that don't change what is counted."""
        counted = self._ledger.options
        chosen = Options.of(**asdict(counted) | options)
        for name in options.keys() - {"features", "exclude", "categorical", *SCORING_OPTIONS}:
            if getattr(chosen, name) != getattr(counted, name):
                raise IgsparkError(
                    f"{name} is fixed when counting. Pass it to igspark.count instead."
                )
        for kind, other in (KINDS, KINDS[::-1]):
            if kind in options and other not in options:  # what is said now outweighs the default
                named = getattr(chosen, kind)
                chosen = chosen.changed(
                    {other: [n for n in getattr(chosen, other) if n not in named]}
                )
        return Scores(self._ledger.result(chosen), self._ledger.spark)

    def to_spark(self) -> DataFrame:
        """The counts in their stored form, with equal values summed."""
        return self._ledger.to_spark()

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self._ledger + other._ledger) if isinstance(other, Counts) else NotImplemented

    def __radd__(self, other: Any) -> "Counts":
        return self if other == 0 else NotImplemented  # so that sum() works
