"""Growing a tree a level at a time: the open nodes are the segments of one counting pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.checks import MAX_CELLS, check_two_classes, label_notices
from igspark.counting.feeds import RowsChanged
from igspark.counting.partial import NO_SEGMENT
from igspark.counting.passes import Passes
from igspark.counting.plan import MAX_TABLES, CountPlan
from igspark.errors import listing, log
from igspark.measures.arrays import members, ratio
from igspark.measures.binning import Binning
from igspark.measures.gain import ROUNDING
from igspark.measures.impurity import log2
from igspark.scoring.dataset import Dataset
from igspark.scoring.flags import flags_of
from igspark.scoring.kinds import Kinds
from igspark.scoring.listing import Contingency
from igspark.scoring.summary import Summarizer
from igspark.scoring.tables import FeatureTables, tabulate
from igspark.tree.nodes import Node, Tree
from igspark.tree.options import TreeOptions
from igspark.tree.pruning import compacted, prune
from igspark.tree.routing import ByNode

MAX_NODES = 10_000


class Split(NamedTuple):
    saving: float
    node: int
    feature: int
    is_numeric: bool
    table: Contingency
    classes: Sequence[Any]


def grow(dataset: Dataset, options: TreeOptions) -> Tree:
    tree = dataset.counted(partial(_grow, dataset, options), crosses=True)
    if options.prune:
        prune(tree)
    return compacted(tree)


def _grow(dataset: Dataset, options: TreeOptions, passes: Passes, plan: CountPlan) -> Tree:
    by_gini = options.criterion == "gini"
    binning = Binning("threshold", least_side=options.min_instances_per_node, by_gini=by_gini)
    # As in Weka, a double is a number even if it is whole, and text is never one.
    kinds, types = dataset.kinds, [feature.type for feature in plan.schema.features]
    fractional = [n for n, own in enumerate(types) if own.family == "float" or own.scale]
    kinds = kinds._replace(numeric=list({*kinds.numeric, *fractional} - kinds.named))
    plan = replace(plan, viewed=frozenset())
    summarizer = Summarizer(kinds, binning, listed_values=MAX_NODES, listed_cells=1 << 22)
    root = tabulate(passes, plan, summarizer)
    check_two_classes(root.totals, plan.schema)
    dataset.check_classes(root.totals)
    classes, by_class = root.totals.classes, root.totals.rows_by_segment()[NO_SEGMENT]
    tree = Tree(list(plan.schema.features), dataset.label, classes, [])
    tree.nodes.append(Node([float(by_class[name]) for name in classes]))
    log.log(passes.notice_level, passes.notice)
    notices, flags = [*dataset.notices, *label_notices(root.totals, plan.schema)], flags_of(root)
    # An identifier would always win, or be the only feature of at least average gain.
    if dropped := [tree.features[n].name for n in root["feature"][flags["identifier"]]]:
        notices.append(f"Left the identifiers {listing(dropped)} out of the tree.")
    features = root["feature"][~flags["identifier"] & ~flags["constant"]].tolist()
    summarizer = replace(
        summarizer, kinds=Kinds.settled(root["feature"], root["numeric"]), is_full=False
    )

    def splits_of(nodes: list[int]) -> list[Split]:
        zones = {
            (own, node): edges for (own, _), edges in root.plan.zones.items() for node in nodes
        }
        by_node = {"segmenter": ByNode.of(tree, nodes), "zones": zones, "splits_tables": False}
        tables = tabulate(passes, plan.only(features, refines=False, **by_node), summarizer)
        found = tables.totals.rows_by_segment()
        for node in nodes:
            if [found.get(node, {}).get(name, 0) for name in classes] != tree.nodes[node].counts:
                raise RowsChanged
        return _best_splits(tables, options, features)

    splits, depth = _best_splits(root, options, features), 0
    while splits and depth != options.max_depth:
        first_new, depth = len(tree.nodes), depth + 1
        made = [
            _split(tree, own) for own in sorted(splits, key=lambda own: (-own.saving, own.node))
        ]
        if not all(made):
            notices.append(
                f"The tree stopped at the limit of {MAX_NODES:,} nodes. "
                "Lower max_depth, or raise min_instances_per_node."
            )
            break
        new = range(first_new, len(tree.nodes)) if depth != options.max_depth else ()
        nodes = [node for node in new if _may_split(tree.nodes[node], options)]
        step = max(1, min(MAX_TABLES, MAX_CELLS // len(classes)) // len(features))
        splits = [
            own for at in range(0, len(nodes), step) for own in splits_of(nodes[at : at + step])
        ]
    for notice in notices:
        log.warning(notice)
    return tree


def _best_splits(tables: FeatureTables, options: TreeOptions, features: list[int]) -> list[Split]:
    """The best split of each node that has one."""
    gain = tables["gini_gain" if options.criterion == "gini" else "info_gain"]
    numeric, levels = tables["numeric"], tables["levels"]
    if options.criterion == "gain_ratio":  # C4.5 release 8 charges a threshold for its choice
        gain = gain - numeric * log2(np.maximum(tables["distinct"] - 1, 1)) / tables["rows"]
    usable = np.isin(tables["feature"], features) & (tables["branches"] >= 2)
    usable &= (levels >= 1 + numeric) & (levels < MAX_NODES) & (~numeric | (gain > ROUNDING))

    chosen, candidates = [], np.flatnonzero(usable)
    for _, at in members(tables["segment"][usable]):
        own = candidates[at]
        merit = gain[own]
        if options.criterion == "gain_ratio":
            merit = ratio(merit, tables["split_info"][own]) * (merit >= merit.mean() - ROUNDING)
        best = int(own[np.argmax(merit >= merit.max() - ROUNDING)])
        if gain[best] > ROUNDING and gain[best] >= options.min_info_gain:
            chosen.append(best)
    return [
        Split(
            gain[table] * tables["rows"][table],
            int(tables["segment"][table]),
            int(tables["feature"][table]),
            numeric[table],
            tables.contingency(table, "rows"),
            tables.classes,
        )
        for table in tables.in_quick_order(np.array(chosen, int))
    ]


def _split(tree: Tree, split: Split) -> bool:
    """Give the node its question and children, if there is room for them."""
    (values, counts, rest, missing, _), node = split.table, tree.nodes[split.node]
    if not split.is_numeric:
        order = sorted(range(len(values)), key=values.__getitem__)
        values, counts = [values[i] for i in order], counts[order]
    branches = np.vstack([counts, missing]) if missing.any() else counts
    if rest.any() or len(tree.nodes) + len(branches) > MAX_NODES:
        return False
    node.feature = split.feature
    node.cut, node.values = (values[0], []) if split.is_numeric else (None, values)
    node.children = list(range(len(tree.nodes), len(tree.nodes) + len(branches)))
    for branch in branches.tolist():
        by_class = dict(zip(split.classes, branch, strict=True))
        tree.nodes.append(Node([by_class.get(name, 0.0) for name in tree.classes]))
    return True


def _may_split(node: Node, options: TreeOptions) -> bool:
    return max(node.counts) < node.rows and node.rows >= 2 * options.min_instances_per_node
