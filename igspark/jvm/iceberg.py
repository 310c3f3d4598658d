"""An Iceberg table. Spark's scan of it says which files hold it, and under which field IDs."""

import json
import zlib
from typing import Any

from igspark.jvm.access import stores_for
from igspark.jvm.catalyst import Catalyst, Plan
from igspark.jvm.listing import iceberg_schema, iceberg_tasks, is_iceberg_scan
from igspark.jvm.relations import Field, Listing, NotScannable, Relation, ScanFile
from igspark.jvm.scala import kind_of

TABLE = "org.apache.iceberg.spark.source.SparkTable"
HIDDEN = {
    *("_file", "_pos", "_partition", "_spec_id", "_deleted", "_row_id"),
    "_last_updated_sequence_number",
}
TAIL = 48  # bytes at the end of a path, in which Iceberg's writers put a random number


class IcebergRelation(Relation):
    def __init__(self, catalyst: Catalyst, leaf: Plan, number: int) -> None:
        super().__init__(catalyst, leaf, number)
        table = leaf.table()
        if table.getClass().getName() != TABLE or kind_of(table.table()) != "BaseTable":
            raise NotScannable("it does not read Parquet, ORC, Iceberg or Delta")
        if hidden := HIDDEN.intersection(own["name"].lower() for own in self._fields):
            raise NotScannable(f"it uses the {min(hidden)} column")
        self._table, self._scan = table.table(), None
        self._spelled: dict[str, str] = {}  # each file's path, as the table has it

    @property
    def size(self) -> int:
        return int(str(self._whole().optimizedPlan().stats().sizeInBytes()))

    def prune_as(self, scan: Any) -> None:
        self._scan = scan

    def listing(self) -> Listing:
        scan = self._scan or self._whole().sparkPlan().collectLeaves().head()
        if not is_iceberg_scan(scan):
            raise NotScannable("Spark does not scan the Iceberg table's files")
        sizes, has_deletes = {}, False
        for task in iceberg_tasks(scan):
            file = task.file()
            if (location := str(file.location())) in sizes:  # another split of a large file
                continue
            if file.format().name() != "PARQUET":
                raise NotScannable("some of the Iceberg table's files are not Parquet")
            sizes[location] = file.fileSizeInBytes()
            has_deletes = has_deletes or not task.deletes().isEmpty()
        if not sizes:
            raise NotScannable("no file holds its rows")
        hadoop = self._hadoop(min(sizes))
        default = hadoop.get("fs.defaultFS").removesuffix("/")
        self._spelled = {default * own.startswith("/") + own: own for own in sizes}
        files = [ScanFile(path, sizes[own], {}) for path, own in self._spelled.items()]
        stores = stores_for(self._catalyst.spark, files, lambda: hadoop)
        return Listing(files, stores, self._fields_of(scan), has_deletes)

    def with_addresses(self, file: str, row: str) -> Plan:
        path = "CAST(_file AS BINARY)"
        key = f"shiftleft(crc32({path}), 32) ^ crc32(substring({path}, -{TAIL})) ^ {self._salt}L"
        more = [f"{key} AS {file}", f"_pos AS {row}"]
        return self._catalyst.project(self.leaf.output(), more, self.leaf)

    def _checksum(self, file: ScanFile) -> int:
        path = self._spelled[file.path].encode()
        return zlib.crc32(path) << 32 ^ zlib.crc32(path[-TAIL:])

    def _whole(self) -> Any:
        return self._catalyst.dataset(self.leaf).queryExecution()

    def _hadoop(self, location: str) -> Any:
        io = self._table.io()
        reader = io.ioClass(location) if kind_of(io) == "ResolvingFileIO" else io.getClass()
        if (name := reader.getSimpleName()) != "HadoopFileIO":
            raise NotScannable(f"Iceberg reads it through {name}, under credentials of its own")
        return io.getConf()

    def _fields_of(self, scan: Any) -> dict[str, Field]:
        """As of the snapshot that is read, in which a name may mean another column than today."""
        iceberg = self._catalyst.spark._jvm.org.apache.iceberg  # type: ignore[union-attr]
        schema = iceberg_schema(scan)
        specs = map(iceberg.PartitionSpecParser.toJson, self._table.specs().values())
        # Where a file lacks one of these, Iceberg gives the value of its partition.
        in_partitions = {
            own["source-id"]
            for spec in specs
            for own in json.loads(spec)["fields"]
            if own["transform"] == "identity"
        }
        return {
            own["name"]: Field(
                own["name"], own["id"], "initial-default" in own or own["id"] in in_partitions
            )
            for own in json.loads(iceberg.SchemaParser.toJson(schema))["fields"]
        }
