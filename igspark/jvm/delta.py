"""A Delta table. Delta's own library says which files hold it, and under which names."""

import json

from igspark.jvm.catalyst import Plan
from igspark.jvm.file_relation import FileRelation
from igspark.jvm.listing import deletion_vectors
from igspark.jvm.relations import Field, Listing
from igspark.jvm.scala import items, parts_with

MAPPING = "delta.columnMapping"
DELTA = "org.apache.spark.sql.delta"


class DeltaRelation(FileRelation):
    def listing(self) -> Listing:
        folders, reader = self._folders(), self._relation.fileFormat()
        mode, fields = reader.columnMappingMode().name(), {}
        for own in json.loads(reader.referenceSchema().json())["fields"] if mode != "none" else ():
            name, number = (own["metadata"][f"{MAPPING}.{key}"] for key in ("physicalName", "id"))
            fields[own["name"]] = Field(name, number if mode == "id" else None)
        has_deletes = any(deletion_vectors(folder.files()) for folder in items(folders))
        return self._listing(folders)._replace(fields=fields, has_deletes=has_deletes)

    def _numbered(self) -> Plan:
        """Delta shows row numbers only to a reader that is ready for deletion vectors."""
        spark, relation = self._catalyst.spark, self.leaf.relation()
        reader, jvm = relation.fileFormat(), spark._jvm
        feature = getattr(getattr(jvm, f"{DELTA}.DeletionVectorsTableFeature$"), "MODULE$")
        if reader.protocol().isFeatureSupported(feature):
            return self.leaf
        protocol = getattr(jvm, f"{DELTA}.actions.Protocol").forTableFeature(feature)
        protocol = reader.protocol().merge(self._catalyst.sequence([protocol]))
        reader = reader.copy(*parts_with(reader, 0, protocol))
        relation = relation.copy(*parts_with(relation, 4, reader), spark._jsparkSession)
        return self.leaf.copy(*parts_with(self.leaf, 0, relation))
