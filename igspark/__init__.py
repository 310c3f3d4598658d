"""Which columns tell me the most about this label? Information gain on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from igspark.errors import IgsparkError

if TYPE_CHECKING:
    from igspark import measures
    from igspark.files.reading import read
    from igspark.ml.selector import InfoGainSelector, InfoGainSelectorModel
    from igspark.ml.tree import InfoGainTree, InfoGainTreeModel
    from igspark.scoring.counts import Counts, count
    from igspark.scoring.pairs import Pairs, pairs
    from igspark.scoring.scores import Scores, score
    from igspark.selection.picks import Selection, select

__all__ = [
    "Counts",
    "IgsparkError",
    "InfoGainSelector",
    "InfoGainSelectorModel",
    "InfoGainTree",
    "InfoGainTreeModel",
    "Pairs",
    "Scores",
    "Selection",
    "count",
    "measures",
    "pairs",
    "read",
    "score",
    "select",
]

# Imported on first use, so that the command line can start the JVM while NumPy loads.
_HOMES = {
    "files.reading": ("read",),
    "ml.selector": ("InfoGainSelector", "InfoGainSelectorModel"),
    "ml.tree": ("InfoGainTree", "InfoGainTreeModel"),
    "scoring.counts": ("Counts", "count"),
    "scoring.pairs": ("Pairs", "pairs"),
    "scoring.scores": ("Scores", "score"),
    "selection.picks": ("Selection", "select"),
}


def __getattr__(name: str) -> Any:
    if name == "measures":
        return import_module("igspark.measures")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"igspark.{home}"), name)
    raise AttributeError(f"module 'igspark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
