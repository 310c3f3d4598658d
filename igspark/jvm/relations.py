"""A leaf of Spark's plan that reads files, where pyarrow is known to read them as Spark does."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from igspark.jvm.catalyst import Catalyst, Plan
from igspark.stores import Store


class NotScannable(Exception):
    """Its message says why pyarrow can't read a DataFrame's files."""


class ScanFile(NamedTuple):
    path: str
    size: int
    partition: dict[str, Any]  # as Spark holds the values: days for dates, text for decimals


class Field(NamedTuple):
    """What a column goes by in the files. Iceberg and Delta rename one without rewriting those."""

    name: str
    id: int | None = None  # if there is one, the name does not count
    has_default: bool = False  # so that it is not null in a file that lacks it


class Listing(NamedTuple):
    files: list[ScanFile]
    stores: Mapping[str, Store]  # by the root of the paths that are not local
    fields: Mapping[str, Field] = {}  # of the columns that do not just go by their name
    has_deletes: bool = False  # whether the files hold rows that the table no longer does


class Relation(ABC):
    """A table that is joined to itself is two of them."""

    format = "parquet"
    is_in_order = False  # whether fewer columns would come in the same partitions and order
    can_skip_files = True  # on account of a filter

    def __init__(self, catalyst: Catalyst, leaf: Plan, number: int) -> None:
        self._catalyst, self.leaf, self.number = catalyst, leaf, number
        self._fields = json.loads(leaf.schema().json())["fields"]
        self._salt = number * 0x1E3779B97F4A7C15 % 2**63
        self.partition_columns: list[str] = []  # whose values come with each file

    @property
    def defaulted(self) -> set[str]:
        """The columns that have a default value, which older files lack."""
        return {own["name"] for own in self._fields if "EXISTS_DEFAULT" in own["metadata"]}

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def prune_as(self, scan: Any) -> None:
        """Keep just the files that this physical scan of the leaf keeps."""

    @abstractmethod
    def listing(self) -> Listing: ...

    @abstractmethod
    def with_addresses(self, file: str, row: str) -> Plan:
        """The leaf with two more columns of these names: a key of each row's file, and its row."""

    def key_of(self, file: ScanFile) -> int:
        """The number that `with_addresses` gives a file's rows."""
        return ((self._checksum(file) ^ self._salt) + 2**63) % 2**64 - 2**63

    @abstractmethod
    def _checksum(self, file: ScanFile) -> int: ...
