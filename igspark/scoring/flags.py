"""Warnings about a feature that its scores alone would not give."""

import numpy as np

from igspark.measures.arrays import Array
from igspark.scoring.kinds import EVEN_REPEATS, MANY_VALUES
from igspark.scoring.tables import FeatureTables

LEAK_SHARE = 0.95


def flags_of(tables: FeatureTables) -> dict[str, Array]:
    numeric, levels, rows = tables["numeric"], tables["levels"], tables["rows"]
    mostly_unique = (levels >= 10) & (2 * levels >= rows)
    even = tables["commonest"] * levels <= EVEN_REPEATS * (rows - tables["missing"])
    may_be = ~numeric & ~np.isin(tables["feature"], [*tables.summarizer.kinds.named])
    identifier = (may_be & (mostly_unique | (even & (levels > MANY_VALUES)))) | tables["is_key"]

    constant = np.where(numeric, tables["distinct"], levels) + (tables["missing"] > 0) <= 1
    explains_all = tables["adjusted_gain"] >= LEAK_SHARE * tables["label_entropy"]
    leak = (explains_all & (tables["label_entropy"] > 0)) | tables["gives_away"]
    no_cut = numeric & (levels <= 1) & (tables.summarizer.binning.method == "mdl")
    return {
        "constant": constant,
        "identifier": identifier,
        "leak": leak & ~identifier,
        "no_cut": no_cut & ~constant,
    }
