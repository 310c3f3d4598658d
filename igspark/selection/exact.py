"""Greedy picks on whole tables, as in the textbooks: one pass for each pick.

The newest pick W's values or bins are the segments of an ordinary count, which gives the table
(W, X, Y) for every candidate X.
"""

from dataclasses import replace

import numpy as np

from igspark.counting.context import ByColumns
from igspark.counting.groupings import Grouping
from igspark.counting.partial import BINS, NO_COUNTS, NO_SEGMENT, POOLED, SPECIAL, PartialCounts
from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.measures.arrays import Array, ratio
from igspark.measures.chance import expected_gain
from igspark.measures.gain import measure, surviving_share
from igspark.measures.impurity import xlog2x
from igspark.measures.sums import Sums, summarize
from igspark.scoring.table_sums import TableSums
from igspark.scoring.tables import FeatureTables
from igspark.selection.greedy import Terms


class ExactTerms(Terms):
    def __init__(
        self, passes: Passes, tables: FeatureTables, candidates: Array, rank_by: str, method: str
    ) -> None:
        super().__init__(candidates, tables[rank_by][candidates])
        self._passes, self._features = passes, tables["feature"][candidates]
        self._rank_by, self._with_label, groupings = rank_by, method != "mrmr", {}
        for table in tables.in_quick_order(candidates[tables["numeric"][candidates]]):
            cuts, bins = (
                tables.type_of(table).keys_at_most(tables.cuts(table)),
                tables.counts(table, BINS),
            )
            special = bins.levels["low"][bins.levels["role"] == SPECIAL]
            groupings[int(tables["feature"][table])] = Grouping(BINS, cuts, special)
        self._plan = replace(
            tables.plan,
            groupings=groupings,
            zones={},
            viewed=frozenset(),
            refines=False,
            marks=(),
            max_segments=None,
            pools=True,
            text_bytes=0,
        )

    def given(self, pick: int, is_open: Array) -> tuple[Array, Array, Array]:
        places, adjusts = (
            np.union1d(np.flatnonzero(is_open), [pick]),
            self._rank_by == "adjusted_gain",
        )
        by_pick = ByColumns([int(self._features[pick])], self._plan.groupings, has_names=False)
        plan = self._plan.only(self._features[places].tolist(), segmenter=by_pick)
        both = TableSums.add(self._passes.count(plan, _sums).rounds[0].results)
        joint, single = (both.sums.where(both.segment == key) for key in (NO_SEGMENT, POOLED))
        own = int(places.searchsorted(pick))
        term, is_copy = np.zeros(len(self.own)), np.zeros(len(self.own), bool)
        # X is a copy of W when each has as many values as the two have together.
        together, alone = joint.tables["values"], single.tables["values"]
        is_copy[places] = (together == alone) & (together == alone[own]) & adjusts
        if not self._with_label:
            term[places] = _shared_gain(joint, single, own, adjusts)
            return term, 1 - ratio(term, self.own), is_copy
        term[places] = measure(joint, adjust=adjusts)[self._rank_by] - self.own[pick]
        return term, ratio(term, self.own), is_copy


def _shared_gain(joint: Sums, single: Sums, pick: int, adjusts: bool) -> Array:
    """I(X;W) = H(X) + H(W) - H(X,W)."""

    def shared(together: Array, alone: Array) -> Array:
        return np.maximum(alone + alone[pick] - together, 0)

    gain = shared(*(measure(own, adjust=False)["split_info"] for own in (joint, single)))
    if not adjusts:
        return gain
    of_pick = single.sizes[single.sizes["table"] == pick]
    rows, classes = (of_pick["size"] * of_pick["times"]).sum(), np.tile(of_pick, len(gain))
    classes["table"] = np.repeat(np.arange(len(gain)), len(of_pick))
    sizes = joint.sizes, single.sizes
    plain = shared(
        *(-np.bincount(s["table"], s["times"] * xlog2x(s["size"] / rows)) for s in sizes)
    )
    return gain * surviving_share(plain, expected_gain(sizes[1], classes, len(gain)), sizes[1])


def _sums(_: CountPlan, counts: PartialCounts, __: float) -> tuple[TableSums, PartialCounts]:
    """Two tables for each feature: its levels in all the segments side by side, and pooled."""
    counts = counts.unfolded()
    counts.levels["segment"] = counts.segments[counts.levels["segment"]] == POOLED
    tables, heads = counts._replace(segments=(keys := np.array([NO_SEGMENT, POOLED]))).tables()
    sums = summarize(tables._replace(missing=np.zeros_like(tables.missing)))
    return TableSums(heads["feature"], keys[heads["segment"]], sums, counts.classes), NO_COUNTS
