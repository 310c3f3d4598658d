"""The Spark session of a command: spark-submit's if there is one, else a quiet local one."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from igspark.errors import IgsparkError
from igspark.jvm.gateway import is_submitted, submitted_settings

CATALOG = "spark.sql.catalogImplementation"


def has_metastore() -> bool:
    """Whether a query might name tables. Starting Hive for one that can't would take seconds."""
    folders = filter(
        None, map(os.environ.get, ("SPARK_CONF_DIR", "HADOOP_CONF_DIR", "HIVE_CONF_DIR"))
    )
    sites = [
        Path(folder, "hive-site.xml")
        for folder in (*folders, os.environ.get("SPARK_HOME", ".") + "/conf")
    ]
    return is_submitted() or any(path.exists() for path in (Path("metastore_db"), *sites))


@contextmanager
def session(verbose: bool, needs_catalog: bool, jars: Sequence[str] = ()) -> Iterator[SparkSession]:
    if active := SparkSession.getActiveSession():
        yield active
    elif "SPARK_REMOTE" in os.environ:
        yield SparkSession.builder.getOrCreate()
    elif is_submitted():
        with _submitted(verbose, needs_catalog) as spark:
            yield spark
    else:
        # Not stopped: the JVM ends with this process, and stopping would only add a second.
        yield _local(verbose, needs_catalog, jars)


def _submitted(verbose: bool, needs_catalog: bool) -> SparkSession:
    settings = submitted_settings()
    if not verbose:
        settings.setIfMissing("spark.log.level", "ERROR")
    if needs_catalog:
        settings.setIfMissing(CATALOG, "hive")
    return SparkSession.builder.config(conf=settings).getOrCreate()


def _local(verbose: bool, needs_catalog: bool, jars: Sequence[str]) -> SparkSession:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=str(Path(home, "bin")) if home else None):
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise IgsparkError(
            f"Spark needs Java 17 or newer, and there is no java {where}. "
            "Install it, or set JAVA_HOME."
        )
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    megabytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 20
    settings = {
        "spark.master": "local[*]",
        "spark.app.name": "igspark",
        "spark.driver.memory": f"{max(1024, megabytes // 3)}m",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.codegen.maxFields": "300",  # past this many columns, Spark reads row by row
        CATALOG: "hive" if needs_catalog else "in-memory",
    }
    if jars:
        settings["spark.driver.extraClassPath"] = os.pathsep.join(jars)
    builder = SparkSession.builder.config(map=dict(settings))
    if verbose:
        return builder.getOrCreate()

    # The JVM and its workers inherit standard error, and write to it before any logger is set up.
    with tempfile.TemporaryFile("w+") as log:
        standard_error = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            return builder.config("spark.log.level", "OFF").getOrCreate()
        except PySparkException:
            log.seek(0)
            said = " ".join(log.read().split())[-300:]
            raise IgsparkError(
                f"Spark did not start; it needs Java 17 or newer. It said: {said}"
            ) from None
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
