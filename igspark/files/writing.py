"""Writing a table so that it appears whole or not at all."""

from pathlib import PurePosixPath

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from igspark.jvm.storage import locate
from igspark.text import FORMULA_STARTS


def write_table(df: DataFrame, path: str) -> None:
    """One file for a name ending in .csv, .tsv, .json or .jsonl; else an ORC or Parquet folder."""
    target, suffix = locate(df.sparkSession, path), PurePosixPath(path).suffix.lower()
    with target.draft() as draft:
        if suffix in (".csv", ".tsv"):
            _as_text(df).repartition(1).write.csv(
                str(draft),
                sep="," if suffix == ".csv" else "\t",
                header=True,
                escape='"',
                ignoreLeadingWhiteSpace=False,
                ignoreTrailingWhiteSpace=False,
            )
        elif suffix in (".json", ".jsonl"):
            df.repartition(1).write.json(str(draft))
        else:
            df.write.save(str(draft), "orc" if suffix == ".orc" else "parquet")
            draft.rename(target)
            return
        (part,) = (entry.name for entry in draft.entries() if entry.name.startswith("part-"))
        (draft / part).rename(target)


def _as_text(df: DataFrame) -> DataFrame:
    """With an apostrophe before any name or text that a spreadsheet would run as a formula."""
    numbered, columns = df.toDF(*map(str, range(len(df.columns)))), []
    for place, field in enumerate(df.schema):
        values = F.col(str(place))
        if isinstance(field.dataType, StringType):
            values = F.when(
                values.substr(1, 1).isin(*FORMULA_STARTS), F.concat(F.lit("'"), values)
            ).otherwise(values)
        columns.append(values.alias("'" * field.name.startswith(FORMULA_STARTS) + field.name))
    return numbered.select(*columns)
