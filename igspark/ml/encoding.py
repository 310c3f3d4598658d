"""Chosen features as a vector: what `fit` learns for each, and the SQL that applies it.

An encoding is plain JSON. It gives a column's `type` and the `form` in which to read it, and then
a `median` for the number itself, `slots` with a number for each of its groups, or both. One with
`values` is an index into those.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from igspark.counting.partial import BINS, DAY, HOUR, MONTH, VALUES, WEEKDAY
from igspark.counting.schema import FLOAT, INTEGER, STRING, Attribute
from igspark.counting.values import ValueType, float_keys_reversed
from igspark.measures.arrays import Array
from igspark.measures.evidence import weights_of_evidence
from igspark.ml.expressions import at_most, fitted_columns, literals, with_temporary
from igspark.scoring.bins import Bins, bins_of, summed
from igspark.scoring.kinds import FEW_VALUES
from igspark.scoring.scores import Scores
from igspark.text import shown

Encoding = Mapping[str, Any]
EPOCH = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"
AS_NUMBER = {
    "date": "unix_date({})",
    "timestamp": "unix_micros({}) / 1e6",
    "timestamp_ntz": f"timestampdiff(MICROSECOND, {EPOCH}, {{}}) / 1e6",
}
CYCLES = {HOUR: "hour({})", WEEKDAY: "weekday({}) + 1", DAY: "day({})", MONTH: "month({})"}


def encoding_of(scores: Scores, table: int, method: str) -> Encoding:
    tables, is_identifier = scores.tables, "identifier" in scores.rows["flags"][table]
    own, schema = tables.measured[table], scores.schema
    kind, is_named = schema.type_of(own["feature"]), own["feature"] in tables.summarizer.kinds.named
    encoding: dict[str, Any] = {
        "type": [kind.family, kind.precision, kind.scale],
        "zone": schema.time_zone,
    }
    is_ordered = 0 < own["distinct"] <= FEW_VALUES and not is_named and kind.family != "boolean"
    if method == "index":
        if own["numeric"] or (not is_named and (kind == FLOAT or kind.scale)):
            return encoding | {"form": BINS, "median": _median(scores, table)}
        values, _, _, _, special = tables.contingency(table)
        return encoding | {
            "values": kind.python_to_text([] if is_identifier else [*values, *special])
        }
    if method == "woe" or not (own["numeric"] or is_ordered):
        bins = scores.bins_of([table])[table]
        slots = _evidence(scores, bins) if method == "woe" else _log_odds(scores, bins)
        return encoding | _groups(bins) | {"slots": slots}

    return encoding | _as_number(scores, table, bins_of(tables, table, is_identifier, of_best=True))


def with_encoded(
    df: DataFrame, names: Sequence[str], encodings: Sequence[Encoding], output: str
) -> DataFrame:
    fields = [
        Attribute(name, ValueType(*own["type"])) for name, own in zip(names, encodings, strict=True)
    ]
    df, raw = with_temporary(df, [column.reference() for column in fitted_columns(df, fields)])
    viewed = list(map(_in_form, raw, encodings))
    groups = [f"{column}_group" for column in raw]
    df = df.select(
        "*",
        *(
            F.expr(_group(*own)).alias(name)
            for own, name in zip(zip(viewed, encodings, strict=True), groups, strict=True)
        ),
    )
    slots: list[str] = []
    attributes: dict[str, list[Any]] = {}
    for name, (value, kind), group, encoding in zip(names, viewed, groups, encodings, strict=True):
        for sql, suffix in _slots(value, kind, group, encoding):
            attribute = {"idx": len(slots), "name": f"{name} ({suffix})" if suffix else name}
            if "values" in encoding:
                attribute["vals"] = [*encoding["values"], "__missing", "__unseen"]
            attributes.setdefault("nominal" if "values" in encoding else "numeric", []).append(
                attribute
            )
            slots.append(f"CAST({sql} AS DOUBLE)")
    metadata = {"ml_attr": {"attrs": attributes, "num_attrs": len(slots)}}
    vector = array_to_vector(F.expr(f"CAST(array({', '.join(slots)}) AS ARRAY<DOUBLE>)"))
    return df.select("*", vector.alias(output, metadata=metadata)).drop(*raw, *groups)


def _as_number(scores: Scores, table: int, best: Bins) -> dict[str, Any]:
    """The number or its cycle's position, and a slot for values that are outside the order."""
    feature, form = int(scores.tables["feature"][table]), max(best.form, BINS)
    apart, kind = (
        best.listed[len(best.listed) - best.specials :],
        scores.schema.type_of(feature, form),
    )
    target = np.maximum(np.arange(len(best.rows)) + len(apart) + 2 - len(best.rows), 0)
    rows, weight = (summed(own, target, len(apart) + 2) for own in (best.rows, best.weight))
    bins = best._replace(
        form=form, kind=kind, cuts=[], listed=apart, rows=rows, weight=weight, alpha=1
    )
    marks = [own for own in scores.tables.plan.marks if not own.are_cuts]
    special = [key for own in marks if feature in (own.features or [feature]) for key in own.keys]
    encoding = _groups(bins) | {
        "median": _median(scores, table) if form == BINS else float(np.median(best.listed or [0])),
        "replaced": (1 + np.flatnonzero(np.isin(kind.keys_at_most(apart), special))).tolist(),
    }
    stand_in = float(scores.tables["stand_in"][table])
    if form == BINS and kind.is_number and np.isfinite(stand_in) and stand_in not in apart:
        encoding["stand_in"] = stand_in
    if form > BINS:  # a cycle has no ends, so a line through its positions would miss the effect
        slots = {f"odds {name}".strip(): own for name, own in _log_odds(scores, best).items()}
        return encoding | _groups(best) | {"slots": slots, "replaced": []}
    if not rows[1:].any():
        return encoding
    slot = np.minimum(np.arange(len(rows)), 1.0)
    if apart and len(scores.classes) == 2:  # so that one slot can tell several of them apart
        odds = np.array(_log_odds(scores, bins)[""])
        slot = (odds - odds[0]) * rows.any(axis=1)
    return encoding | {"slots": {"special" if apart else "missing": slot.tolist()}}


