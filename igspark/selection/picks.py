"""`select`: greedy picks by one of four criteria."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from igspark.counting.columns import Names
from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.errors import IgsparkError, notify
from igspark.measures.arrays import Array
from igspark.measures.catalogue import CHANCE_AWARE
from igspark.measures.gain import ROUNDING
from igspark.scoring.dataset import Dataset
from igspark.scoring.options import Options
from igspark.scoring.scores import Scores, score_dataset
from igspark.selection.options import SelectOptions
from igspark.selection.pairs import measure_pairs


class Selection:
    """The picked features."""

    def __init__(self, picks: pd.DataFrame, scores: Scores) -> None:
        self.picks = picks  # indexed by table number
        self.scores = scores  # of all the features

    @property
    def features(self) -> list[str]:
        """Names, in the order picked."""
        return list(self.picks["feature"])

    @property
    def notices(self) -> list[str]:
        """What was left out, and why fewer features came back than were asked for."""
        return self.scores.notices

    def to_pandas(self) -> pd.DataFrame:
        """Each pick's order, its own gains and flags, and the criterion's value when picked."""
        return self.picks.reset_index(drop=True)

    def __repr__(self) -> str:
        return f"Selection({self.features})"


def select(
    df: DataFrame,
    label: str,
    k: int = SelectOptions.k,
    method: str = SelectOptions.method,
    keep: Sequence[str] = (),
    min_score: float | None = None,
    **options: Any,
) -> Selection:
    """Pick up to `k` features. It takes the options of `score`; see docs/selection.md."""
    wanted = SelectOptions.of(k=k, method=method, keep=keep, min_score=min_score)
    dataset = Dataset(df, Options.of(label=label, **options), takes_vector=True)
    return select_dataset(dataset, wanted)


def select_dataset(dataset: Dataset, wanted: SelectOptions) -> Selection:
    if dataset.options.segment_by:
        raise IgsparkError(
            "select picks one list of features. Leave out segment_by, and filter to one segment."
        )
    wanted.check_against(dataset.options)
    kept = kept_features(dataset.schema.names, wanted) if wanted.keep else []

    def work(passes: Passes, plan: CountPlan) -> tuple[Scores, dict[int, float]]:
        scores = score_dataset(dataset, passes, replace(plan, padding=[*plan.padding, *kept]))
        first = scores.tables["feature"].searchsorted(kept).tolist()
        if wanted.method == "top":
            return scores, best_of(scores.rows, first, wanted, scores.rank_by)
        return scores, _greedy_picks(scores, first, wanted, passes)

    scores, picks = dataset.counted(work)
    chosen = scores.rows.loc[
        list(picks), ["feature", "kind", "heldout_gain", "info_gain", "adjusted_gain", "flags"]
    ]
    chosen.insert(0, "pick_order", range(1, len(picks) + 1))
    chosen.insert(6, "criterion", list(picks.values()))
    if len(picks) < wanted.k:
        notify(scores.notices, _shortfall(scores, len(picks), wanted))
    for name, flags in zip(chosen["feature"], chosen["flags"], strict=True):
        if "leak" in flags:
            notify(scores.notices, leak_notice(name), level=logging.INFO)
            warnings.warn(leak_notice(name), stacklevel=3)
    return Selection(chosen, scores)


def leak_notice(name: str) -> str:
    return f"Picked {name!r}, which is flagged leak: check that it is known before the label is."


def kept_features(names: Names, wanted: SelectOptions) -> list[int]:
    kept = list(
        dict.fromkeys(n for name in wanted.keep for n in names.match([name], "The feature to keep"))
    )
    if len(kept) > wanted.k:
        raise IgsparkError(
            f"keep names {len(kept)} features, more than the {wanted.k} to pick. "
            "Pick more, or keep fewer."
        )
    return kept


def best_of(
    ranking: pd.DataFrame, kept: list[int], wanted: SelectOptions, rank_by: str
) -> dict[int, float]:
    """The picks of `top` by table number, in order, each with its score."""
    best = list(dict.fromkeys([*kept, *_eligible(ranking, wanted, rank_by)[: wanted.k]]))[
        : wanted.k
    ]
    return dict(zip(best, ranking.loc[best, rank_by], strict=True))


def _greedy_picks(
    scores: Scores, kept: list[int], wanted: SelectOptions, passes: Passes
) -> dict[int, float]:
    tables, rank_by, feature = (
        scores.tables,
        scores.rank_by.replace("heldout", "adjusted"),
        scores.tables["feature"],
    )
    candidates = np.union1d(_eligible(scores.rows, wanted, rank_by), kept).astype(np.int64)
    numeric = tables.in_quick_order(candidates[tables["numeric"][candidates]])
    cuts = {int(feature[t]): tables.type_of(t).keys_at_most(tables.cuts(t)) for t in numeric}
    plan, relevance = replace(tables.plan, cuts=cuts, zones={}, viewed=frozenset()), tables[rank_by]
    picks: dict[int, float] = {}
    criterion, summed = relevance.copy(), np.zeros(len(relevance))
    while len(candidates):
        picked = kept[len(picks)] if len(picks) < len(kept) else _first_best(candidates, criterion)
        picks[picked] = float(criterion[picked])
        candidates = candidates[candidates != picked]
        if len(picks) == wanted.k or not len(candidates):
            break
        with_label = wanted.method != "mrmr"
        pairs = measure_pairs(
            passes, plan, int(feature[picked]), feature[candidates], with_label, rank_by
        )
        summed[candidates] += pairs.gain
        if wanted.method == "mrmr":
            criterion = relevance - summed / len(picks)
        elif wanted.method == "jmi":
            criterion = summed
        else:
            conditional = np.maximum(pairs.gain - relevance[picked], 0)
            criterion[candidates] = np.minimum(criterion[candidates], conditional)
        if rank_by == "adjusted_gain":
            candidates = candidates[~pairs.is_copy | np.isin(candidates, kept)]
    return picks


def _eligible(ranking: pd.DataFrame, wanted: SelectOptions, rank_by: str) -> pd.Index:
    return ranking.index[~np.any(list(_passed_over(ranking, wanted, rank_by).values()), axis=0)]


def _first_best(candidates: Array, criterion: Array) -> int:
    own = criterion[candidates]
    return int(candidates[np.argmax(own >= own.max() - ROUNDING)])


def _passed_over(ranking: pd.DataFrame, wanted: SelectOptions, rank_by: str) -> dict[str, Array]:
    """The features that are not candidates, by reason."""
    score, by_default = ranking[rank_by].to_numpy(), rank_by in CHANCE_AWARE
    identifier, constant, chance = (
        np.array([flag in own for own in ranking["flags"]])
        for flag in ("identifier", "constant", "chance")
    )
    return {
        "are identifiers": identifier & by_default,
        "are constant": constant & by_default,
        "could be chance": chance & ~identifier & (by_default and wanted.method == "top"),
        "score under the minimum": score < (wanted.min_score or 0),
    }


def _shortfall(scores: Scores, picked: int, wanted: SelectOptions) -> str:
    rows, features = scores.rows, len(scores.schema.features)
    reasons = {why: own.sum() for why, own in _passed_over(rows, wanted, scores.rank_by).items()}
    reasons["are constant"] += features - len(rows)
    reasons["are copies of a pick"] = len(_eligible(rows, wanted, scores.rank_by)) - picked
    said = "".join(f", {times:,} {why}" for why, times in reasons.items() if times > 0)
    return (
        f"Picked {picked:,} of the {wanted.k:,} asked for: there are {features:,} features{said}."
    )
