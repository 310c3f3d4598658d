"""Memory, and how time follows rows, columns and executors. Each case gets a new process."""

import os
import subprocess
import sys
from pathlib import Path

import igspark
from benchmarks.harness import session, timed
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
        path_of(name)
        subprocess.run(
            [sys.executable, "-m", "benchmarks.scaling", name, master],
            check=True,
            stderr=subprocess.DEVNULL,
        )


def _peak_of_workers() -> int:
    """In megabytes, of this session's Python workers. It reads Linux's /proc."""
    peaks = [0]
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (
                b"pyspark.daemon" in (process / "cmdline").read_bytes()
                and f"IGSPARK_CASE={os.getpid()}".encode() in (process / "environ").read_bytes()
            ):
                peaks.append(int((process / "status").read_text().split("VmHWM:")[1].split()[0]))
        except OSError:
            continue
    return max(peaks) >> 10


def _measure(name: str, master: str) -> None:
    os.environ["IGSPARK_CASE"] = str(os.getpid())
    df = session(master).read.parquet(path_of(name))
    seconds, _ = timed(lambda: igspark.score(df, "y"), at_least=3)
    driver = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10
    print(
        f"| {name} on {master} | {seconds:.3g} s | peak Python memory: task {_peak_of_workers()} "
        f"MB, driver {driver} MB |"
    )


if __name__ == "__main__":
    _measure(*sys.argv[1:])
