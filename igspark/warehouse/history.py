"""Each day's counts and scores, stored once. A small pointer file says which are current."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from igspark.errors import IgsparkError
from igspark.jvm.failures import SPARK_ERRORS, gist
from igspark.jvm.versions import spark_schema
from igspark.scoring.counts import Counts
from igspark.scoring.header import HEADER_KEY, Header
from igspark.scoring.stored import ROW
from igspark.storage import DRAFT, Location
from igspark.warehouse.config import Job
from igspark.warehouse.day_scores import DayScores
from igspark.warehouse.results import parquet_bytes

VERSION = 2
MARKER, POINTER = "_igspark_history", "_current"
SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
COUNTED_WITH = (  # the options that change what is counted
    *("label", "features", "exclude", "categorical", "weight_col", "count_col", "segment_by"),
    *("label_bins", "label_case", "entity_col"),
)
SCORED_WITH = ("numeric", "binning", "bins", "min_bin_share", "missing", "special_values", "cuts")
SMALL_BYTES = 1 << 19  # the driver reads a file this small at once; a larger one is left to Spark
GRACE_SECONDS = 86_400  # large counts may still be in use by a run that began before this one


class Damaged(IgsparkError):
    pass


class StoredDay(NamedTuple):
    counts: Counts | None  # None if the day had no row with a label
    scores: DayScores | None  # None if they were made under other options, or by version 1


class History:
    def __init__(self, spark: SparkSession, root: Location, job: Job) -> None:
        self.spark, self.root, self.folder, self._began = spark, root, root / job.name, time.time()
        names = [name for name in root.names() if not name.startswith(".")]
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
        self._made_with = _digest([source, options])
        # Other columns are no reason to lose a day whose rows have expired.
        rest = {name: own for name, own in options.items() if name not in ("features", "exclude")}
        self._rows_with = _digest([source, rest])
        self._database = _digest(job.input.jdbc and job.input.jdbc.place)
        self._scored_with = _digest([getattr(job.options, name) for name in SCORED_WITH])

    def has(self, day: date) -> bool:
        return (self.folder / day.isoformat() / POINTER).exists()

    def pointer(self, day: date) -> dict[str, Any]:
        """Empty unless the day's rows were counted from the same input, in the same way."""
        file = self.folder / day.isoformat() / POINTER
        if not file.exists():
            return {}
        with _blamed_on(file):
            pointer: dict[str, Any] = json.loads(file.read())
            version, made_with = pointer["version"], pointer["made_with"]
        if version > VERSION:
            raise IgsparkError(f"{file} was written by a newer igspark. Upgrade igspark.")
        is_ours = pointer.get("database", self._database) == self._database
        is_alike = made_with == self._made_with or pointer.get("rows_with") == self._rows_with
        return pointer if is_ours and is_alike else {}

    def is_current(self, pointer: dict[str, Any], state: str) -> bool:
        found = [pointer.get(key) for key in ("input", "made_with", "scored_with")]
        return found == [state, self._made_with, self._scored_with]

    def read(self, day: date, pointer: dict[str, Any]) -> StoredDay:
        folder, scores = self.folder / day.isoformat(), None
        if not pointer.get("counts"):
            return StoredDay(None, None)
        if pointer.get("scored_with") == self._scored_with:
            with _blamed_on(file := folder / pointer["scores"]):
                scores = DayScores.from_bytes(day, file.read())
        with _blamed_on(file := folder / pointer["counts"]):
            if pointer["is_one_file"]:
                return StoredDay(self._read_file(file), scores)
            return StoredDay(Counts.read(self.spark, file.spark_path), scores)

    def write(self, day: date, state: str, stored: StoredDay) -> None:
        if not (self.root / MARKER).exists():
            (self.root / MARKER).write(json.dumps({"version": VERSION}).encode())
        folder, stem = self.folder / day.isoformat(), f"{int(time.time())}-{uuid4().hex}"
        pointer: dict[str, Any] = {
            "version": VERSION,
            "made_with": self._made_with,
            "rows_with": self._rows_with,
            "database": self._database,
            "scored_with": self._scored_with,
            "input": state,
        }
        if (counts := stored.counts) and stored.scores:
            pointer |= {"counts": f"{stem}.parquet", "is_one_file": not counts.frames}
            pointer["scores"] = f"{stem}.arrow"
            (folder / pointer["scores"]).write(stored.scores.to_bytes())
            if counts.frames:
                counts.write(str(folder / pointer["counts"]))
            else:
                schema = spark_schema(ROW)
                schema["feature"].metadata = {HEADER_KEY: counts.header.to_json()}
                rows = counts.rows.replace_schema_metadata({SPARK_SCHEMA_KEY: schema.json()})
                (folder / pointer["counts"]).write(parquet_bytes(rows))
        (folder / POINTER).write(json.dumps(pointer).encode())

        # What is newer than this run may be another's, which is about to point at it.
        for name, size, is_folder, modified in folder.entries():
            is_ours = name.endswith(DRAFT) or name.partition("-")[0].isdigit()
            may_be_in_use = is_folder or (size > SMALL_BYTES and name.endswith(".parquet"))
            is_old = modified < self._began - GRACE_SECONDS * may_be_in_use
            if is_ours and is_old and not name.startswith(stem):
                (folder / name).delete()
        self.root.sweep(self._began)

    def _read_file(self, place: Location) -> Counts:
        file = pq.ParquetFile(pa.BufferReader(content := place.read()))
        fields = json.loads(file.metadata.metadata[SPARK_SCHEMA_KEY])["fields"]
        header = Header.from_json(fields[ROW.names.index("feature")]["metadata"][HEADER_KEY], "")
        rows = file.read(use_threads=False).replace_schema_metadata()
        rows = pa.concat_tables([ROW.empty_table(), rows], promote_options="default")
        if len(content) <= SMALL_BYTES:
            return Counts(self.spark, header, rows)
        frame = self.spark.read.schema(spark_schema(ROW)).parquet(place.spark_path)
        totals = rows.filter(rows["feature"].is_null())
        return Counts(self.spark, header, totals, [frame.where("feature IS NOT NULL")])


@contextmanager
def _blamed_on(file: Location) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException, *SPARK_ERRORS) as error:
        raise Damaged(
            f"{file} is damaged or missing ({gist(error)}), and the input no longer has that day's "
            f"rows. Restore it, or delete {file.parent} to go on without that day."
        ) from None


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
