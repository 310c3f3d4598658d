"""The `igspark` command, and the spark-submit jobs that wrap it."""

from igspark.cli.entry import main

__all__ = ["main"]
