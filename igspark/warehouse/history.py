"""Each day's counts, stored once. A small pointer file says which stored counts are current."""

import hashlib
import json
import time
from datetime import date
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from igspark.errors import IgsparkError
from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.versions import spark_schema
from igspark.scoring.counts import Counts
from igspark.scoring.header import HEADER_KEY, Header
from igspark.scoring.stored import ROW
from igspark.storage import Location
from igspark.warehouse.config import Job
from igspark.warehouse.results import parquet_bytes

VERSION = 1
MARKER, POINTER = "_igspark_history", "_current"
SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
COUNTED_WITH = (  # the options that change what is counted
    *("label", "features", "exclude", "categorical", "weight_col", "count_col", "segment_by"),
    *("label_bins", "label_case", "entity_col"),
)
SMALL_ROWS = 50_000  # a day this small is one file, which the driver reads at once
GRACE_SECONDS = 86_400  # other counts may still be in use by a run that began before this one


class History:
    def __init__(self, spark: SparkSession, root: Location, job: Job) -> None:
        self.spark, self.root, self.folder = spark, root, root / job.name
        names = [entry.name for entry in root.entries() if not entry.name.startswith(".")]
        if (names and not (root / MARKER).exists()) or (root.exists() and not root.is_folder()):
            raise IgsparkError(
                f"The history {root} holds data that igspark did not write. "
                "Give a new or empty folder."
            )
        source = job.input.model_dump(
            exclude={
                "lag_days": True,
                "jdbc": {"password_env", "jar", "partitions", "partition_column"},
            },
            exclude_defaults=True,
        )
        options = {name: own for name in COUNTED_WITH if (own := getattr(job.options, name))}
        self._made_with = hashlib.sha256(
            json.dumps([source, options], sort_keys=True, default=str).encode()
        ).hexdigest()

    def read(self, day: date) -> Counts | None:
        """None unless the day was counted from the same input, under the same options."""
        pointer = self._pointer(day)
        if pointer.get("made_with") != self._made_with:
            return None
        counts = self.folder / day.isoformat() / pointer["counts"]
        if not pointer["is_one_file"]:
            return Counts.read(self.spark, counts.spark_path) if counts.exists() else None
        try:
            file = pq.ParquetFile(pa.BufferReader(counts.read()))
        except (OSError, *SPARK_ERRORS):
            return None  # just replaced by another run, or lost: either way, count the day again
        fields = json.loads(file.metadata.metadata[SPARK_SCHEMA_KEY])["fields"]
        header = fields[ROW.names.index("feature")]["metadata"][HEADER_KEY]
        rows = file.read(use_threads=False).replace_schema_metadata()
        rows = pa.concat_tables([ROW.empty_table(), rows], promote_options="default")
        return Counts(self.spark, Header.from_json(header, str(counts)), rows)

    def write(self, day: date, counts: Counts) -> None:
        if not (self.root / MARKER).exists():
            (self.root / MARKER).write(json.dumps({"version": VERSION}).encode())
        folder, name = self.folder / day.isoformat(), f"{int(time.time())}-{uuid4().hex}.parquet"
        counts = counts.storable()
        rows = counts.rows
        is_one_file = not counts.frames and len(rows) <= SMALL_ROWS
        if is_one_file:
            schema = spark_schema(ROW)
            schema["feature"].metadata = {HEADER_KEY: counts.header.to_json()}
            (folder / name).write(
                parquet_bytes(rows.replace_schema_metadata({SPARK_SCHEMA_KEY: schema.json()}))
            )
        else:
            counts.write(str(folder / name))

        replaced = self._pointer(day)
        pointer = {
            "version": VERSION,
            "made_with": self._made_with,
            "counts": name,
            "is_one_file": is_one_file,
        }
        (folder / POINTER).write(json.dumps(pointer).encode())
        for entry in folder.entries():
            written = entry.name.partition("-")[0]
            is_old = written.isdigit() and int(written) < time.time() - GRACE_SECONDS
            if entry.name != name and (
                is_old or (entry.name == replaced.get("counts") and not entry.is_folder)
            ):
                (folder / entry.name).delete()

    def _pointer(self, day: date) -> dict[str, Any]:
        file = self.folder / day.isoformat() / POINTER
        pointer: dict[str, Any] = json.loads(file.read()) if file.exists() else {}
        if pointer.get("version", VERSION) > VERSION:
            raise IgsparkError(f"{file} was written by a newer igspark. Upgrade igspark.")
        return pointer
