"""Users' column names, resolved once. Past this module, columns go by number."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import translate
from typing import Any, NamedTuple

from pyspark import sql
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from igspark.counting.values import ValueType
from igspark.errors import IgsparkError, suggestion

FAMILIES = {
    **dict.fromkeys(("string", "char", "varchar", "void"), "string"),
    **dict.fromkeys(("byte", "short", "integer", "long"), "integer"),
    **dict.fromkeys(("float", "double"), "float"),
    **{name: name for name in ("boolean", "date", "timestamp", "timestamp_ntz")},
}


class SourceColumn(NamedTuple):
    """A column of the user's DataFrame, or a field of a struct there."""

    name: str
    position: int
    path: tuple[str, ...]  # of struct fields, below the column at `position`
    data_type: T.DataType
    metadata: dict[str, Any]

    @property
    def value_type(self) -> ValueType | None:
        """None for a type that can't be scored."""
        if isinstance(self.data_type, T.DecimalType):
            return ValueType("decimal", self.data_type.precision, self.data_type.scale)
        family = FAMILIES.get(self.data_type.typeName())
        return ValueType(family) if family else None

    @property
    def is_vector(self) -> bool:
        return self.data_type.simpleString() == "vector"

    @property
    def collation(self) -> str:
        """Empty where equal strings have equal bytes."""
        collation: str = getattr(self.data_type, "collation", "UTF8_BINARY")
        return "" if collation == "UTF8_BINARY" else collation

    @property
    def needs_shuffle(self) -> bool:
        """Whether only Spark's grouping can tell which of its strings are equal."""
        return self.collation not in ("", "UTF8_LCASE")

    @property
    def is_plain(self) -> bool:
        """Whether the kernel can count the column's values just as they are stored."""
        known = self.value_type is not None or self.is_vector
        return known and not self.path and not self.collation and self.data_type != T.NullType()

    def within(self, top: Column) -> Column:
        for name in self.path:
            top = top.getField(name)
        return top

    def reference(self) -> Column:
        """The column in a DataFrame that still has its own names."""
        top = self.name.removesuffix("".join(f".{part}" for part in self.path))
        return self.within(F.col(quoted(top)))


class Names:
    """Finds names as Spark would, with or without regard to case."""

    def __init__(self, names: Sequence[str], case_sensitive: bool = False) -> None:
        self.names, self._case_sensitive = names, case_sensitive
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            self._places.setdefault(self._fold(name), []).append(place)

    def find(self, name: str, role: str) -> int:
        places = self.exact(name)
        if not places:
            raise IgsparkError(
                f"{role} {name!r} not found among {len(self.names):,} columns. "
                + suggestion(name, self.names)
            )
        if len(places) > 1:
            raise IgsparkError(f"{role} {name!r} names {len(places)} columns. Rename all but one.")
        return places[0]

    def match(self, patterns: Iterable[str], role: str, required: bool = True) -> dict[int, bool]:
        """The places that names, structs or glob patterns cover, and whether each was named."""
        found: dict[int, bool] = {}
        for pattern in patterns:
            if self.exact(pattern):
                found |= dict.fromkeys(self.exact(pattern), True)
                continue
            folded = self._fold(pattern)
            fits = re.compile(f"{translate(folded)}|{re.escape(folded)}\\.").match
            places = [p for name, places in self._places.items() if fits(name) for p in places]
            if required and not places:
                self.find(pattern, role)
            found |= {place: found.get(place, False) for place in sorted(places)}
        return found

    def exact(self, name: str) -> list[int]:
        places = self._places.get(self._fold(name), [])
        return [place for place in places if self.names[place] == name] or places

    def _fold(self, name: str) -> str:
        return name if self._case_sensitive else name.lower()


def quoted(name: str) -> str:
    """A name as Spark's column functions take it literally."""
    return "`" + name.replace("`", "``") + "`"


def columns_of(df: DataFrame) -> tuple[list[SourceColumn], Names]:
    """The columns, with each struct replaced by its fields, and a way to find them."""

    def leaves(
        field: T.StructField, position: int, names: tuple[str, ...]
    ) -> Iterator[SourceColumn]:
        if isinstance(field.dataType, T.StructType):
            for inner in field.dataType:
                yield from leaves(inner, position, (*names, inner.name))
        else:
            yield SourceColumn(".".join(names), position, names[1:], field.dataType, field.metadata)

    columns = [c for place, f in enumerate(df.schema) for c in leaves(f, place, (f.name,))]
    return columns, Names([column.name for column in columns], is_case_sensitive(df))


def is_case_sensitive(df: DataFrame) -> bool:
    return str(df.sparkSession.conf.get("spark.sql.caseSensitive")).lower() == "true"


def by_position(df: DataFrame) -> DataFrame:
    """The DataFrame with its columns named c0, c1, ..., whatever they were called."""
    return df.toDF(*(f"c{position}" for position in range(len(df.columns))))


def project(df: DataFrame, inputs: Mapping[int, SourceColumn]) -> tuple[DataFrame, dict[int, str]]:
    """A DataFrame that holds the inputs as the kernel takes them, and their safe names in it."""
    names, derived = {}, list[Column]()
    for number, column in inputs.items():
        if column.is_plain and not column.is_vector:
            names[number] = f"c{column.position}"
        else:
            names[number] = f"d{len(derived)}"
            derived.append(_countable(column).alias(names[number]))
    frame = by_position(df)
    return frame.select("*", *derived) if derived else frame, names


def _countable(column: SourceColumn) -> Column:
    values = column.within(F.col(f"c{column.position}"))
    if column.is_vector:
        return F.unwrap_udt(values)
    if column.collation == "UTF8_LCASE":
        return F.translate(F.lower(values), "ς", "σ").cast("binary")
    if column.needs_shuffle:  # one string stands for all that equal it
        return F.min(values.cast("binary")).over(sql.Window.partitionBy(values))
    if isinstance(column.data_type, T.ArrayType | T.MapType):
        return F.to_json(values)
    is_scalar = column.value_type is not None and column.data_type != T.NullType()
    return values if is_scalar else values.cast("string")
