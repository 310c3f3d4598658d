"""A grown tree: its nodes, its rules in words, and its stored form."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from igspark.counting.schema import Attribute
from igspark.report.content import Branch
from igspark.scoring.header import attribute_from_plain, attribute_to_plain
from igspark.text import shown


@dataclass
class Node:
    """A numeric question has the branches `<= cut` and `> cut`; a categorical one, one per value.

    Either has one more branch, the last, if training rows at this node had no value.
    """

    counts: list[float]  # by class
    feature: int | None = None
    cut: Any = None
    values: list[Any] = field(default_factory=list)
    children: list[int] = field(default_factory=list)

    @property
    def known_branches(self) -> int:
        return len(self.values) or 2

    @property
    def rows(self) -> float:
        return sum(self.counts)


@dataclass
class Tree:
    features: list[Attribute]
    label: Attribute
    classes: list[Any]
    nodes: list[Node]  # the root first, and every parent before its children

    def largest_branch(self, node: Node) -> int:
        """Where a value goes that has no branch of its own."""
        return int(
            np.argmax([self.nodes[child].rows for child in node.children[: node.known_branches]])
        )

    def branches(self) -> Iterator[Branch]:
        """Every node in reading order, with the condition that leads to it."""
        waiting = [(0, 0, "")]
        while waiting:
            number, depth, condition = waiting.pop()
            node = self.nodes[number]
            best = int(np.argmax(node.counts))
            yield Branch(
                depth,
                condition,
                not node.children,
                shown(self.classes[best]),
                node.rows,
                node.counts[best] / node.rows,
            )
            below = zip(node.children, self._conditions(node), strict=False)
            waiting += reversed([(child, depth + 1, text) for child, text in below])

    def rules(self) -> str:
        lines = []
        for branch in self.branches():
            text = "|   " * (branch.depth - 1) + (branch.condition or "always")
            if branch.is_leaf:
                lines.append(f"{text}: {branch.outcome}")
            elif branch.depth:
                lines.append(text)
        return "\n".join(lines)

    def to_plain(self) -> dict[str, Any]:
        """As JSON holds it. Values are text in their column's type; cuts are text as printed."""
        nodes = []
        for node in self.nodes:
            kind = self.features[node.feature].type if node.feature is not None else self.label.type
            own: dict[str, Any] = {
                "counts": node.counts,
                "feature": node.feature,
                "children": node.children,
            }
            own["values"] = kind.python_to_text(node.values) if node.values else []
            nodes.append(own | {"cut": None if node.cut is None else str(node.cut)})
        return {
            "features": [attribute_to_plain(feature) for feature in self.features],
            "label": attribute_to_plain(self.label),
            "classes": self.label.type.python_to_text(self.classes),
            "nodes": nodes,
        }

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Tree":
        label, *features = map(attribute_from_plain, (plain["label"], *plain["features"]))
        nodes = []
        for own in plain["nodes"]:
            cut, values = own["cut"], own["values"]
            kind = label.type if own["feature"] is None else features[own["feature"]].type
            if cut is not None and kind.family in ("float", "integer"):
                cut = int(cut) if cut.lstrip("-").isdigit() else float(cut)
            values = kind.text_to_python(values) if values else []
            nodes.append(Node(own["counts"], own["feature"], cut, values, own["children"]))
        return Tree(features, label, label.type.text_to_python(plain["classes"]), nodes)

    def _conditions(self, node: Node) -> list[str]:
        if node.feature is None:
            return []
        name = shown(self.features[node.feature].name)
        known = [f"{name} = {shown(value)}" for value in node.values]
        return [
            *(known or [f"{name} <= {shown(node.cut)}", f"{name} > {shown(node.cut)}"]),
            f"{name} is missing",
        ]
