"""Reading and building the nodes of Spark's logical plans."""

import re
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from igspark.jvm.scala import items, kind_of, texts
from igspark.jvm.versions import IS_SPARK_4

CATALYST = "org.apache.spark.sql.catalyst"
DATASET = f"org.apache.spark.sql{'.classic' * IS_SPARK_4}.Dataset"
ATTRIBUTE = re.compile(r"(.*)#(\d+)L?", re.S)
TABLES = {"LogicalRelation", "DataSourceV2Relation"}  # the leaves that may read files
Plan = Any


def attributes(node: Plan) -> list[tuple[str, str]]:
    """The name and number of each column. Only the number is spelled the same everywhere."""
    return [found.groups() for text in texts(node.output()) if (found := ATTRIBUTE.fullmatch(text))]  # type: ignore[misc]


class Catalyst:
    """New nodes may name columns in SQL. Spark resolves those when the plan becomes a DataFrame."""

    def __init__(self, spark: SparkSession) -> None:
        self.spark, self._jvm = spark, spark._jvm

    def dataset(self, plan: Plan) -> Any:
        return getattr(self._jvm, DATASET).ofRows(self.spark._jsparkSession, plan)

    def frame(self, plan: Plan) -> DataFrame:
        return DataFrame(self.dataset(plan), self.spark)

    def sequence(self, values: Sequence[Any]) -> Any:
        return getattr(self._jvm, "org.apache.spark.api.python.PythonUtils").toSeq(values)

    def project(self, columns: Any, more: Sequence[str], child: Plan) -> Plan:
        """Selects a Scala sequence of `columns`, and then some SQL expressions."""
        parser = self.spark._jsparkSession.sessionState().sqlParser()
        every = columns.toBuffer()
        for sql in more:
            getattr(every, "$plus$eq")(parser.parseExpression(sql))
        return self._class("plans.logical.Project")(every.toList(), child)

    def filter(self, condition: Any, child: Plan) -> Plan:
        return self._class("plans.logical.Filter")(condition, child)

    def broadcast_bytes(self) -> int:
        return max(0, self.spark._jsparkSession.sessionState().conf().autoBroadcastJoinThreshold())

    def never_broadcast(self, child: Plan) -> Plan:
        strategy = getattr(self._class("plans.logical.NO_BROADCAST_HASH$"), "MODULE$")
        hint = self._class("plans.logical.HintInfo")(getattr(self._jvm, "scala.Some")(strategy))
        return self._class("plans.logical.ResolvedHint")(child, hint)

    def without_ctes(self, plan: Plan) -> Plan:
        """With each WITH clause written out where it is used, as Spark's optimizer does."""
        if not self.has_any(plan, "CTE"):
            return plan
        rule = getattr(self._class("optimizer.InlineCTE$"), "MODULE$")
        # How many flags it takes differs between versions.
        flags = max(own.getParameterCount() for own in self._class_of(rule).getConstructors())
        inlined = rule.apply(*[False] * flags).apply(plan)
        # Spark finds a cache by its plan, so rewriting that could lose one or gain another.
        return plan if any(map(self._uses_cache, (plan, inlined))) else inlined

    def has_any(self, plan: Plan, *patterns: str) -> bool:
        known = self._class("trees.TreePattern")
        return any(plan.containsPattern(known.withName(name)) for name in patterns)

    def alone(self, node: Plan) -> Plan:
        """The node over children that hold nothing, to ask about its own expressions."""
        child = self._class("plans.logical.OneRowRelation")()
        return node.withNewChildren(self.sequence([child] * node.children().size()))

    def _uses_cache(self, plan: Plan) -> bool:
        leaves = self.dataset(plan).queryExecution().withCachedData().collectLeaves()
        return any(kind_of(own) == "InMemoryRelation" for own in items(leaves))

    def _class_of(self, companion: Any) -> Any:
        own = companion.getClass()
        return own.getClassLoader().loadClass(own.getName().removesuffix("$"))

    def _class(self, name: str) -> Any:
        return getattr(self._jvm, f"{CATALYST}.{name}")
