"""One pass that measures every candidate X together with the newest pick W.

W's values or bins are the segments of an ordinary count, which gives the table (W, X, Y).
"""

from typing import NamedTuple

import numpy as np

from igspark.counting.context import ByColumns
from igspark.counting.partial import NO_COUNTS, NO_SEGMENT, POOLED, PartialCounts
from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.measures.arrays import Array
from igspark.measures.chance import expected_gain
from igspark.measures.gain import measure, surviving_share
from igspark.measures.impurity import xlog2x
from igspark.measures.sums import Sums, summarize
from igspark.scoring.table_sums import TableSums


class Pairs(NamedTuple):
    """For each candidate in order."""

    gain: Array  # I(X,W;Y) for JMI and CMIM; I(X;W) for mRMR
    is_copy: Array


def measure_pairs(
    passes: Passes, plan: CountPlan, picked: int, candidates: Array, with_label: bool, rank_by: str
) -> Pairs:
    """`plan.cuts` must hold the cuts of every numeric feature."""
    by_pick = ByColumns([picked], plan.cuts, has_names=False)
    plan = plan.only(
        [picked, *candidates.tolist()],
        segmenter=by_pick,
        max_segments=None,
        pools=True,
        text_bytes=0,
        refines=False,
    )
    both = TableSums.add(passes.count(plan, _sums).rounds[0].results)
    joint, single = (both.sums.where(both.segment == key) for key in (NO_SEGMENT, POOLED))
    is_pick, adjusts = np.array(plan.features) == picked, rank_by == "adjusted_gain"
    if with_label:
        gain = measure(joint, adjust=adjusts)[rank_by]
    else:
        gain = _shared_gain(joint, single, int(is_pick.argmax()), adjusts)
    # X is a copy of W when each has as many values as the two have together.
    together, alone = joint.tables["values"], single.tables["values"]
    return Pairs(gain[~is_pick], ((together == alone) & (together == alone[is_pick]))[~is_pick])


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
