"""Whether the files behind a cached DataFrame still hold the rows that are in its cache."""

from itertools import groupby
from typing import Any

from igspark.jvm.catalyst import TABLES, Catalyst, Plan
from igspark.jvm.listing import statuses
from igspark.jvm.scala import items, kind_of
from igspark.jvm.storage import locate


class Caches:
    def __init__(self, catalyst: Catalyst) -> None:
        self._catalyst = catalyst
        self._manager = catalyst.spark._jsparkSession.sharedState().cacheManager()
        self.are_empty = self._manager.isEmpty()

    def cached_as(self, node: Plan) -> Plan | None:
        """The plan under which this node's rows were cached, if they were."""
        if self.are_empty:
            return None
        found = self._manager.lookupCachedData(self._catalyst.dataset(node))
        return found.get().plan() if found.isDefined() else None

    def has_same_files(self, node: Plan, cached: Plan) -> bool:
        """Whether the two plans listed the same files, and those are still as they were."""
        now, then = (self._listings(own) for own in (node, cached))
        if now != then or None in now:
            return False
        files = sorted((*path.rsplit("/", 1), *rest) for own in now for path, *rest in own)
        for folder, own in groupby(files, key=lambda file: file[0]):
            entries = {e.name: e for e in locate(self._catalyst.spark, folder).entries()}
            for _, name, size, modified in own:
                if name not in entries or entries[name].size != size:
                    return False
                if abs(entries[name].modified * 1000 - modified) > 1:
                    return False
        return True

    def _listings(self, plan: Plan) -> list[Any]:
        return [self._listing(own) for own in items(plan.collectLeaves()) if kind_of(own) in TABLES]

    def _listing(self, leaf: Plan) -> list[tuple[str, int, int]] | None:
        index = leaf.relation().location() if kind_of(leaf) == "LogicalRelation" else leaf
        if kind_of(index) != "InMemoryFileIndex":  # any other may list anew, and forget the past
            return None
        return sorted(statuses(index.allFiles()))
