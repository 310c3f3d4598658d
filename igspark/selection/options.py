"""The options of selection."""

import sys
from dataclasses import dataclass

from igspark.declared import Declared, option
from igspark.errors import IgsparkError, listing
from igspark.measures.catalogue import ADDITIVE
from igspark.scoring.options import Options


@dataclass(frozen=True)
class SelectOptions(Declared):
    k: int | str = option(
        10,
        "how many features to pick, counting those in keep; auto for all that add something",
        least=1,
        word="auto",
    )
    method: str = option(
        "top",
        "top takes the best; the others avoid redundancy",
        choices=("top", "mrmr", "jmi", "cmim"),
    )
    keep: tuple[str, ...] = option(
        (), "features that are picked first, whatever they score", names=True
    )
    min_score: float | None = option(
        None, "the least score that a feature needs to be picked", least=0.0
    )

    @property
    def most(self) -> int:
        return sys.maxsize if isinstance(self.k, str) else self.k

    def check_against(self, options: Options) -> None:
        if self.k == "auto" and self.method != "top" and options.rank_by != "heldout_gain":
            raise IgsparkError(f"k='auto' under {self.method} needs rank_by to be heldout_gain.")
        if self.method != "top" and options.rank_by not in ADDITIVE:
            raise IgsparkError(
                f"{self.method} adds up gains, so rank_by must be one of {listing(ADDITIVE)}."
            )
