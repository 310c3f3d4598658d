"""What the totals of a pass can show to be wrong with the label, the weights or the segments."""

from typing import Any

import numpy as np

from igspark.counting.request import MAX_CLASSES, Request, Totals
from igspark.errors import IgsparkError
from igspark.scoring.kinds import FEW_VALUES
from igspark.scoring.subject import Subject

FAULTS = {
    "weight": "have a weight that is negative, null or not finite. Mend or filter out those rows",
    "count": "have a count that is not a whole number of 0 or more. Mend or filter out those rows",
    "vector": "have a vector that is null or not the size of the first. Make all of them one size",
}


def check_totals(
    totals: Totals, subject: Subject, request: Request, needs_two_classes: bool
) -> None:
    label, classes = subject.label.name, totals.classes
    for cause, rows in totals.faults.items():
        if rows:
            column = {"weight": subject.weight_col, "count": subject.count_col}.get(cause)
            raise IgsparkError(
                f"{rows:,} rows {FAULTS[cause]}{f' of {column!r}' if column else ''}."
            )
    is_number = subject.class_type.family in ("float", "decimal")
    fractional = is_number and any(
        np.isfinite(float(value)) and value != int(value) for value in classes
    )
    if len(classes) > MAX_CLASSES or (fractional and len(classes) > FEW_VALUES):
        problem = "is continuous" if fractional else f"has over {MAX_CLASSES:,} classes"
        raise IgsparkError(
            f"The label {label!r} {problem}. "
            "Cut it into classes with label_bins (--label-bins 10), or choose another label."
        )
    if len(totals.segments) > request.max_segments:
        raise IgsparkError(
            f"segment_by gives over {request.max_segments:,} segments, the limit for "
            f"{len(subject.features):,} features. Segment by coarser columns, or filter the rows."
        )
    if not needs_two_classes:
        return
    if not totals.cells:
        raise IgsparkError("The input has no rows. Check the path and any filter.")
    if not classes:
        raise IgsparkError(f"The label {label!r} is null in every row. Choose another label.")
    if len(classes) == 1:
        raise IgsparkError(
            f"The label {label!r} has only one class, {subject.class_names(classes)[0]!r}, so "
            "there is nothing to explain. Choose another label, or widen the filter."
        )
    if not totals.by_segment(totals.segments)[:, 1].any():
        raise IgsparkError(
            f"Every weight in {subject.weight_col!r} is 0. Choose another weight column."
        )


def unlabelled_notice(totals: Totals, subject: Subject) -> list[str]:
    rows = totals.rows(labelled=False)
    return [f"Left out {rows:,} rows that have no {subject.label.name!r}."] if rows else []


def refuse_case_variants(classes: list[Any]) -> None:
    first: dict[str, str] = {}
    for name in classes:
        if isinstance(name, str) and first.setdefault(name.lower(), name) != name:
            raise IgsparkError(
                f"The label has classes {first[name.lower()]!r} and {name!r}, which differ only in "
                "letter case. Give label_case (--label-case): fold to join them, or keep."
            )
