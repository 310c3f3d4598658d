"""The kernel for all pairs of some columns, each in a few groups.

Columns are joined a few at a time into one code, so that one `bincount` serves several pairs.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from igspark.counting.context import Context
from igspark.counting.partial import LEVEL, NO_SEGMENT, PartialCounts
from igspark.counting.plan import CountPlan, Fetch
from igspark.measures.arrays import Array, members, records
from igspark.measures.sums import AMOUNTS, CELL

JOINED_CODES = 128  # so that the table of two such codes stays in the cache
GATHERED_ROWS, STRIP_ROWS = 1 << 18, 1 << 16
MOST_GROUPS = 16


class PairKernel:
    """Columns i <= j are feature `i * columns + j`, whose levels are `x * MOST_GROUPS + w`."""

    def __init__(self, plan: CountPlan) -> None:
        self.plan, self.sizes = plan, np.array([plan.groupings[n].size + 1 for n in plan.paired])
        self.bundles: list[list[int]] = []
        for column in np.argsort(-self.sizes, kind="stable").tolist():
            room = (b for b in self.bundles if self.sizes[[*b, column]].prod() <= JOINED_CODES)
            if (bundle := next(room, None)) is None:
                self.bundles.append(bundle := [])
            bundle.append(column)
        # For each bundle: which group of which column each of its codes stands for.
        self.members = [
            np.hstack(
                [
                    np.eye(size)[own]
                    for size, own in zip(
                        shape, np.indices(shape).reshape(len(shape), -1), strict=True
                    )
                ]
            )
            for shape in (self.sizes[bundle].tolist() for bundle in self.bundles)
        ]
        self.firsts = np.cumsum([0, *(own.shape[1] for own in self.members)]).tolist()
        self._waiting: dict[object, list[tuple[Array, Array | None, Array | None]]] = {}
        self._together: dict[object, Array] = {}  # by class: amounts × groups × groups

    def add(self, context: Context, column: Fetch) -> None:
        plan, codes = self.plan, np.zeros((len(self.bundles), len(context.label)), np.uint8)
        for joined, bundle in zip(codes, self.bundles, strict=True):
            for place in bundle:
                feature = plan.paired[place]
                joined *= np.uint8(self.sizes[place])
                joined += plan.groupings[feature].coded(plan.schema, feature, column(feature)).codes
        for label, at in members(context.label):
            own, name = context.take(at), context.classes[label]
            self._waiting.setdefault(name, []).append(
                (codes.take(at, axis=1), own.repeats, own.weight)
            )
        if sum(part[0].shape[1] for own in self._waiting.values() for part in own) >= GATHERED_ROWS:
            self._count()

    def flush(self) -> Iterator[PartialCounts]:
        self._count()
        order = [place for bundle in self.bundles for place in bundle]
        column = np.repeat(order, self.sizes[order])
        group = np.concatenate([np.arange(size) for size in self.sizes[order]])
        for name, together in self._together.items():
            for first, end in zip(self.firsts, self.firsts[1:], strict=False):
                one, other = np.nonzero(together[0, first:end])
                one += first
                # Within a bundle, a pair came both ways round.
                one, other = (
                    own[(other >= end) | (column[one] <= column[other])] for own in (one, other)
                )
                amounts = np.broadcast_to(together[[0, -1, -1]][:, one, other], (3, len(one)))
                cells = records(
                    CELL,
                    len(one),
                    level=np.arange(len(one)),
                    **dict(zip(AMOUNTS, amounts, strict=True)),
                )
                one, other = np.where(column[one] <= column[other], [one, other], [other, one])
                key, feature = (
                    group[one] * MOST_GROUPS + group[other],
                    column[one] * len(order) + column[other],
                )
                levels = records(LEVEL, len(one), feature=feature, low=key, high=key)
                yield PartialCounts(levels, cells, np.array([NO_SEGMENT]), [name])

    def _count(self) -> None:
        for name, parts in self._waiting.items():
            codes, repeats, weight = (
                None if own[0] is None else np.hstack(own) for own in zip(*parts, strict=True)
            )
            assert codes is not None
            amounts = (
                [repeats]
                if weight is None
                else [repeats, weight if repeats is None else weight * repeats]
            )
            size = self.firsts[-1]
            together = self._together.setdefault(name, np.zeros((len(amounts), size, size)))
            for i, j in combinations_with_replacement(range(len(self.bundles)), 2):
                left, right = self.members[i], self.members[j]
                if i == j:
                    high = codes[i] * np.uint16(JOINED_CODES)
                for own, amount in zip(together, amounts, strict=True):
                    table = _table(high, codes[j], amount, len(left))[:, : len(right)]
                    own[slice(*self.firsts[i : i + 2]), slice(*self.firsts[j : j + 2])] += (
                        left.T @ table @ right
                    )
        self._waiting = {}


def _table(high: Array, low: Array, amount: Array | None, codes: int) -> Array:
    table = np.zeros(codes * JOINED_CODES)
    for at in (slice(start, start + STRIP_ROWS) for start in range(0, len(low), STRIP_ROWS)):
        table += np.bincount(high[at] + low[at], None if amount is None else amount[at], len(table))
    return table.reshape(codes, JOINED_CODES)
