"""Whether an expression is just a stored column, or a vector assembled from some."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from igspark.jvm.catalyst import ATTRIBUTE, Plan, attributes
from igspark.jvm.scala import kind_of, texts

ASSEMBLER = "org.apache.spark.ml.feature.VectorAssembler$$Lambda"
CAST = re.compile(r"cast\((.*) as (\w+(?:\(\d+,\d+\))?)\)", re.S)
AS_DOUBLE = {"byte", "short", "integer", "long", "float", "double", "boolean"}
SQL_NAMES = {
    "byte": "tinyint",
    "short": "smallint",
    "integer": "int",
    "long": "bigint",
    "udt": "vector",
}


class Origin(NamedTuple):
    """A column that comes unchanged from the files at one of its rows' addresses."""

    address: int
    names: Mapping[int, str]  # in each relation, by number. A union has several


class Assembled(NamedTuple):
    """A vector that `VectorAssembler` made of stored columns."""

    slots: list[tuple[Origin, str]]  # with the name of each one's type
    keeps_missing: bool  # if not, Spark fails on a null or NaN


class StoredColumns:
    """Those of one node. It goes by expressions' text, which takes few calls to the JVM."""

    def __init__(self, node: Plan, origins: Mapping[str, Origin | Assembled]) -> None:
        self._node, self._origins, self._columns = node, origins, dict[str, Any]()

    def unchanged(self, expression: str) -> Origin | Assembled | None:
        origin, kind, cast = self._parsed(expression)
        return origin if cast in (None, SQL_NAMES.get(kind, kind)) else None

    def assembled(self, udf: Any) -> Assembled | None:
        slots = []
        for origin, kind, cast in map(self._parsed, texts(udf.children().head().valExprs())):
            if not (
                isinstance(origin, Origin) and kind in AS_DOUBLE and (cast or kind) == "double"
            ):
                return None
            slots.append((origin, kind))
        # The one flag that its closure holds is whether handleInvalid is "keep".
        fields = udf.function().getClass().getDeclaredFields()
        flags = [own for own in fields if own.getType().getName() == "boolean"]
        if len(flags) != 1 or len({origin.address for origin, _ in slots}) != 1:
            return None
        flags[0].setAccessible(True)
        return Assembled(slots, flags[0].getBoolean(udf.function()))

    def _parsed(self, expression: str) -> tuple[Origin | Assembled | None, str, str | None]:
        """The column's origin and type, and the type that it is cast to."""
        inner, cast = (
            found.groups() if (found := CAST.fullmatch(expression)) else (expression, None)
        )
        if not (found := ATTRIBUTE.fullmatch(inner)) or found[2] not in self._origins:
            return None, "", None
        if not self._columns:
            fields = json.loads(self._node.schema().json())["fields"]
            self._columns = {n: f for (_, n), f in zip(attributes(self._node), fields, strict=True)}
        column = self._columns.get(found[2], {})
        if column.get("name", "").lower() != found[1].lower():  # as for "NOT x#1"
            return None, "", None
        kind = column["type"]
        return self._origins[found[2]], kind if isinstance(kind, str) else kind["type"], cast


def is_assembler(udf: Any) -> bool:
    return kind_of(udf) == "ScalaUDF" and udf.function().getClass().getName().startswith(ASSEMBLER)
