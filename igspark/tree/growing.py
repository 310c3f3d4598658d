"""Growing a tree a level at a time: the open nodes are the segments of one counting pass."""

from dataclasses import replace

import numpy as np

from igspark.counting.request import Totals
from igspark.errors import IgsparkError, listing
from igspark.measures.arrays import Array, members, ratio
from igspark.measures.binning import Binning
from igspark.measures.gain import ROUNDING
from igspark.measures.impurity import log2
from igspark.scoring.study import Study
from igspark.scoring.subject import Kinds
from igspark.scoring.survey import Survey, take_survey
from igspark.tree.nodes import Node, Tree
from igspark.tree.options import TreeOptions
from igspark.tree.pruning import compacted, prune
from igspark.tree.routing import ByNode, Question

MAX_NODES = 10_000


def grow(study: Study, options: TreeOptions) -> Tree:
    binning = Binning(
        "threshold", least_side=options.min_instances_per_node, by_gini=options.criterion == "gini"
    )
    survey = study.survey(binning=binning, shown_values=MAX_NODES, shown_cells=1 << 24)
    classes, subject = survey.totals.classes, study.subject
    root = Node([float(survey.totals.cells[(), name][0]) for name in classes])
    tree = Tree(list(subject.features), subject.label, classes, [root])

    # An identifier would always win, or be the only feature of at least average gain.
    if dropped := [tree.features[n].name for n in survey.feature[survey.identifier]]:
        study.notify(f"Left the identifiers {listing(dropped)} out of the tree.")
    usable = ~survey.identifier & ~survey.flags["constant"]
    kinds = Kinds.settled(survey.facts["numeric"].tolist())
    recipe, features = replace(survey.recipe, kinds=kinds), survey.feature[usable].tolist()
    root_zones = {feature: edges for (feature, _), edges in survey.request.zones.items()}

    questions: dict[int, Question] = {}
    depth = 0
    while depth != options.max_depth:
        first_new, is_full = len(tree.nodes), False
        for table in _best_questions(survey, options, np.isin(survey.feature, features)):
            number = survey.segments[survey.segment[table]] or 0  # the root's segment is ()
            if _split(tree, number, survey, table):
                questions[number] = _question(tree, tree.nodes[number])
            else:
                is_full = True
        depth += 1
        open_nodes = [
            n for n in range(first_new, len(tree.nodes)) if _may_split(tree.nodes[n], options)
        ]
        if is_full:
            study.notify(
                f"The tree stopped at the limit of {MAX_NODES:,} nodes. "
                "Lower max_depth, or raise min_instances_per_node."
            )
        if is_full or not open_nodes or depth == options.max_depth:
            break
        request = replace(
            survey.request,
            features=features,
            segmenter=ByNode(_on_the_way(questions, open_nodes), open_nodes, study.request.types),
            max_segments=MAX_NODES,
            zones={
                (feature, node): edges
                for feature, edges in root_zones.items()
                for node in open_nodes
            },
        )
        survey = take_survey(study.source.reduce, request, recipe, _has_rows, refine=False)
    if options.prune:
        prune(tree)
    return compacted(tree)


def _best_questions(survey: Survey, options: TreeOptions, usable: Array) -> list[int]:
    """The table to split each node by, if any: those that gain the most come first."""
    measures, sizes = survey.plain_measures, survey.sums.sizes
    gain = measures["gini_gain" if options.criterion == "gini" else "info_gain"]
    if options.criterion == "gain_ratio":  # C4.5 release 8 charges a threshold for its choice
        candidates = np.maximum(survey.facts["distinct"] - 1, 1)
        gain = gain - survey.facts["numeric"] * log2(candidates) / measures["rows"]
    large_enough = sizes["times"] * (sizes["size"] >= options.min_instances_per_node)
    usable = usable & (np.bincount(sizes["table"], large_enough, len(gain)) >= 2)
    usable &= (measures["levels"] >= 1 + survey.facts["numeric"]) & (measures["levels"] < MAX_NODES)
    usable &= ~survey.facts["numeric"] | (gain > ROUNDING)

    chosen = []
    for _, at in members(survey.segment[usable]):
        tables = np.flatnonzero(usable)[at]
        merit = gain[tables]
        if options.criterion == "gain_ratio":
            at_least_average = merit >= merit.mean() - ROUNDING
            merit = ratio(merit, measures["split_info"][tables]) * at_least_average
        best = int(tables[np.argmax(merit >= merit.max() - ROUNDING)])
        if gain[best] > ROUNDING and gain[best] >= options.min_info_gain:
            chosen.append(best)
    return sorted(chosen, key=lambda table: -gain[table] * measures["rows"][table])


def _split(tree: Tree, number: int, survey: Survey, table: int) -> bool:
    """Give the node its question and children, if there is room for them."""
    values, counts, rest, missing = survey.contingency(table, "rows")
    node, is_numeric = tree.nodes[number], survey.facts["numeric"][table]
    if not is_numeric:
        order = sorted(range(len(values)), key=values.__getitem__)
        values, counts = [values[i] for i in order], counts[order]
    branches = np.vstack([counts, missing]) if missing.any() else counts
    if rest.any() or len(tree.nodes) + len(branches) > MAX_NODES:
        return False
    node.feature = int(survey.feature[table])
    node.cut, node.values = (values[0], []) if is_numeric else (None, values)
    node.children = list(range(len(tree.nodes), len(tree.nodes) + len(branches)))
    for branch in branches.tolist():
        by_class = dict(zip(survey.classes, branch, strict=True))
        tree.nodes.append(Node([by_class.get(name, 0.0) for name in tree.classes]))
    return True


def _question(tree: Tree, node: Node) -> Question:
    feature = node.feature or 0
    cut_key = None if node.values else tree.features[feature].type.key_at_most(node.cut)
    return Question(feature, cut_key, node.values, node.children)


def _on_the_way(questions: dict[int, Question], open_nodes: list[int]) -> dict[int, Question]:
    needed = set(open_nodes)
    for number in sorted(questions, reverse=True):
        if needed.intersection(questions[number].children):
            needed.add(number)
    return {number: question for number, question in questions.items() if number in needed}


def _may_split(node: Node, options: TreeOptions) -> bool:
    return max(node.counts) < node.rows and node.rows >= 2 * options.min_instances_per_node


def _has_rows(totals: Totals) -> None:
    if not totals.rows():
        raise IgsparkError("The rows changed while the tree grew. Cache or store the input first.")
