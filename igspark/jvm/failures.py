"""Errors from Spark and Java, in one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from igspark.errors import IgsparkError

SPARK_ERRORS = (Py4JError, PySparkException)
UNREADABLE = (
    r"(?:error while reading file|Could not read footer for file:?) .*?(\w+:/[^\s;]+)"
    r"|(\w+:/\S+) is not a Parquet file"
)
STORAGE_FAULTS = {  # by what Hadoop says. A remedy may take up a part of that
    r'No FileSystem for scheme "(s3n?)"': "Spark can't reach {}:// here. Write the path as s3a://.",
    r"Class \S+S3AFileSystem not found": "Spark lacks the library for S3. Add hadoop-aws, as "
    "docs/deployment.md shows.",
    r"UnknownStoreException: `?(s3\w?://[^/:`\s]+)": "The bucket {} does not exist. Check its "
    "name, and fs.s3a.endpoint.",
    r"AccessDeniedException: (.+?): .*S3Exception": "S3 refused access to {}. Check the "
    "credentials in Hadoop's fs.s3a settings, and their rights to the bucket.",
    r'AccessControlException\)?: Permission denied: user=(\S+), access=\w+, inode="(.*?)"': "HDFS "
    "refused {} access to {}. Ask for that, or give another path.",
}
WRAPPERS = ("Exception thrown in awaitResult", "Job aborted", "An exception was thrown from")


def java_causes(error: BaseException) -> Iterator[Any]:
    cause: Any = getattr(error, "java_exception", None) or getattr(error, "_origin", None)
    while cause is not None:
        yield cause
        cause = cause.getCause()


def gist(error: BaseException) -> str:
    """What went wrong, without stack traces, query plans or the errors that only wrap it."""
    texts = [*(cause.getMessage() or "" for cause in java_causes(error)), str(error)]
    lines = [text.strip().partition("\n")[0] for text in texts]
    if "Traceback (most recent call last)" in str(error):  # of a Python worker
        lines.insert(0, [own for own in str(error).splitlines() if own[:1].isalpha()][-1])
    telling = (line for line in lines if line and not line.startswith(WRAPPERS))
    return next(telling, lines[0] or type(error).__name__)


@contextmanager
def blaming_files() -> Iterator[None]:
    """A refusal of a file or its storage becomes an error that names it, and says what to do."""
    try:
        yield
    except SPARK_ERRORS as error:
        if found := re.search(UNREADABLE, str(error)):
            *_, cause = [error, *(own.getMessage() or "" for own in java_causes(error))]
            why = str(cause).strip().partition("\n")[0][:200].rstrip(".")
            file = (found[1] or found[2]).rstrip(".")
            raise IgsparkError(
                f"Spark can't read {file} ({why}). Mend or remove that file."
            ) from error
        for said, remedy in STORAGE_FAULTS.items():
            if found := re.search(said, str(error)):
                raise IgsparkError(remedy.format(*found.groups())) from error
        raise
