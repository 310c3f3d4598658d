"""`select`, and the `Selection` that it returns."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from igspark.counting.columns import Names
from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.errors import IgsparkError, notify
from igspark.measures.arrays import Array
from igspark.measures.catalogue import CHANCE_AWARE
from igspark.scoring.dataset import Dataset, Table
from igspark.scoring.flags import luck_among, margin_over_chance
from igspark.scoring.options import Options
from igspark.scoring.pair_tables import measure_pairs, most_paired
from igspark.scoring.scores import Scores, score_dataset
from igspark.selection.exact import ExactTerms
from igspark.selection.greedy import Picks, pick_greedily
from igspark.selection.heldout import HeldOutTerms
from igspark.selection.options import SelectOptions

CHANCE = "could be chance"


def select(
    df: Table,
    label: str,
    k: int | str = SelectOptions.k,
    method: str = SelectOptions.method,
    keep: Sequence[str] = (),
    min_score: float | None = None,
    **options: Any,
) -> "Selection":
    """Pick up to `k` features. It takes the options of `score`; see docs/selection.md."""
    wanted = SelectOptions.of(k=k, method=method, keep=keep, min_score=min_score)
    dataset = Dataset(df, Options.of(label=label, **options), takes_vector=True)
    return select_dataset(dataset, wanted)


@dataclass(eq=False, repr=False)
class Selection:
    """The picked features."""

    scores: Scores  # of all the features
    picks: Picks

    @property
    def features(self) -> list[str]:
        """Names, in the order picked."""
        return list(self.scores.rows.loc[list(self.picks.criteria), "feature"])

    @property
    def notices(self) -> list[str]:
        """What was left out, and why fewer features came back than were asked for."""
        return self.scores.notices

    def to_pandas(self) -> pd.DataFrame:
        """Each pick's order, its own gains and flags, and the criterion's value when picked."""
        rows, criteria = self.scores.rows, self.picks.criteria
        rows = rows.loc[list(criteria)].assign(
            pick_order=range(1, len(criteria) + 1), criterion=list(criteria.values())
        )
        columns = "pick_order feature kind heldout_gain info_gain adjusted_gain criterion flags"
        return rows[columns.split()].reset_index(drop=True)

    def passed_over(self) -> pd.DataFrame:
        """The features that a pick made redundant, best first, each with that pick."""
        rows, redundant = self.scores.rows, self.picks.redundant_with
        own = rows.loc[rows.index.isin(redundant), ["feature", self.scores.rank_by]]
        picks = rows.loc[[redundant[table] for table in own.index], "feature"]
        return own.assign(redundant_with=picks.to_numpy()).reset_index(drop=True)

    def to_html(self) -> str:
        """The report of the scores, led by the picks."""
        from igspark.report.page import ranking_page

        content = self.scores.page_content()
        return ranking_page(content._replace(picks=self.features, passed_over=self.passed_over()))

    def __repr__(self) -> str:
        return f"Selection({self.features})"


def select_dataset(dataset: Dataset, wanted: SelectOptions) -> Selection:
    if dataset.options.segment_by:
        raise IgsparkError(
            "select picks one list of features. Leave out segment_by, and filter to one segment."
        )
    wanted.check_against(dataset.options)
    kept = kept_features(dataset.schema.names, wanted) if wanted.keep else []

    def work(passes: Passes, plan: CountPlan) -> Selection:
        scores = score_dataset(dataset, passes, replace(plan, padding=[*plan.padding, *kept]))
        first = scores.tables["feature"].searchsorted(kept).tolist()
        if wanted.method == "top":
            return Selection(scores, Picks(best_of(scores, scores.rows, first, wanted), {}))
        return Selection(scores, _greedy_picks(scores, first, wanted, passes))

    picked = dataset.counted(work, crosses=wanted.method != "top")
    if len(picked.features) < wanted.most and (wanted.k != "auto" or not picked.features):
        notify(picked.notices, _shortfall(picked, wanted))
    for row in picked.to_pandas().itertuples():
        if "leak" in row.flags:
            notify(picked.notices, leak_notice(row.feature), level=logging.INFO)
            warnings.warn(leak_notice(row.feature), stacklevel=3)
    return picked


def leak_notice(name: str) -> str:
    return f"Picked {name!r}, which is flagged leak: check that it is known before the label is."


def kept_features(names: Names, wanted: SelectOptions) -> list[int]:
    kept = {n: None for name in wanted.keep for n in names.match([name], "The feature to keep")}
    if len(kept) > wanted.most:
        raise IgsparkError(
            f"keep names {len(kept)} features, more than the {wanted.k} to pick. "
            "Pick more, or keep fewer."
        )
    return list(kept)


def best_of(
    scores: Scores, rows: pd.DataFrame, kept: list[int], wanted: SelectOptions
) -> dict[int, float]:
    """The picks of `top` among one segment's rows: by table number, each with its score."""
    eligible = rows.index[~np.any(list(_barred(scores, rows, wanted).values()), axis=0)]
    best = list(dict.fromkeys([*kept, *eligible[: wanted.most]]))[: wanted.most]
    return dict(zip(best, rows.loc[best, scores.rank_by], strict=True))


