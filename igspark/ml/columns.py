"""What a selector does to the columns that it was given: slicing a vector, and dropping some."""

from collections.abc import Sequence
from typing import Any

from pyspark.ml.feature import VectorSlicer
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from igspark.counting.columns import SourceColumn, quoted
from igspark.errors import IgsparkError

CHECKED = "__igspark_vector"


def with_sliced(
    df: DataFrame, column: SourceColumn, size: int, slots: list[int], output: str
) -> DataFrame:
    declared = column.metadata.get("ml_attr", {}).get("num_attrs")
    message = f"{column.name!r} must hold vectors of size {size}, as when the model was fitted."
    if declared not in (None, size):
        raise IgsparkError(f"{message} Its size is {declared}.")
    parts = F.unwrap_udt(column.reference())
    fits = F.coalesce(parts["size"], F.size(parts["values"])) == size
    checked = F.when(fits, column.reference()).otherwise(F.raise_error(message))
    df = df.select("*", checked.alias(CHECKED, metadata=column.metadata))
    if slots:
        return (
            VectorSlicer(inputCol=CHECKED, outputCol=output, indices=slots)
            .transform(df)
            .drop(CHECKED)
        )
    nothing = array_to_vector(F.expr("CAST(array() AS ARRAY<DOUBLE>)"))
    return df.select("*", nothing.alias(output, metadata={"ml_attr": {"num_attrs": 0}})).drop(
        CHECKED
    )


def without(df: DataFrame, dropped: Sequence[SourceColumn]) -> DataFrame:
    """The DataFrame less these columns and struct fields. A struct left with no field goes too."""
    gone = {(column.position, *column.path) for column in dropped}

    def kept(value: Any, kind: Any, path: tuple[Any, ...]) -> Any:
        if path in gone:
            return None
        if not any(own[: len(path)] == path for own in gone):
            return value
        inner = {f.name: kept(value.getField(f.name), f.dataType, (*path, f.name)) for f in kind}
        left = [own.alias(name) for name, own in inner.items() if own is not None]
        return F.when(value.isNotNull(), F.struct(*left)) if left else None

    names = []
    for position in sorted({column.position for column in dropped if column.path}):
        field = df.schema[position]
        rest = kept(F.col(quoted(field.name)), field.dataType, (position,))
        if rest is None:
            names.append(field.name)
        else:
            df = df.withColumn(field.name, rest)
    return df.drop(*names, *(column.name for column in dropped if not column.path))
