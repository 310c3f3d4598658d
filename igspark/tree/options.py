"""The options of growing a tree."""

from dataclasses import dataclass

from igspark.declared import Declared, option

# The options of scoring that a tree takes, beside the label and the features.
SHARED_OPTIONS = ("exclude", "categorical", "numeric", "count_col", "label_case")


@dataclass(frozen=True)
class TreeOptions(Declared):
    criterion: str = option(
        "gain_ratio",
        "info_gain (ID3), gain_ratio (C4.5) or gini",
        choices=("info_gain", "gain_ratio", "gini"),
    )
    max_depth: int | None = option(
        5, "the most questions on the way to a leaf; none for no limit", least=0, optional=True
    )
    min_instances_per_node: int = option(
        2, "the rows that at least two branches of a question must get", least=1
    )
    min_info_gain: float = option(
        0.0, "the least gain (Gini gain under gini) that a question must bring", least=0.0
    )
    prune: bool = option(
        True, "replace subtrees that C4.5's error estimate finds no better than a leaf"
    )
