"""The options of selection."""

from dataclasses import dataclass

from igspark.declared import Declared, option
from igspark.errors import IgsparkError
from igspark.measures.catalogue import ADDITIVE
from igspark.scoring.options import Options


@dataclass(frozen=True)
class SelectOptions(Declared):
    k: int = option(10, "how many features to pick, counting those in keep", least=1)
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

    def check_against(self, options: Options) -> None:
        if self.method != "top" and options.rank_by not in ADDITIVE:
            raise IgsparkError(
                f"{self.method} adds up gains, so rank_by must be adjusted_gain or info_gain, not "
                f"{options.rank_by}."
            )