def _median(scores: Scores, table: int) -> float:
    kind, middle = (
        scores.schema.type_of(scores.tables["feature"][table], BINS),
        scores.tables["middle"][table],
    )
    per_unit = 10**6 if kind.family.startswith("timestamp") else 10**kind.scale
    numbers = float_keys_reversed(middle) if kind.has_float_keys else middle / per_unit
    return float(np.nan_to_num(numbers).mean())


def _groups(bins: Bins) -> dict[str, Any]:
    return {
        "form": bins.form,
        "cuts": list(map(str, bins.cuts)),
        "listed": bins.kind.python_to_text(bins.listed),
    }


def _log_odds(scores: Scores, bins: Bins) -> dict[str, list[float]]:
    guesses, classes = np.clip(bins.guesses(), 1e-12, 1 - 1e-12), [*scores.classes]
    odds = np.log(guesses / (1 - guesses)).T.tolist()
    if len(classes) == 2:
        return {"": odds[classes.index(scores.positive)]}
    return dict(zip(map(shown, scores.schema.class_names(classes)), odds, strict=True))


def _evidence(scores: Scores, bins: Bins) -> dict[str, list[float]]:
    """Each group's bin's weight of evidence: with over two classes, for each against the rest."""
    classes, (names, target) = [*scores.classes], bins.readable()
    rows, weight = (summed(own, target, len(names)) for own in (bins.rows, bins.weight))

    def woe(own: Array) -> list[float]:
        found = weights_of_evidence(
            np.zeros(len(own), int), own, weight.sum(axis=1) - own, rows.sum(axis=1)
        )
        return list(np.append(found[0], 0)[target].tolist())  # what was never seen is no evidence

    if len(classes) == 2:
        return {"": woe(weight[:, classes.index(scores.positive)])}
    return dict(
        zip(map(shown, scores.schema.class_names(classes)), map(woe, weight.T), strict=True)
    )


def _in_form(column: str, encoding: Encoding) -> tuple[str, ValueType]:
    """SQL for the column in the encoding's form, with null for NaN, and its type."""
    kind, form = ValueType(*encoding["type"]), encoding.get("form", VALUES)
    if form > BINS:
        if kind.family == "timestamp":  # in the zone of the fit, whatever this session's is
            in_utc = f"{EPOCH} + INTERVAL '0.000001' SECOND * unix_micros({column})"
            column = f"convert_timezone('UTC', {literals(STRING, [encoding['zone']])[0]}, {in_utc})"
        return f"({CYCLES[form].format(column)})", INTEGER
    if form == BINS and kind == STRING:
        column, kind = f"try_cast({column} AS DOUBLE)", FLOAT
    return f"nanvl({column}, NULL)" if kind == FLOAT else column, kind


def _group(viewed: tuple[str, ValueType], encoding: Encoding) -> str:
    """SQL for a row's group, numbered as a `Grouping` does."""
    (value, kind), cuts = viewed, encoding.get("cuts", [])
    listed = encoding.get("listed", encoding.get("values", []))
    bins = " ".join(f"WHEN {value} <= {at_most(kind, cut)} THEN {n}" for n, cut in enumerate(cuts))
    group = f"CASE {bins} ELSE {len(cuts)} END" if cuts else "0"
    if listed:
        place = f"nullif(array_position(array({', '.join(literals(kind, listed))}), {value}), 0)"
        group = f"coalesce({place} + {len(cuts)}, {group})"
    return f"CAST(IF({value} IS NULL, {len(cuts) + 1 + len(listed)}, {group}) AS INT)"


def _slots(
    value: str, kind: ValueType, group: str, encoding: Encoding
) -> Iterator[tuple[str, str]]:
    """SQL for each slot, and what to add to the column's name for it."""
    if "values" in encoding:
        yield f"IF({group} = 0, {len(encoding['values']) + 1}, {group} - 1)", ""
    if "median" in encoding:
        number = f"CAST({AS_NUMBER.get(kind.family, '{}').format(value)} AS DOUBLE)"
        if replaced := encoding.get("replaced"):
            number = f"IF({group} IN ({', '.join(map(str, replaced))}), NULL, {number})"
        if (stand_in := encoding.get("stand_in")) is None:
            yield f"coalesce({number}, {encoding['median']!r}D)", ""
        else:
            yield f"coalesce(nullif({number}, {stand_in!r}D), {encoding['median']!r}D)", ""
            yield f"{number} <=> {stand_in!r}D", f"is {stand_in:.15g}"
    for suffix, numbers in encoding.get("slots", {}).items():
        yield f"array({', '.join(f'{float(own)!r}D' for own in numbers)})[{group}]", suffix
