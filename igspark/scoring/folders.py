"""Reading stored counts, and checking that each folder of them is whole."""

from collections.abc import Iterator
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from igspark.errors import IgsparkError
from igspark.jvm.failures import blaming_files, gist
from igspark.jvm.plans import estimated_bytes
from igspark.jvm.storage import locate
from igspark.jvm.versions import collect_batches, has_jvm, spark_schema
from igspark.scoring.header import HEADER_KEY, Header
from igspark.scoring.stored import ROW
from igspark.storage import literal_path

COLLECTED_BYTES = 1 << 22  # of Parquet


def read_folders(
    spark: SparkSession, path: str
) -> Iterator[tuple[Header, pa.Table, list[DataFrame]]]:
    """For each folder: its header, its rows that are now on the driver, and its other rows."""
    with blaming_files():
        try:
            is_literal = has_jvm(spark) and locate(spark, path).exists()
            whole = spark.read.parquet(literal_path(path) if is_literal else path)
            files = [unquote(uri) for uri in whole.inputFiles()]
        except AnalysisException as error:
            raise IgsparkError(f"No counts could be read from {path}: {gist(error)}") from None
        folders: dict[str, list[str]] = {}
        for file in sorted(files):
            folders.setdefault(file.rpartition("/")[0], []).append(literal_path(file))
        if len(folders) <= 1:
            yield _read(whole, path, COLLECTED_BYTES)
        for folder, own in folders.items() if len(folders) > 1 else ():  # each has its own header
            yield _read(spark.read.parquet(*own), folder, COLLECTED_BYTES // len(folders))


def _read(df: DataFrame, path: str, budget: int) -> tuple[Header, pa.Table, list[DataFrame]]:
    metadata = df.schema["feature"].metadata if "feature" in df.columns else {}
    header = Header.from_json(metadata.get(HEADER_KEY), path)
    lacking = (own for own in spark_schema(ROW) if own.name not in df.columns)  # in version 1
    df = df.select("*", *(F.lit(None).cast(own.dataType).alias(own.name) for own in lacking))
    df = df.select(*ROW.names)
    if (estimated_bytes(df) or budget) < budget:
        rows = sums = _collected(df).cast(ROW)
        frames = []
    else:
        rows = _collected(df.where("feature IS NULL")).cast(ROW)
        sums = _collected(df.groupBy("feature").agg(F.sum("rows").alias("rows")))
        frames = [df.where("feature IS NOT NULL")]
    if not _is_whole(header, rows, sums):
        raise IgsparkError(
            f"The counts in {path} don't add up, so a file of them is missing or was added. "
            "Restore the folder, or count again."
        )
    return header, rows, frames


def _is_whole(header: Header, rows: pa.Table, sums: pa.Table) -> bool:
    summed = sums.group_by("feature").aggregate([("rows", "sum")]).to_pydict()
    by_feature = dict(zip(summed["feature"], summed["rows_sum"], strict=True))
    if header.rows is not None:
        return bool(sum(by_feature.values()) == header.rows)
    # Without that figure: no feature has more rows than have a label, and some feature has all.
    totals = rows.filter(rows["feature"].is_null()).select(["class", "rows"]).drop_null()
    by_feature.pop(None, None)
    labelled, features = sum(totals["rows"].to_pylist()), len(header.schema.features)
    is_complete = len(by_feature) >= features - len(header.empty)
    return is_complete and max(by_feature.values(), default=labelled) == labelled


def _collected(df: DataFrame) -> pa.Table:
    batches = collect_batches(df)
    return pa.Table.from_batches(batches) if batches else ROW.empty_table()
