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
from igspark.errors import IgsparkError
from igspark.measures.arrays import Array
from igspark.measures.gain import ROUNDING
from igspark.scoring.options import Options
from igspark.scoring.result import Result
from igspark.scoring.scores import Scores
from igspark.scoring.study import Study
from igspark.scoring.survey import Survey
from igspark.selection.options import SelectOptions
from igspark.selection.pairs import measure_pairs


class Selection:
    """The picked features."""

    def __init__(self, picks: pd.DataFrame, scores: Scores) -> None:
        self._picks = picks
        self.scores = scores  # of all the features

    @property
    def features(self) -> list[str]:
        """Names, in the order picked."""
        return list(self._picks["feature"])

    @property
    def notices(self) -> list[str]:
        """What was left out, and why fewer features came back than were asked for."""
        return self.scores.notices

    def to_pandas(self) -> pd.DataFrame:
        """Each pick's order, its own gains and flags, and the criterion's value when picked."""
        return self._picks.reset_index(drop=True)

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
    picks, result = select_in(Study(df, Options.of(label=label, **options)), wanted)
    return Selection(picks, Scores(result, df.sparkSession))


def select_in(study: Study, wanted: SelectOptions) -> tuple[pd.DataFrame, Result]:
    """The picks, indexed by feature number, and the scores of all the features."""
    if study.subject.segments:
        raise IgsparkError(
            "select picks one list of features. Leave out segment_by, and filter to one segment."
        )
    wanted.check_against(study.options)
    kept = kept_features(study.subject.names, wanted)
    survey = study.survey()
    result = study.result(survey)
    ranking = result.rows  # with no segments, a table's number is its feature's
    picks = pick(ranking, kept, wanted, study.options.rank_by, (study, survey))
    chosen = ranking.loc[list(picks), ["feature", "kind", "info_gain", "adjusted_gain", "flags"]]
    chosen.insert(0, "pick_order", range(1, len(picks) + 1))
    chosen.insert(5, "criterion", list(picks.values()))
    if len(picks) < wanted.k:
        study.notify(_shortfall(ranking, len(picks), wanted, study.options.rank_by))
    for name, flags in zip(chosen["feature"], chosen["flags"], strict=True):
        if "leak" in flags:
            study.notify(leak_notice(name), logging.INFO)
            warnings.warn(study.notices[-1], stacklevel=3)
    return chosen, result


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


def pick(
    ranking: pd.DataFrame,
    kept: list[int],
    wanted: SelectOptions,
    rank_by: str,
    rows: tuple[Study, Survey] | None,
) -> dict[int, float]:
    """Picks by the ranking's index, in order, each with its criterion. Only `top` needs no rows."""
    eligible = ranking[~np.any(list(_passed_over(ranking, wanted, rank_by).values()), axis=0)]
    if wanted.method == "top" or rows is None:
        best = list(dict.fromkeys([*kept, *eligible.index[: wanted.k]]))[: wanted.k]
        return dict(zip(best, ranking.loc[best, rank_by], strict=True))

    study, survey = rows
    candidates = np.union1d(eligible.index, kept).astype(np.int64)
    cuts = {
        number: np.array(
            [survey.type_of(number).key_at_most(cut) for cut in survey.cuts(number)], np.int64
        )
        for number in candidates[survey.facts["numeric"][candidates]].tolist()
    }
    request, relevance = replace(study.request, cuts=cuts), survey.measures[rank_by]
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
            study.source.reduce, request, picked, candidates.tolist(), with_label, rank_by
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


def _first_best(candidates: Array, criterion: Array) -> int:
    own = criterion[candidates]
    return int(candidates[np.argmax(own >= own.max() - ROUNDING)])


def _passed_over(ranking: pd.DataFrame, wanted: SelectOptions, rank_by: str) -> dict[str, Array]:
    """The features that are not candidates, by reason."""
    score, by_default = ranking[rank_by].to_numpy(), rank_by == "adjusted_gain"
    identifier, constant = (
        np.array([flag in own for own in ranking["flags"]]) for flag in ("identifier", "constant")
    )
    return {
        "are identifiers": identifier & by_default,
        "are constant": constant & by_default,
        "score 0": (score == 0) & ~identifier & ~constant & (by_default and wanted.method == "top"),
        "score under the minimum": score < (wanted.min_score or 0),
    }


def _shortfall(ranking: pd.DataFrame, picked: int, wanted: SelectOptions, rank_by: str) -> str:
    passed_over = _passed_over(ranking, wanted, rank_by)
    reasons = {reason: int(which.sum()) for reason, which in passed_over.items()}
    reasons["are copies of a pick"] = (
        len(ranking) - int(np.any(list(passed_over.values()), axis=0).sum()) - picked
    )
    said = [f"{times:,} {reason}" for reason, times in reasons.items() if times > 0]
    return (
        f"Picked {picked:,} of the {wanted.k:,} asked for: "
        + ", ".join([f"there are {len(ranking):,} features", *said])
        + "."
    )
