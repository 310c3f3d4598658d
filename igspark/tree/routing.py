"""On the executors: each row's node, which serves as its segment in the next level's count."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from igspark.counting.values import ValueType
from igspark.measures.arrays import Array, members


class Question(NamedTuple):
    feature: int
    cut_key: int | None
    values: list[Any]
    children: list[int]


@dataclass(frozen=True)
class ByNode:
    questions: Mapping[int, Question]  # of the nodes above the open ones
    open_nodes: list[int]
    types: Mapping[int, ValueType]

    @property
    def inputs(self) -> list[int]:
        return sorted({question.feature for question in self.questions.values()})

    def __call__(self, column: Callable[[int], pa.Array], rows: int) -> tuple[Array, list[Any]]:
        @cache
        def categories(feature: int) -> tuple[Array, dict[Any, int]]:
            codes, values = self.types[feature].distinct(column(feature))
            return codes, {value: code for code, value in enumerate(values)}

        keys_of = cache(lambda feature: self.types[feature].keys(column(feature)))
        place = {node: number for number, node in enumerate(self.open_nodes)}
        segment = np.full(rows, -1, np.int32)
        waiting = [(0, np.arange(rows))]
        while waiting:
            node, at = waiting.pop()
            if node not in self.questions:
                segment[at] = place.get(node, -1)
                continue
            feature, cut_key, values, children = self.questions[node]
            if cut_key is None:
                codes, code_of = categories(feature)
                branch_of = np.full(len(code_of) + 1, len(children))
                branch_of[[code_of.get(value, -1) for value in [*values, None]]] = range(
                    len(values) + 1
                )
                branch = branch_of[codes[at]]
            else:
                keys, missing = keys_of(feature)
                branch = (keys[at] > np.int64(cut_key)).astype(np.int8)
                if missing is not None:
                    branch[missing[at]] = 2
            waiting += [(children[b], at[own]) for b, own in members(branch) if b < len(children)]
        return segment, self.open_nodes
