"""A tree as Spark expressions."""

import json
from typing import Any

import numpy as np
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, IntegerType

from igspark.measures.arrays import Array
from igspark.ml.expressions import at_most, fitted_columns, literals, with_temporary
from igspark.tree.nodes import Node, Tree

COMPILED_NODES = 300  # past this, Spark's generated code outgrows a Java method
DENSE_CLASSES = 32
LEAF = "__igspark_leaf"


def with_leaf(tree: Tree, df: DataFrame) -> DataFrame:
    """The DataFrame with the number of each row's leaf as `LEAF`."""
    references = [column.reference() for column in fitted_columns(df, tree.features)]
    for place, (_, kind) in enumerate(tree.features):
        if kind.family == "float":
            references[place] = F.nanvl(references[place], F.lit(None))
    df, names = with_temporary(df, references)
    sql = _leaf_sql(tree, names)
    if len(tree.nodes) > COMPILED_NODES:
        sql = f"transform(array(0), unused -> {sql})[0]"  # Spark interprets the body of a lambda
    return df.withColumn(LEAF, F.expr(sql)).drop(*names)


def predicted_class(tree: Tree) -> Column:
    classes = literals(tree.label.type, tree.label.type.python_to_text(tree.classes))
    best = [node.counts.index(max(node.counts)) for node in tree.nodes]
    return F.expr(f"array({', '.join(classes)})")[_of_leaf(best, IntegerType())]


def class_shares(tree: Tree) -> Column:
    def vector(counts: Array) -> dict[str, Any]:
        shares, at = counts / counts.sum(), np.flatnonzero(counts)
        if len(shares) <= DENSE_CLASSES:
            return {"type": 1, "values": shares.tolist()}
        return {
            "type": 0,
            "size": len(shares),
            "indices": at.tolist(),
            "values": shares[at].tolist(),
        }

    leaves = [None if node.children else vector(np.array(node.counts)) for node in tree.nodes]
    return _of_leaf(leaves, VectorUDT())


def _of_leaf(values: list[Any], kind: DataType) -> Column:
    """From one literal, where thousands of them would slow every step of Spark's planner."""
    return F.from_json(F.lit(json.dumps(values)), ArrayType(kind))[F.col(LEAF)]


def _leaf_sql(tree: Tree, columns: list[str]) -> str:
    size = [1] * len(tree.nodes)
    for number, node in reversed(list(enumerate(tree.nodes))):
        size[number] += sum(size[child] for child in node.children)

    def below(number: int) -> str:
        # The largest subtree continues the same CASE, so nesting grows only as log(nodes).
        arms = []
        while children := tree.nodes[number].children:
            conditions = _conditions(tree, tree.nodes[number], columns)
            number = max(children, key=size.__getitem__)
            arms += [
                f"WHEN {test} THEN {below(child)}"
                for child, test in zip(children, conditions, strict=True)
                if child != number
            ]
        return f"CASE {' '.join(arms)} ELSE {number} END" if arms else str(number)

    return below(0)


def _conditions(tree: Tree, node: Node, columns: list[str]) -> list[str]:
    """One test for each branch. Exactly one is true of any row."""
    column, kind = columns[node.feature or 0], tree.features[node.feature or 0].type
    largest, has_missing = tree.largest_branch(node), len(node.children) > node.known_branches
    if node.values:
        values = literals(kind, kind.python_to_text(node.values))
        others = values[:largest] + values[largest + 1 :]
        tests = [f"{column} = {value}" for value in values]
        tests[largest] = (
            f"{column} NOT IN ({', '.join(others)})" if others else f"{column} IS NOT NULL"
        )
    else:
        cut = at_most(kind, node.cut)
        tests = [f"{column} <= {cut}", f"{column} > {cut}"]
    if has_missing:
        return [*tests, f"{column} IS NULL"]
    tests[largest] += f" OR {column} IS NULL"
    return tests
