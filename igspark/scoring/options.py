"""The options of scoring. Calls, flags, TOML keys and Params all fill this one object."""

from dataclasses import MISSING, dataclass
from typing import Any

from igspark.declared import Declared, option
from igspark.measures.catalogue import RANKING

MAX_BINS = 1000
KINDS = ("categorical", "numeric")
SCORING_OPTIONS = (  # these can be chosen after counting
    *("rank_by", "numeric", "binning", "bins", "min_bin_share", "missing", "positive"),
    *("special_values", "cuts"),
)


@dataclass(frozen=True)
class Options(Declared):
    label: str = option(MISSING, "the column to explain")
    features: tuple[str, ...] = option(
        (), "columns or glob patterns to score; all if not given", names=True
    )
    exclude: tuple[str, ...] = option((), "columns or glob patterns to leave out", names=True)
    rank_by: str = option("heldout_gain", "the measure that orders the features", choices=RANKING)
    categorical: tuple[str, ...] = option((), "columns to read as categories", names=True)
    numeric: tuple[str, ...] = option((), "columns to read as numbers, and bin", names=True)
    binning: str = option(
        "mdl", "how numeric columns are cut", choices=("mdl", "threshold", "quantile", "monotone")
    )
    bins: int = option(
        10, "the number of quantiles, and the most bins otherwise made", least=2, most=MAX_BINS
    )
    min_bin_share: float = option(
        0.05, "the least share of the rows in a monotone bin", least=0.0, most=0.5
    )
    cuts: dict[str, list[Any]] | None = option(
        None, "your own cut points, for each named column", by_column=True
    )
    special_values: dict[str, list[Any]] | None = option(
        None,
        "numbers that mean something else, such as -999: in all columns, or in each named one",
        by_column=True,
    )
    positive: Any = option(
        None, "the class that rates are about; the rarer one if not given", value=True
    )
    missing: str = option(
        "value",
        "missing is a value of its own, or is spread as Weka does",
        choices=("value", "merge"),
    )
    weight_col: str | None = option(None, "a column of importance weights")
    count_col: str | None = option(None, "a column that says how often each row is repeated")
    segment_by: tuple[str, ...] = option(
        (), "columns whose values each get their own ranking", names=True
    )
    entity_col: str | None = option(
        None, "a column that says which rows are about the same customer or thing"
    )
    label_bins: int | tuple[Any, ...] | None = option(
        None,
        "for a continuous label: a number of quantiles, or a list of cuts",
        least=2,
        most=MAX_BINS,
        cuts=True,
    )
    label_case: str | None = option(
        None,
        "join (fold) or keep apart classes that differ only in letter case",
        choices=("fold", "keep"),
    )
