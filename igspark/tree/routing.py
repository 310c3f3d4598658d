"""On the executors: each row's node, which serves as its segment in the next level's count."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.plan import Fetch, Segments
from igspark.counting.schema import CountSchema
from igspark.measures.arrays import Array, members
from igspark.tree.nodes import Tree


class Question(NamedTuple):
    feature: int
    cut_key: int | None
    values: list[Any]
    children: list[int]


@dataclass(frozen=True)
class ByNode:
    questions: Mapping[int, Question]  # of the nodes above the open ones
    open_nodes: list[int]

    @staticmethod
    def of(tree: Tree, open_nodes: list[int]) -> "ByNode":
        needed, questions = set(open_nodes), {}
        for number, node in reversed(list(enumerate(tree.nodes))):
            if node.feature is not None and needed.intersection(node.children):
                kind = tree.features[node.feature].type
                cut_key = None if node.values else kind.key_at_most(node.cut)
                questions[number] = Question(node.feature, cut_key, node.values, node.children)
                needed.add(number)
        return ByNode(questions, open_nodes)

    @property
    def inputs(self) -> list[int]:
        return sorted({question.feature for question in self.questions.values()})

    def __call__(self, schema: CountSchema, column: Fetch, rows: int) -> Segments:
        @cache
        def categories(feature: int) -> tuple[Array, dict[Any, int]]:
            codes, values = schema.type_of(feature).distinct(column(feature))
            return codes, {value: code for code, value in enumerate(values)}

        keys_of = cache(lambda feature: schema.type_of(feature).keys(column(feature)))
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
                known = [code_of.get(value, -1) for value in [*values, None]]
                branch_of[known] = range(len(known))
                branch = branch_of[codes[at]]
            else:
                keys, missing = keys_of(feature)
                branch = (keys[at] > np.int64(cut_key)).astype(np.int8)
                if missing is not None:
                    branch[missing[at]] = 2
            waiting += [(children[b], at[own]) for b, own in members(branch) if b < len(children)]
        return Segments(segment, np.array(self.open_nodes), {})
