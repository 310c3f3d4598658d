"""What the totals of a pass can show to be wrong with the label, the weights or the segments."""

import math
from collections.abc import Iterator
from typing import Any

from igspark.counting.plan import MAX_CLASSES, CountPlan
from igspark.counting.schema import COUNT, VECTOR, WEIGHT, CountSchema
from igspark.counting.totals import Totals
from igspark.errors import IgsparkError, listing

FEW_CLASSES = 32
MAX_CELLS = 1 << 23  # features × segments × classes


class NoRows(IgsparkError):
    pass


def is_past_limits(totals: Totals, plan: CountPlan) -> bool:
    """Whether `check_totals` will refuse these, so that counting more would be wasted."""
    too_many_segments = totals.segments > (plan.max_segments or math.inf)
    return too_many_segments or len(totals.classes) > MAX_CLASSES or _is_too_large(totals, plan)


def check_totals(totals: Totals, plan: CountPlan) -> None:
    schema, classes = plan.schema, totals.classes
    for number, rows in totals.faults.items():
        if rows:
            raise IgsparkError(_fault(schema, number, rows))
    if len(classes) > MAX_CLASSES:
        raise _not_classes(schema, f"has over {MAX_CLASSES:,} classes")
    if len(classes) > FEW_CLASSES and _has_fractions(schema, classes):
        raise _not_classes(schema, "is continuous")
    if totals.segments > (plan.max_segments or math.inf):
        raise IgsparkError(
            f"segment_by gives over {plan.max_segments:,} segments. "
            "Segment by coarser columns, or filter the rows."
        )
    if _is_too_large(totals, plan):
        raise too_large(len(plan.features), totals, plan)


def too_large(features: int, totals: Totals, plan: CountPlan) -> IgsparkError:
    return IgsparkError(
        f"{features:,} features × {totals.segments:,} segments × {len(totals.classes):,} classes "
        f"is past the limit of {plan.max_tables:,} tables or {MAX_CELLS:,} cells. "
        "Score fewer features or segments at a time."
    )


def most_features(totals: Totals, plan: CountPlan) -> float:
    """How many features the driver has room to rank, with these segments and classes."""
    if plan.max_segments is None:
        return math.inf
    return min(
        plan.max_tables // max(totals.segments, 1), MAX_CELLS // max(len(totals.labelled.cells), 1)
    )


def check_two_classes(totals: Totals, schema: CountSchema) -> None:
    label, classes = schema.label_name, totals.classes
    if not len(totals.counts.cells):
        raise NoRows("The input has no rows. Check the path and any filter.")
    if not classes:
        raise IgsparkError(f"The label {label!r} is null in every row. Choose another label.")
    if len(classes) == 1:
        raise IgsparkError(
            f"The label {label!r} has only one class, {schema.class_names(classes)[0]!r}, so "
            "there is nothing to explain. Choose another label, or widen the filter."
        )
    is_many = len(classes) > FEW_CLASSES or _has_fractions(schema, classes)
    is_amount = schema.label_cuts is None and schema.class_type.family not in ("string", "boolean")
    if is_amount and len(classes) >= 10 and totals.rows < len(classes) * (5 if is_many else 1.5):
        problem = f"has {len(classes):,} values in {totals.rows:,} rows, so it looks continuous"
        raise _not_classes(schema, problem)
    if not totals.labelled.cells["weight"].any():
        raise IgsparkError(f"Every weight in {schema.weight_col!r} is 0. Choose another column.")


def refuse_case_variants(classes: list[Any]) -> None:
    first: dict[str, str] = {}
    for name in classes:
        if isinstance(name, str) and first.setdefault(name.lower(), name) != name:
            raise IgsparkError(
                f"The label has classes {first[name.lower()]!r} and {name!r}, which differ only in "
                "letter case. Give label_case (--label-case): fold to join them, or keep."
            )


def label_notices(totals: Totals, schema: CountSchema) -> Iterator[str]:
    label, rows, first = schema.label_name, totals.rows_by_class(), dict[str, str]()
    if totals.unlabelled_rows:
        yield f"Left out {totals.unlabelled_rows:,} rows that have no {label!r}."
    for name in sorted(name for name in rows if isinstance(name, str)):
        twin = first.setdefault(" ".join(name.strip(" \t.,;:!'\"").split()).casefold(), name)
        if twin != name:
            yield f"{label!r} has the classes {twin!r} and {name!r}. If they are one, mend it."
    if lone := schema.class_names(sorted(name for name in rows if rows[name] == 1)):
        yield f"Classes of {label!r} with one row, too few to learn from: {listing(lone, 3)}."


def _has_fractions(schema: CountSchema, classes: list[Any]) -> bool:
    return schema.class_type.is_number and any(math.isfinite(c) and c != int(c) for c in classes)


def _not_classes(schema: CountSchema, problem: str) -> IgsparkError:
    remedy = "Cut it into classes with label_bins (--label-bins 10)"
    if schema.class_type.family == "string":
        remedy = "Group its values, or cast it to a number and give label_bins"
    return IgsparkError(
        f"The label {schema.label_name!r} {problem}. {remedy}, or choose another label."
    )


def _is_too_large(totals: Totals, plan: CountPlan) -> bool:
    # Of a vector, only the slots that have entries matter, and reducers count those.
    return not plan.schema.vector_size and len(plan.features) > most_features(totals, plan)


def _fault(schema: CountSchema, number: int, rows: int) -> str:
    if number >= 0:
        return (
            f"{schema.features[number].name!r} was counted in buckets. "
            "To read it as categories, name it in categorical when counting."
        )
    problem = {
        WEIGHT: f"a weight in {schema.weight_col!r} that is negative, null or not finite",
        COUNT: f"a count in {schema.count_col!r} that is not a whole number of 0 or more",
        VECTOR: "a vector that is null, or not of one size with the first",
    }
    return f"{rows:,} rows have {problem[number]}. Mend or filter out those rows."
