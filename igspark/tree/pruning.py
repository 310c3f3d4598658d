"""C4.5's error-based pruning, by subtree replacement."""

import math
from dataclasses import replace
from statistics import NormalDist

from igspark.tree.nodes import Node, Tree

CONFIDENCE = 0.25
DEVIATIONS = NormalDist().inv_cdf(1 - CONFIDENCE)
LEAF_BONUS = 0.1  # as in C4.5, a leaf wins a near tie


def prune(tree: Tree) -> None:
    errors = [0.0] * len(tree.nodes)
    for number, node in reversed(list(enumerate(tree.nodes))):
        errors[number] = _pessimistic_errors(node)
        below = sum(errors[child] for child in node.children)
        if node.children and errors[number] > below + LEAF_BONUS:
            errors[number] = below
        else:
            tree.nodes[number] = Node(node.counts)


def compacted(tree: Tree) -> Tree:
    """The tree without the nodes that it can't reach and the features that it doesn't ask for."""
    reached = [0]
    for number in reached:
        reached.extend(tree.nodes[number].children)
    place = {number: new for new, number in enumerate(reached)}
    nodes = [tree.nodes[number] for number in reached]
    used = sorted({node.feature for node in nodes if node.feature is not None})
    feature: dict[int | None, int] = {number: new for new, number in enumerate(used)}
    nodes = [
        replace(n, feature=feature.get(n.feature), children=[place[c] for c in n.children])
        for n in nodes
    ]
    return replace(tree, features=[tree.features[number] for number in used], nodes=nodes)


def _pessimistic_errors(node: Node) -> float:
    """The upper confidence limit of the errors that the node would make as a leaf."""
    rows, wrong = node.rows, node.rows - max(node.counts)
    if wrong == 0:
        return float(rows * (1 - CONFIDENCE ** (1 / rows)))
    rate, z2 = (wrong + 0.5) / rows, DEVIATIONS**2
    spread = DEVIATIONS * math.sqrt(rate * (1 - rate) / rows + z2 / (4 * rows**2))
    return rows * (rate + z2 / (2 * rows) + spread) / (1 + z2 / rows)
