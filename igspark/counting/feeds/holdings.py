"""On the driver: which inputs the files hold, at which of a row's addresses, under which names."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from igspark.counting.columns import Names, SourceColumn, is_case_sensitive
from igspark.counting.feeds.addresses import Table
from igspark.counting.feeds.pieces import Source
from igspark.counting.feeds.reading import Stored
from igspark.counting.schema import VECTOR
from igspark.jvm.origins import Assembled, Origin
from igspark.jvm.plans import Lineage
from igspark.jvm.relations import Field, NotScannable
from igspark.jvm.versions import arrow_type
from igspark.measures.arrays import Array

SLOT_TYPES = {
    "byte": "int8",
    "short": "int16",
    "integer": "int32",
    "long": "int64",
    "boolean": "bool",
}


class Holdings:
    """The slots of an assembled vector are inputs of their own, in the vector's place."""

    def __init__(
        self, df: DataFrame, columns: Mapping[int, SourceColumn], lineage: Lineage
    ) -> None:
        self._lineage, self._case_sensitive = lineage, is_case_sensitive(df)
        self.size = sum(file.size for own in lineage.listings.values() for file in own.files)
        self.assembled: Assembled | None = None
        self.address: dict[int, int] = {}  # by input
        self._types: dict[int, pa.DataType | None] = {}
        self._relations: dict[int, list[int]] = {}  # by address
        self._stored: dict[int, dict[int, Stored]] = {n: {} for n in lineage.relations}
        self._constant: dict[int, dict[int, pa.Array]] = {n: {} for n in lineage.relations}
        self._partitions = {
            n: Names(own.partition_columns, self._case_sensitive)
            for n, own in lineage.relations.items()
        }
        for number, column in columns.items():
            origin = lineage.origins[column.position]
            if isinstance(origin, Origin) and column.is_plain:
                self._add(
                    number, origin, None if column.is_vector else arrow_type(column.data_type)
                )
            elif isinstance(origin, Assembled) and number == VECTOR:
                self.assembled = origin
                for slot, (own, kind) in enumerate(origin.slots):
                    self._add(slot, own, pa.type_for_alias(SLOT_TYPES.get(kind, kind)))
                if not all(slot in self.address for slot in range(len(origin.slots))):
                    self.forget(None)

    def forget(self, number: int | None) -> None:
        """Leave an input to Spark, or with None all of them."""
        if number is None or self.assembled or number == VECTOR:
            self.address, self.assembled = {}, None
        self.address.pop(number or 0, None)

    def table(self, address: int) -> Table:
        lineage, numbers = self._lineage, self._relations[address]
        inputs = {n: self._types[n] for n, own in self.address.items() if own == address}
        sources = [
            Source(
                lineage.relations[n].format,
                lineage.listings[n].files,
                lineage.listings[n].stores,
                self._stored[n],
                self._constant[n],
                self._case_sensitive,
            ).only(inputs)
            for n in numbers
        ]
        return Table(sources, inputs)

    def keys(self, address: int) -> Array:
        """By which Spark names each of a table's files."""
        listings = self._lineage.listings
        files = [(n, file) for n in self._relations[address] for file in listings[n].files]
        keys = [self._lineage.relations[n].key_of(file) for n, file in files]
        if len(set(keys)) < len({(n, file.path) for n, file in files}):
            raise NotScannable("two of its files have the same checksum of their paths")
        return np.array(keys, np.int64)

    def _add(self, number: int, origin: Origin, kind: pa.DataType | None) -> None:
        for relation, name in origin.names.items():
            partitions, (files, _, fields, _) = (
                self._partitions[relation],
                self._lineage.listings[relation],
            )
            if not (places := partitions.exact(name)):
                # Spark shifts an ORC timestamp by the zones of its writer and its reader.
                if self._lineage.relations[relation].format == "orc" and (
                    kind is None or pa.types.is_timestamp(kind)
                ):
                    return
                self._stored[relation][number] = Stored(fields.get(name, Field(name)), kind)
                continue
            if len({file.path for file in files}) < len(files):
                return  # an address does not say which of two partitions at one place it is in
            values = pa.array(file.partition[partitions.names[places[0]]] for file in files)
            try:
                is_whole = pa.types.is_integer(values.type) and kind == pa.date32()
                self._constant[relation][number] = (
                    values.cast(pa.int32()) if is_whole else values
                ).cast(kind)
            except pa.ArrowException:  # as for 1.555 in a decimal(10,2), which Spark rounds
                return
        self.address[number], self._types[number] = origin.address, kind
        self._relations[origin.address] = [*origin.names]
