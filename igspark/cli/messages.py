"""Everything but results goes to standard error."""

import os
import sys
from typing import Any


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def tell(text: str) -> None:
    if not is_submitted():
        print(text, file=sys.stderr)
        return
    # spark-submit copies both of Python's streams to its standard output, so use the JVM's own.
    from pyspark import SparkContext

    SparkContext._ensure_initialized()
    jvm: Any = SparkContext._jvm
    line = bytearray(f"{text}\n".encode(errors="backslashreplace"))
    jvm.System.err.write(line, 0, len(line))
