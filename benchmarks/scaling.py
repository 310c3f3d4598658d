"""Memory, and how time follows rows, columns and executors. Each case gets a new process."""

import igspark
from benchmarks.harness import in_own_process, peaks, session, timed
from benchmarks.tables import path_of

CASES = [
    ("mixed", "local[2]"),
    ("40M rows", "local[2]"),
    ("1,000 columns", "local[2]"),
    ("wide doubles", "local[2]"),
    ("40M rows", "local-cluster[1,1,2048]"),
    ("40M rows", "local-cluster[2,1,2048]"),
]


def scaling() -> None:
    for name, master in CASES:
        in_own_process(_measure, name, path_of(name), master)


def _measure(name: str, path: str, master: str) -> None:
    df = session(master).read.parquet(path)
    seconds, _ = timed(lambda: igspark.score(df, "y"), at_least=3)
    print(
        "| {} on {} | {:.3g} s | task {} MB, driver {} MB |".format(name, master, seconds, *peaks())
    )
