"""Notices and progress, on standard error."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pyspark
from pyspark.sql import SparkSession

from igspark.cli.messages import tell
from igspark.errors import log
from igspark.jvm.versions import has_jvm

QUIET_SECONDS = 1.0  # shorter work needs no progress bar


class _Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (notice := record.getMessage()) not in self.said:
            self.said.add(notice)
            tell(notice)


@contextmanager
def notices(verbose: bool) -> Iterator[None]:
    """Print each of igspark's notices once, and none of PySpark's logs of errors it also raises."""
    handler = _Notices()
    if pyspark.__version__ >= "4":
        from pyspark.logger import PySparkLogger

        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            PySparkLogger.getLogger(name).disabled = True
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


@contextmanager
def progress(spark: SparkSession) -> Iterator[None]:
    """In a terminal, show the running stage's tasks while work lasts."""
    done = threading.Event()

    def watch() -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        tracker = spark.sparkContext.statusTracker()
        with Progress(
            "{task.description}",
            BarColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
        ) as bar:
            task = bar.add_task("Working", total=None)
            while not done.wait(0.2):
                stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
                finished, tasks = (
                    sum(s.numCompletedTasks for s in stages),
                    sum(s.numTasks for s in stages),
                )
                bar.update(
                    task,
                    description=f"Counting, {finished} of {tasks} tasks done"
                    if tasks
                    else "Working",
                    completed=finished,
                    total=tasks or None,
                )

    watcher = threading.Timer(QUIET_SECONDS, watch)
    if sys.stderr.isatty() and has_jvm(spark):
        watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.cancel()
        if watcher.is_alive():
            watcher.join()
