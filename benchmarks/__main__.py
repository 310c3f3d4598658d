"""Run every benchmark, or those named. With --alone, time igspark and skip the peers."""

import logging
import sys
import warnings
from functools import partial

from benchmarks import (
    commands,
    deployed,
    inputs,
    jobs,
    memory,
    models,
    quality,
    scaling,
    scoring,
    stages,
    texts,
)

PARQUET = (
    *("mixed", "ints", "wide", "40M rows", "5,000 columns", "5,000 files", "one row group", "zstd"),
    *("no dictionary", "half null", "500 classes", "three IDs"),
)
OTHERS = (
    *(scoring.recipes, scoring.doubles, scoring.entity, scoring.tiny),
    *(deployed.deployed, texts.texts, texts.text_scaling),
    *(stages.selector, stages.hashed_terms, stages.mrmr, stages.tree, stages.tree_accuracy),
    *(jobs.daily_job, jobs.clean_days, commands.cold, scaling.scaling),
    *(quality.planted_signals, quality.public_tables, quality.noise),
    *(models.woe_vector, models.default_vector, models.families, models.bins, models.pairs),
    *(memory.memory, memory.cost_follows_the_counts),
)
BENCHMARKS = {
    **{name: partial(scoring.parquet, name) for name in PARQUET},
    **{name: partial(inputs.compared, name) for name in inputs.INPUTS},
    **{own.__name__: own for own in OTHERS},
}

names = [name for name in sys.argv[1:] if name != "--alone"] or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    sys.exit(f"No benchmark {unknown}. Choose from {list(BENCHMARKS)}.")
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
print("| case | igspark | peers (their time ÷ ours) |\n|---|---|---|")
for name in names:
    BENCHMARKS[name]()
