"""The JVM that spark-submit started, before and beside any session."""

import os
from typing import Any

from pyspark import SparkConf, SparkContext


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def submitted_settings() -> SparkConf:
    SparkContext._ensure_initialized()
    return SparkConf()


def write_to_standard_error(text: str) -> None:
    SparkContext._ensure_initialized()
    jvm: Any = SparkContext._jvm
    encoded = bytearray(text.encode(errors="backslashreplace"))
    jvm.System.err.write(encoded, 0, len(encoded))
