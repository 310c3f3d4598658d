"""Every measure of a feature, in the order of the result's columns."""

from typing import NamedTuple


class Measure(NamedTuple):
    heading: str
    type: str = "float64"
    title: str = ""  # only a measure with a title can order a ranking
    adds_up: bool = False  # whether selection may add and subtract it


CATALOGUE = {
    "heldout_gain": Measure("held-out", title="held-out gain (bits)", adds_up=True),
    "heldout_error": Measure("±"),
    "label_entropy": Measure("label entropy"),
    "conditional_entropy": Measure("conditional entropy"),
    "info_gain": Measure("gain", title="information gain (bits)", adds_up=True),
    "gain_share": Measure("share"),
    "split_info": Measure("split"),
    "gain_ratio": Measure("ratio", title="gain ratio (0 to 1)"),
    "adjusted_gain": Measure("adjusted", title="adjusted gain (bits)", adds_up=True),
    "symmetric_uncertainty": Measure("symmetric", title="symmetric uncertainty (0 to 1)"),
    "gini_gain": Measure("gini", title="Gini gain (drop in impurity)"),
    "information_value": Measure("IV", title="information value"),
    "rows": Measure("rows", "int64"),
    "missing": Measure("missing", "int64"),
    "levels": Measure("levels", "int64"),
}
RANKING = tuple(name for name, measure in CATALOGUE.items() if measure.title)
ADDITIVE = tuple(name for name, measure in CATALOGUE.items() if measure.adds_up)
CHANCE_AWARE = ("heldout_gain", "adjusted_gain", "information_value")  # by these, IDs come last
