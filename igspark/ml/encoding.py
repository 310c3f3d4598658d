"""Chosen features as a vector: how each is encoded, and the attribute metadata that says so."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pyspark.ml.feature import VectorSlicer
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from igspark.counting.columns import SourceColumn, quoted
from igspark.counting.schema import Attribute
from igspark.counting.values import ValueType, float_keys_reversed
from igspark.errors import IgsparkError
from igspark.ml.expressions import fitted_columns, literals, with_temporary
from igspark.scoring.flags import identifiers
from igspark.scoring.tables import FeatureTables

AS_NUMBER = {
    "date": "unix_date({})",
    "timestamp": "unix_micros({}) / 1e6",
    "timestamp_ntz": "timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', {}) / 1e6",
}
CHECKED = "__igspark_vector"


def encoding_of(tables: FeatureTables, table: int) -> dict[str, Any]:
    """A numeric feature's median, or a categorical one's values, commonest first."""
    kind = tables.type_of(table)
    if not tables["numeric"][table]:
        is_identifier = tables["feature"][table] in identifiers(tables)
        values = [] if is_identifier else tables.contingency(table).values
        return {"type": list(kind), "values": kind.python_to_text(values)}
    middle = tables["middle"][table]
    per_unit = 10**6 if kind.family.startswith("timestamp") else 10**kind.scale
    numbers = float_keys_reversed(middle) if kind.has_float_keys else middle / per_unit
    return {"type": list(kind), "median": float(np.nan_to_num(numbers).mean())}


def with_encoded(
    df: DataFrame, names: Sequence[str], encodings: Sequence[Mapping[str, Any]], output: str
) -> DataFrame:
    fields = [
        Attribute(name, ValueType(*own["type"])) for name, own in zip(names, encodings, strict=True)
    ]
    df, columns = with_temporary(df, [column.reference() for column in fitted_columns(df, fields)])
    slots: list[str] = []
    attributes: dict[str, list[Any]] = {"numeric": [], "nominal": []}
    for (name, kind), encoding, column in zip(fields, encodings, columns, strict=True):
        attribute = {"idx": len(slots), "name": name}
        if "median" in encoding:
            number = f"CAST({AS_NUMBER.get(kind.family, '{}').format(column)} AS DOUBLE)"
            slots.append(f"coalesce(nanvl({number}, NULL), {encoding['median']!r}D)")
            attributes["numeric"].append(attribute)
            continue
        values = encoding["values"]
        is_missing = f"{column} IS NULL" + f" OR isnan({column})" * (kind.family == "float")
        place = (
            f"array_position(array({', '.join(literals(kind, values))}), {column})"
            if values
            else "0"
        )
        slots.append(
            f"CAST(IF({is_missing}, {len(values)}, coalesce(nullif({place}, 0) - 1, "
            f"{len(values) + 1})) AS DOUBLE)"
        )
        attributes["nominal"].append(attribute | {"vals": [*values, "__missing", "__unseen"]})
    metadata = {
        "ml_attr": {
            "attrs": {k: own for k, own in attributes.items() if own},
            "num_attrs": len(slots),
        }
    }
    vector = array_to_vector(F.expr(f"CAST(array({', '.join(slots)}) AS ARRAY<DOUBLE>)"))
    return df.select("*", vector.alias(output, metadata=metadata)).drop(*columns)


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
