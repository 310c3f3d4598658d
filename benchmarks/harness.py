"""Timing, checking and printing."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

MARK = os.environ["IGSPARK_BENCHMARK"] = f"run-{os.getpid()}"  # its workers inherit this
PATIENCE = 3  # seconds of repeats for each contender, after which the best time stands
LONG = 15  # a peer that takes this many seconds warms up as it goes, and is not repeated


def session(master: str = "local[*]", settings: Mapping[str, str] | None = None) -> SparkSession:
    os.environ["SPARK_LOCAL_IP"], os.environ["PYSPARK_PYTHON"] = "127.0.0.1", sys.executable
    usual = {
        "spark.master": master,
        "spark.driver.memory": "10g",
        "spark.sql.shuffle.partitions": str(2 * os.cpu_count()),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    return SparkSession.builder.config(map={**usual, **(settings or {})}).getOrCreate()


def timed(action: Callable[[], Any], at_least: int = 1, at_most: int = 15) -> tuple[float, Any]:
    """The best time, and the answer."""
    times: list[float] = []
    while len(times) < at_least or (
        sum(times[1:]) < PATIENCE and times[0] < LONG and len(times) < at_most
    ):
        start = time.perf_counter()
        answer = action()
        times.append(time.perf_counter() - start)
    return min(times), answer


def compare(
    name: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    agree: Callable[[Any, Any], bool] | None = None,
) -> None:
    """Print one row. A peer that returns None has no answer to check."""
    seconds, expected = timed(ours, at_least=2)
    cells = []
    for peer, action in peers.items() if "--alone" not in sys.argv else ():
        theirs, answer = timed(action)
        if answer is not None and not (agree or same_gains)(expected, answer):
            raise AssertionError(f"{peer} and igspark disagree on {name}")
        cells.append(f"{peer} {theirs:.3g} s (**{theirs / seconds:.1f}×**)")
    print(f"| {name} | {seconds:.3g} s | {'; '.join(cells)} |", flush=True)


def same_gains(
    ours: Mapping[str, float], theirs: Mapping[str, float], within: float = 1e-9
) -> bool:
    return ours.keys() == theirs.keys() and all(abs(ours[n] - theirs[n]) <= within for n in ours)


def gains(scores: Any) -> dict[str, float]:
    rows = scores.to_pandas()
    return dict(zip(rows["feature"], rows["info_gain"], strict=True))


def in_own_process(function: Callable[..., None], *arguments: object) -> None:
    """Call a function with a new JVM and new workers, whose peaks are then its own."""
    call = f"from {function.__module__} import {function.__name__} as f; f(*{arguments!r})"
    subprocess.run([sys.executable, "-c", call], check=True, stderr=subprocess.DEVNULL)


def peaks() -> tuple[int, int]:
    """Peak megabytes of this process's largest Python worker, and of itself. It reads /proc."""

    def peak(process: Path) -> int:
        return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) >> 10

    workers = [0]
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_worker = b"pyspark.daemon" in (process / "cmdline").read_bytes()
            if is_worker and f"={MARK}".encode() in (process / "environ").read_bytes():
                workers.append(peak(process))
    return max(workers), peak(Path("/proc/self"))
