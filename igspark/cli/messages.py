"""Everything but results goes to standard error, and an interruption gets one line there."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


@contextmanager
def interruptible() -> Iterator[None]:
    """In place of PySpark's handler, which calls the JVM in the middle of another call."""

    def interrupt(*_: Any) -> NoReturn:
        logging.disable()  # py4j would log the stack trace
        raise KeyboardInterrupt

    earlier = {own: signal.signal(own, interrupt) for own in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for own, handler in earlier.items():
            signal.signal(own, handler)


def tell(text: str) -> None:
    from igspark.jvm.gateway import is_submitted, write_to_standard_error

    if is_submitted():  # spark-submit copies both of Python's streams to its standard output
        write_to_standard_error(f"{text}\n")
    else:
        print(text, file=sys.stderr)