def _greedy_picks(scores: Scores, kept: list[int], wanted: SelectOptions, passes: Passes) -> Picks:
    tables, rows, barred = scores.tables, scores.rows, _barred(scores, scores.rows, wanted)
    real = rows.index[~np.any(list(barred.values()), axis=0)]
    if scores.rank_by != "heldout_gain":
        exact = ExactTerms(
            passes, tables, np.union1d(real, kept).astype(int), scores.rank_by, wanted.method
        )
        return pick_greedily(exact, wanted.method, kept, wanted.most)

    # A column that is worthless alone may matter in a pair, though not to mRMR.
    unproven = (
        barred.pop(CHANCE) & ~np.any(list(barred.values()), axis=0) & (wanted.method != "mrmr")
    )
    candidates, most = (
        list(dict.fromkeys([*kept, *real, *rows.index[unproven]])),
        most_paired(tables),
    )
    if len(kept) > most:
        raise IgsparkError(
            f"{wanted.method} can keep at most {most:,} features. Keep fewer, or use top."
        )
    if len(candidates) > most:
        notify(
            scores.notices,
            f"{wanted.method} chose among the best {most:,} of {len(candidates):,} features.",
        )
    paired = measure_pairs(passes, tables, np.sort(np.array(candidates[:most], int)))
    scores.paired = paired
    terms = HeldOutTerms(
        tables, paired, np.isin(paired.tables, real), wanted.method, wanted.k == "auto"
    )
    criteria, redundant = pick_greedily(terms, wanted.method, kept, wanted.most)
    return Picks(criteria, {table: pick for table, pick in redundant.items() if table in real})


def _barred(scores: Scores, rows: pd.DataFrame, wanted: SelectOptions) -> dict[str, Array]:
    """The rows that are not candidates, by reason."""
    score, is_aware = (
        rows[scores.rank_by].to_numpy(),
        scores.rank_by in CHANCE_AWARE or wanted.k == "auto",
    )
    identifier, constant = (
        np.array([flag in own for own in rows["flags"]]) & is_aware
        for flag in ("identifier", "constant")
    )
    is_usable, chance = ~identifier & ~constant, (score == 0) & is_aware & (wanted.method == "top")
    if wanted.k == "auto" or scores.rank_by in ("heldout_gain", "information_value"):
        measured = scores.tables.measured  # which is too large to copy if these are all its rows
        if len(rows) == len(measured):
            margin = margin_over_chance(scores.tables, measured)[rows.index]
        else:
            margin = margin_over_chance(scores.tables, measured[rows.index])
        chance = _within_luck(np.where(is_usable, margin, -np.inf), wanted.k == "auto")
    return {
        "are identifiers": identifier,
        "are constant": constant,
        CHANCE: chance & is_usable,
        "score under the minimum": score < (wanted.min_score or 0),
    }


def _within_luck(margin: Array, is_strict: bool) -> Array:
    """Whether each could be the luckiest of the noise, which is the rest of the features.

    Unless it is strict, the bar sinks as real features are found, as in Benjamini and Hochberg.
    """
    falling, size = -np.sort(-margin), np.isfinite(margin).sum()
    before = np.arange(len(margin))
    clears = falling > luck_among(size - before if is_strict else size / (before + 1))
    return margin < falling[clears].min(initial=np.inf)


def _shortfall(picked: Selection, wanted: SelectOptions) -> str:
    scores, features = picked.scores, len(picked.scores.schema.features)
    is_left = ~scores.rows.index.isin(picked.picks.criteria)
    barred = _barred(scores, scores.rows, wanted)
    reasons = {why: (own & is_left).sum() for why, own in barred.items()}
    reasons["are constant"] += features - len(scores.rows)
    reasons["add nothing to the picks"] = (is_left & ~np.any(list(barred.values()), axis=0)).sum()
    said = "".join(f", {times:,} {why}" for why, times in reasons.items() if times > 0)
    asked = "" if wanted.k == "auto" else f" of the {wanted.k:,} asked for"
    return f"Picked {len(picked.features):,}{asked}: there are {features:,} features{said}."
