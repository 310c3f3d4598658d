"""One pass that measures every candidate X together with the newest pick W.

W's values or bins are the segments of an ordinary count, which gives the table (W, X, Y).
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.context import ByColumns
from igspark.counting.exchange import Share
from igspark.counting.request import Request
from igspark.counting.tally import Tally
from igspark.measures.arrays import Array
from igspark.measures.gain import measure
from igspark.measures.sums import Sums, summarize
from igspark.scoring.digest import merged_counts
from igspark.scoring.survey import Reduce, combine


class Pairs(NamedTuple):
    """For each candidate in order."""

    gain: Array  # I(X,W;Y) for JMI and CMIM; I(X;W) for mRMR
    is_copy: Array


def measure_pairs(
    reduce: Reduce,
    request: Request,
    picked: int,
    candidates: Sequence[int],
    with_label: bool,
    rank_by: str,
) -> Pairs:
    """`request.cuts` must hold the cuts of every numeric feature."""
    segmenter = ByColumns({picked: request.type_of(picked)}, request.cuts.get(picked))
    request = replace(
        request, features=candidates, segmenter=segmenter, max_segments=np.inf, zones={}
    )
    totals, digests = reduce(request, partial(_digest, request))
    joint, shared = (
        combine(
            [(Sums(*sums), f, s, segments, classes) for sums, f, s, segments, classes in parts]
        )[0]
        for parts in zip(*digests, strict=True)
    )
    gain = measure(joint if with_label else shared, adjust=rank_by == "adjusted_gain")[rank_by]
    # X is a copy of W when each has as many values as the two have together.
    together = joint.tables["values"]
    return Pairs(gain, (together == shared.tables["values"]) & (together == len(totals.segments)))


def _digest(request: Request, share: Share) -> tuple[Any, Any]:
    counts = merged_counts(request, share)
    cells = counts.cells.copy()
    cells["label"] = counts.levels["segment"][cells["level"]]
    shared = replace(counts, cells=cells, classes=counts.segments).pooled().merged()
    return _sums(counts.pooled()), _sums(shared)


def _sums(tally: Tally) -> tuple[Any, ...]:
    tables, feature, segment = tally.tables()
    as_values = tables._replace(missing=np.zeros_like(tables.missing))
    return tuple(summarize(as_values)), feature, segment, tally.segments, tally.classes
