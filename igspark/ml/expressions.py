"""Fitted values as Spark expressions, for stages whose `transform` must not run Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame

from igspark.counting.columns import SourceColumn, columns_of
from igspark.counting.schema import Attribute
from igspark.counting.values import ValueType, float_keys_reversed
from igspark.errors import IgsparkError

SQL_TYPES = {"integer": "BIGINT", "float": "DOUBLE", "timestamp": "TIMESTAMP_LTZ"}


def fitted_columns(df: DataFrame, fields: Sequence[Attribute]) -> list[SourceColumn]:
    """The columns that a model was fitted on, which must have kept their types but for width."""
    columns, names = columns_of(df)
    found = [columns[names.find(field.name, "The model's column")] for field in fields]
    for column, (name, kind) in zip(found, fields, strict=True):
        now = column.value_type
        if column.data_type.typeName() != "void" and (now is None or now.family != kind.family):
            raise IgsparkError(
                f"{name!r} was {kind.family} when the model was fitted, and is "
                f"{column.data_type.simpleString()} now. Cast it back, or fit again."
            )
    return found


def sql_type(kind: ValueType) -> str:
    if kind.family == "decimal":
        return f"DECIMAL({kind.precision}, {kind.scale})"
    return SQL_TYPES.get(kind.family, kind.family.upper())


def literals(kind: ValueType, texts: Sequence[str | None]) -> list[str]:
    """SQL for values given as `ValueType.to_text` writes them. In hex, no text can act as SQL."""
    zone = "Z" * (kind.family == "timestamp")
    strings = [f"CAST(X'{(str(text) + zone).encode().hex()}' AS STRING)" for text in texts]
    return (
        strings
        if kind.family == "string"
        else [f"CAST({own} AS {sql_type(kind)})" for own in strings]
    )


def at_most(kind: ValueType, cut: Any) -> str:
    """SQL for the greatest value of the type that is at most `cut`."""
    key = np.array([kind.key_at_most(cut)])
    if kind.has_float_keys:
        return literals(ValueType("float"), [repr(float(float_keys_reversed(key)[0]))])[0]
    return literals(kind, kind.to_text(kind.decode(key)).to_pylist())[0]


def with_temporary(df: DataFrame, columns: Sequence[Column]) -> tuple[DataFrame, list[str]]:
    """The DataFrame with these columns added under names that are safe in SQL."""
    names = [f"__igspark_{place}" for place in range(len(columns))]
    return df.select(
        "*", *(column.alias(name) for column, name in zip(columns, names, strict=True))
    ), names


def refuse_taken(df: DataFrame, names: Sequence[str]) -> None:
    for name in names:
        if name.lower() in (column.lower() for column in df.columns):
            raise IgsparkError(
                f"The output column {name!r} already exists. Drop it, or name another."
            )
