"""Iceberg, Delta, S3 and HDFS. They run on the newest Spark that those libraries are built for."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from pyspark.sql import DataFrame

from benchmarks import peers
from benchmarks.harness import compare, session
from benchmarks.scoring import score
from benchmarks.tables import path_of

PYTHON = Path(__file__).parent.parent / ".venv-spark4.1/bin/python"
DELAY = 0.02  # seconds, on each request to S3
DELETES = {
    "Iceberg": ("lake.db.mixed", "'write.delete.mode' = 'merge-on-read'"),
    "Delta": ("mixed", "'delta.enableDeletionVectors' = 'true'"),
}


def deployed() -> None:
    subprocess.run([PYTHON, "-m", __name__], check=True, stderr=subprocess.DEVNULL)


def _compare(name: str, df: DataFrame) -> None:
    compare(name, partial(score, df), {"Spark": partial(peers.spark_groups, df)})


def _run(home: Path) -> None:
    from tests.deployed.libraries import lake_settings
    from tests.deployed.servers import hadoop_cluster, s3_server, upload

    for name in ("s3", "hadoop"):
        (home / name).mkdir()
    with s3_server(home / "s3") as s3, hadoop_cluster(home / "hadoop") as hadoop:
        settings = lake_settings(home) | s3.settings | hadoop.settings
        spark = session(settings=settings | {"spark.sql.warehouse.dir": str(home)})
        source = f"SELECT * FROM parquet.`{path_of('mixed')}`"
        for kind, (table, properties) in DELETES.items():
            spark.sql(f"CREATE TABLE {table} USING {kind.lower()} AS {source}")
            _compare(kind, spark.table(table))
            spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ({properties})")
            spark.sql(f"DELETE FROM {table} WHERE x7 = 3")
            _compare(f"{kind}, 3% deleted", spark.table(table))
        for name, root in {"S3, 20 ms a request": "s3a://lake", "HDFS": hadoop.url}.items():
            upload(spark, path_of("mixed"), f"{root}/mixed")
            s3.relay.delay = DELAY
            _compare(name, spark.read.parquet(f"{root}/mixed"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        _run(Path(folder))
