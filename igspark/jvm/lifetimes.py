"""Temporary copies of users' data, which last only while a DataFrame can still read them."""

import gc
from contextlib import suppress
from threading import Lock
from typing import Any

from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.versions import has_jvm
from igspark.storage import Location

COPIES_BETWEEN_COLLECTIONS = 8
_watched: list[tuple[Any, Any, Location]] = []  # a JVM, a weak reference in it, and a copy
_lock, _made = Lock(), 0


def own_folder(spark: Any) -> str | None:
    """One that the JVM deletes when it ends, which it does however Python ends."""
    return str(spark.sparkContext._temp_dir) if has_jvm(spark) else None


def delete_after(df: Any, copy: Location) -> None:
    """Each read has a file format object of its own, which every DataFrame and RDD that is made
    from `df` holds on to. So that is what is watched."""
    if has_jvm(df.sparkSession):
        jvm, relation = df.sparkSession._jvm, df._jdf.queryExecution().analyzed().relation()
        with _lock:
            _watched.append((jvm, jvm.java.lang.ref.WeakReference(relation.fileFormat()), copy))


def delete_unused() -> None:
    global _made
    with _lock, suppress(*SPARK_ERRORS):
        _made += 1
        if _watched and _made % COPIES_BETWEEN_COLLECTIONS == 0:
            gc.collect()
            _watched[-1][0].System.gc()
            for own in [own for own in _watched if own[1].get() is None]:
                _watched.remove(own)
                own[2].delete()
