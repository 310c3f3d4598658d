"""`pairs`: which columns are near-copies, and which matter only together."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.errors import IgsparkError, notify
from igspark.scoring.dataset import Dataset, Table
from igspark.scoring.options import Options
from igspark.scoring.pair_tables import measure_pairs, most_paired
from igspark.scoring.scores import Scores, score_dataset


def pairs(df: Table, label: str, **options: Any) -> "Pairs":
    """Measure every pair of columns. It takes the options of `score`; see docs/selection.md."""
    dataset = Dataset(df, Options.of(label=label, **options), takes_vector=True)
    if dataset.options.segment_by:
        raise IgsparkError("pairs has no segments. Leave out segment_by, and filter to one.")
    return dataset.counted(partial(_pairs, dataset), crosses=True)


@dataclass(eq=False, repr=False)
class Pairs:
    scores: Scores  # of the single features

    def to_pandas(self) -> pd.DataFrame:
        """One row for each pair, with the most synergy first."""
        rows = self.scores.pair_rows()
        return rows.drop(columns=["is_real", "is_copy"])

    def to_html(self) -> str:
        return self.scores.to_html()

    def __repr__(self) -> str:
        from igspark.report.terminal import pairs_text

        return pairs_text(self.scores.pair_rows(), self.scores.schema.label_name)


def _pairs(dataset: Dataset, passes: Passes, plan: CountPlan) -> Pairs:
    scores = score_dataset(dataset, passes, plan)
    usable, most = scores.without_flags("identifier", "constant"), most_paired(scores.tables)
    if len(usable) > most:
        notify(scores.notices, f"Paired the best {most:,} of {len(usable):,} features.")
    return Pairs(
        replace(scores, paired=measure_pairs(passes, scores.tables, np.array(usable[:most])))
    )
