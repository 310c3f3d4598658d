"""Follows each column of a plan down to the files, and carries its rows' addresses back up.

An *address* is a file and a row number. A row that comes from a join has one for each table.
Everything here is an allow-list: any other node's columns count as computed by Spark.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any
from uuid import uuid4

from igspark.jvm.caches import Caches
from igspark.jvm.catalyst import TABLES, Catalyst, Plan, attributes
from igspark.jvm.delta import DeltaRelation
from igspark.jvm.file_relation import FileRelation, format_of
from igspark.jvm.iceberg import IcebergRelation
from igspark.jvm.origins import Assembled, Origin, StoredColumns, is_assembler
from igspark.jvm.relations import NotScannable, Relation
from igspark.jvm.scala import items, kind_of, texts

NAMING = {"SubqueryAlias", "View"}
MOVING = {"Repartition", "RepartitionByExpression", "RebalancePartitions", "Sort", "Window"}
BY_POSITION = {"Sample", "GlobalLimit", "LocalLimit"}
PICKING = {"Join", "Generate", *BY_POSITION}
TRACED = {"Project", "Filter", "Union", "ResolvedHint", *NAMING, *MOVING, *PICKING}
CONSTANT = {"LocalRelation", "Range", "OneRowRelation"}
# Expressions that may give other values on another day, though Spark calls them deterministic.
UNREPEATABLE = ("CURRENT_LIKE", "PYTHON_UDF", "SCALA_UDF", "PLAN_EXPRESSION")


@dataclass(frozen=True)
class Traced:
    origins: Mapping[str, Origin | Assembled]  # by the number of an attribute
    rebuilt: Callable[[], Plan]  # the node, with two columns for each address
    addresses: list[int] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    steps: frozenset[str] = frozenset()  # the kinds of node on the way
    is_in_order: bool = True  # whether narrower rows would still come in the same order
    is_repeatable: Callable[[], bool] = lambda: True  # whether its files alone decide its rows


class Tracer:
    def __init__(self, catalyst: Catalyst) -> None:
        self.catalyst, self.caches, self.refusal = catalyst, Caches(catalyst), ""
        self._numbers, self._prefix = count(), f"igspark_{uuid4().hex[:8]}"

    def columns(self, *addresses: int) -> list[str]:
        """The names of these addresses' columns."""
        return [f"{self._prefix}_{part}{n}" for n in addresses for part in ("file", "row")]

    def trace(self, node: Plan) -> Traced:
        kind = kind_of(node)
        try:
            traced = self._leaf(node, kind) if kind in TABLES else self._inner(node, kind)
            if traced.relations and (cached := self.caches.cached_as(node)):
                if not traced.is_repeatable():
                    raise NotScannable("it is cached, and might not give the same rows again")
                if not self.caches.has_same_files(node, cached):
                    raise NotScannable("it is cached, and its files may have changed since")
                return replace(traced, is_in_order=False)  # it has partitions of its own
            return traced
        except NotScannable as refusal:
            self.refusal = self.refusal or str(refusal)
            return Traced({}, lambda: node, is_repeatable=lambda: kind in CONSTANT)

    def _leaf(self, node: Plan, kind: str) -> Traced:
        reader: type[Relation] = IcebergRelation
        if kind == "LogicalRelation":
            reader = DeltaRelation if format_of(node.relation()) == "delta" else FileRelation
        relation = reader(self.catalyst, node, number := next(self._numbers))
        defaulted = relation.defaulted
        return Traced(
            {
                own: Origin(number, {number: name})
                for name, own in attributes(node)
                if name not in defaulted
            },
            lambda: relation.with_addresses(*self.columns(number)),
            [number],
            [relation],
            is_in_order=relation.is_in_order,
        )

    def _inner(self, node: Plan, kind: str) -> Traced:
        if kind not in TRACED:
            raise NotScannable(f"the plan has {kind}, whose rows no file holds")
        below = [self.trace(child) for child in items(node.children())]
        if kind in NAMING:
            return below[0]

        moves = kind == "Join" or (kind in MOVING and _shuffles(node, kind))
        traced = Traced(
            {number: origin for own in below for number, origin in own.origins.items()},
            lambda: self._over(node, [own.rebuilt() for own in below]),
            [address for own in below for address in own.addresses],
            [relation for own in below for relation in own.relations],
            frozenset([kind]).union(*(own.steps for own in below)),
            not moves and all(own.is_in_order for own in below),
        )
        own_part = node
        if kind == "Project":
            traced, own_part = self._project(node, traced, below[0])
        elif kind == "Union":
            traced = self._union(node, traced, below)
        elif kind == "Join":
            traced = self._join(node, traced, below)

        def is_random() -> bool:
            return kind in BY_POSITION or not self.catalyst.alone(own_part).deterministic()

        def is_repeatable() -> bool:
            if is_random() or self.catalyst.has_any(self.catalyst.alone(own_part), *UNREPEATABLE):
                return False
            return kind != "Window" and all(own.is_repeatable() for own in below)

        if not all(own.is_in_order for own in below) and is_random():
            raise NotScannable(
                "its rows depend on their order, which reading the files would change"
            )
        if not traced.relations:
            return Traced({}, lambda: node, is_repeatable=is_repeatable)
        return replace(traced, is_repeatable=is_repeatable)

    def _project(self, node: Plan, traced: Traced, below: Traced) -> tuple[Traced, Plan]:
        """Also the node less its assembled vectors, which Spark calls random though they aren't."""
        columns, origins, assembled = node.projectList(), dict[str, Any](), list[int]()
        stored = StoredColumns(node.child(), below.origins)
        every = zip(attributes(node), texts(node.output()), texts(columns), strict=True)
        for place, ((_, number), name, text) in enumerate(every):
            expression = text.removesuffix(f" AS {name}")
            origin = below.origins.get(number) if text == name else stored.unchanged(expression)
            udf = (
                columns.apply(place).child()
                if expression.startswith("UDF(") and text != name
                else None
            )
            if origin:
                origins[number] = origin
            elif udf and is_assembler(udf):
                assembled.append(place)
                origins |= {number: vector} if (vector := stored.assembled(udf)) else {}

        def rebuilt() -> Plan:
            return self.catalyst.project(columns, self.columns(*below.addresses), below.rebuilt())

        own_part = node
        if assembled:
            rest = columns.toBuffer()
            for place in reversed(assembled):
                rest.remove(place)
            own_part = self.catalyst.project(rest, [], node.child())
        return replace(traced, origins=origins, rebuilt=rebuilt), own_part

    def _join(self, node: Plan, traced: Traced, below: list[Traced]) -> Traced:
        how, origins = node.joinType().sql(), traced.origins
        if how in ("LEFT SEMI", "LEFT ANTI"):
            other = node.right()
            below = [below[0], Traced({}, lambda: other)]
        if how.endswith("OUTER"):  # a vector that is null is not one whose slots are
            origins = {n: own for n, own in origins.items() if isinstance(own, Origin)}

        def side(own: Traced) -> Plan:
            # Spark would judge the narrow rows by a small share of their files' size.
            size = sum(relation.size for relation in own.relations)
            if size <= self.catalyst.broadcast_bytes() or "ResolvedHint" in own.steps:
                return own.rebuilt()
            return self.catalyst.never_broadcast(own.rebuilt())

        return replace(
            traced,
            origins=origins,
            rebuilt=lambda: self._over(node, [side(own) for own in below]),
            addresses=[address for own in below for address in own.addresses],
            steps=traced.steps - {"ResolvedHint"},  # a hint is for the nearest join
        )

    def _union(self, node: Plan, traced: Traced, below: list[Traced]) -> Traced:
        """A column is stored if it is in every branch. Each mix of their addresses is a new one."""
        children, origins, mixes = list(items(node.children())), {}, dict[tuple[int, ...], int]()
        numbers = ([number for _, number in attributes(child)] for child in children)
        for own in zip(*numbers, strict=True):
            parts: list[Any] = [b.origins.get(n) for b, n in zip(below, own, strict=True)]
            if all(isinstance(part, Origin) for part in parts):
                mix = tuple(part.address for part in parts)
                names = {number: name for part in parts for number, name in part.names.items()}
                origins[own[0]] = Origin(mixes.setdefault(mix, next(self._numbers)), names)

        def branch(place: int) -> Plan:
            old, new = self.columns(*(mix[place] for mix in mixes)), self.columns(*mixes.values())
            renamed = [f"{a} AS {b}" for a, b in zip(old, new, strict=True)]
            return self.catalyst.project(children[place].output(), renamed, below[place].rebuilt())

        def rebuilt() -> Plan:
            return self._over(node, [branch(place) for place in range(len(below))])

        return replace(traced, origins=origins, rebuilt=rebuilt, addresses=[*mixes.values()])

    def _over(self, node: Plan, children: list[Plan]) -> Plan:
        return node.withNewChildren(self.catalyst.sequence(children))


def _shuffles(node: Plan, kind: str) -> bool:
    flag = {"Repartition": "shuffle", "Sort": "global"}.get(kind)
    return flag is None or bool(getattr(node, flag)())
