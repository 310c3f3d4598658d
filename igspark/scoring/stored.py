"""The stored form of counts: one row per segment, feature, value and class. See docs/counts.md."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.context import ByColumns
from igspark.counting.histogram import FIRST_ZONE
from igspark.counting.partial import (
    BINS,
    FORMS,
    LEVEL,
    MISSING,
    NO_SEGMENT,
    VALUES,
    InFold,
    OnDay,
    PartialCounts,
)
from igspark.counting.plan import CountPlan, Segments
from igspark.counting.schema import FIRST_SEGMENT, STRING, CountSchema
from igspark.counting.texts import Texts
from igspark.counting.totals import Totals
from igspark.counting.values import ValueType, identities
from igspark.counting.views import CYCLES
from igspark.measures.arrays import Array, members, records, renumber
from igspark.measures.heldout import FOLDS
from igspark.measures.sums import AMOUNTS, CELL

ROW = pa.schema(
    {
        "segment": pa.list_(pa.field("element", pa.string())),
        "feature": pa.string(),
        "value": pa.string(),
        "value_high": pa.string(),
        "dropped_bits": pa.int32(),
        "class": pa.string(),
        "rows": pa.int64(),
        "weight": pa.float64(),
        "weight_squared": pa.float64(),
        "reading": pa.string(),
        "fold": pa.int32(),
    }
)
DAY_COLUMN = "day"  # not stored: a job adds it, to keep the days of its window apart
SUMMED = ("rows", "weight", "weight_squared")
# A feature's further forms. Their rows bear its name with the reading in brackets after it.
READINGS = {BINS: "number", **CYCLES}
SegmentNames = Mapping[int, tuple[Any, ...]]


def totals_to_rows(totals: Totals, schema: CountSchema) -> pa.Table:
    squares, groups = totals.counts.cells["squares"].copy(), totals.groups
    numbers = pa.array(groups.levels["low"][groups.cells["level"]]).cast(pa.string())
    of_groups = {"value": numbers, "reading": pa.repeat("entity", len(numbers))}
    unsegmented = replace(schema, segments=())
    return pa.concat_tables(
        [
            _rows(totals.counts, schema, totals.names, weight_squared=squares),
            _rows(groups, unsegmented, {NO_SEGMENT: ()}, **of_groups),
        ]
    )


def counts_to_rows(counts: PartialCounts, schema: CountSchema, names: SegmentNames) -> pa.Table:
    tables, type_of = [ROW.empty_table()], _type_numbers(schema)
    for _, part in counts.split(type_of[counts.levels["feature"]] * FORMS + counts.levels["form"]):
        levels, level = part.levels, part.cells["level"].copy()
        feature, form = int(levels["feature"][0]), int(levels["form"][0])
        kind, text = schema.type_of(feature, form), part.texts.of(part.identities)
        reading = READINGS.get(form) if kind != schema.type_of(feature) else None
        features = [view_name(own.name, reading) for own in schema.features]
        # A refined bucket's shift means nothing outside its zone, so it is stored as the least.
        shift = np.where(levels["zone"] == FIRST_ZONE, levels["shift"], levels["shift"] > 0)
        low, high = (kind.to_text(kind.decode(levels[end], text)) for end in ("low", "high"))
        columns = {
            "feature": pa.array(features, pa.string()).take(levels["feature"][level]),
            "value": low.take(pa.array(level, mask=~part.known[level])),
            "value_high": high.take(pa.array(level, mask=(levels["low"] == levels["high"])[level])),
            "dropped_bits": shift[level].astype(np.int32),
            "reading": pa.repeat(pa.scalar(reading, pa.string()), len(level)),
        }
        tables.append(_rows(part, schema, names, **columns))
    return pa.concat_tables(tables)


def view_name(feature: str, reading: str | None) -> str:
    return f"{feature} ({reading})" if reading else feature


def totals_of(rows: pa.Table, schema: CountSchema) -> Totals:
    """From the rows that have no feature."""
    rows = rows.select(ROW.names).filter(rows["feature"].is_null())
    counts, segments = _cells_of(rows.filter(rows["reading"].is_null()), schema)
    counts.levels["role"] = MISSING
    totals = Totals(counts.merged(), segments.names)
    if not schema.entity:
        return totals
    rows = rows.filter(rows["reading"].is_valid())
    groups = _cells_of(rows, replace(schema, segments=()))[0]
    groups.levels["low"] = groups.levels["high"] = rows["value"].cast(pa.int64()).to_numpy()
    return totals._replace(groups=groups.merged())


def counts_of(rows: pa.Table, plan: CountPlan) -> Iterator[PartialCounts | Totals]:
    """The rows of the plan's features, or the fault that keeps them from being read."""
    schema, known, wanted = plan.schema, plan.schema.names, set(plan.features)
    (code, names), (view, readings) = (
        STRING.distinct(rows[own].combine_chunks()) for own in ("feature", "reading")
    )
    used, place = renumber(code.astype(np.int64) * len(readings) + view)
    targets, type_of = np.zeros((len(used), 3), np.int64), _type_numbers(schema)
    for target, key in zip(targets, used.tolist(), strict=True):
        name, reading = names[key // len(readings)], readings[key % len(readings)]
        if name is not None:
            number = known.find(name.removesuffix(view_name("", reading)), "Stored column")
            # A column that was all null was counted under a guess at its type.
            fits = (reading == READINGS[BINS]) == (schema.type_of(number) == STRING)
            if number in wanted and (reading is None or (number in plan.viewed and fits)):
                form = next(
                    (f for f, own in READINGS.items() if own == reading), plan.own_form(number)
                )
                target[:] = 1 + type_of[number] * FORMS + form, number, form

    for is_wanted, at in members(targets[place, 0]):
        if not is_wanted:
            continue
        own, (_, feature, form) = rows.take(at), targets[place[at]].T
        kind, counts = schema.type_of(feature[0], form[0]), _cells_of(own, schema)[0]
        codes, keys, text, ties = kind.code(kind.from_text(own["value"].combine_chunks()))
        levels, high = counts.levels, own["value_high"].combine_chunks()
        levels["low"], levels["role"] = np.append(keys, 0)[codes], codes == len(keys)
        levels["tie"] = np.append(np.broadcast_to(ties, len(keys)), 0)[codes]
        levels["high"], is_bucket = levels["low"], high.is_valid().to_numpy(False)
        levels["high"][is_bucket] = kind.keys(kind.from_text(high.drop_null()))[0]
        levels["feature"], levels["form"], levels["zone"] = feature, form, FIRST_ZONE
        levels["scale"], levels["room"] = plan.layout(feature[0], form[0])
        levels["shift"] = own["dropped_bits"].to_numpy()
        for faulty in np.unique(feature[is_bucket & (form == VALUES)]).tolist():
            yield Totals(faults={faulty: 1})
        yield counts if text is None else counts._replace(texts=Texts(identities(keys, ties), text))


def _rows(counts: PartialCounts, schema: CountSchema, names: SegmentNames, **more: Any) -> pa.Table:
    used, segment = renumber(counts.levels["segment"][counts.cells["level"]])
    values = [names[key] for key in counts.segments[used].tolist()]
    texts = [
        own.type.python_to_text([v[i] for v in values]) for i, own in enumerate(schema.segments)
    ]
    by_segment = [[own[row] for own in texts] for row in range(len(values))]
    if (folded := counts.by_fold()) is not counts:
        counts, (label, more["fold"]) = folded, np.divmod(folded.cells["label"], FOLDS)
    else:
        label = counts.cells["label"].copy()
    classes = pa.array(schema.class_type.python_to_text(counts.classes), pa.string())
    more |= {name: counts.cells[name].copy() for name in ("rows", "weight")}
    more["segment"] = pa.array(by_segment, ROW.field("segment").type).take(segment)
    more["class"] = classes.take(label)
    return pa.table([more.get(f.name, pa.nulls(len(segment), f.type)) for f in ROW], schema=ROW)


def _cells_of(rows: pa.Table, schema: CountSchema) -> tuple[PartialCounts, Segments]:
    """Each row as a cell with a level of its own, of which only the segment is filled in."""
    size, kind = len(rows), schema.class_type
    label, classes = kind.distinct(kind.from_text(rows["class"].combine_chunks()))
    if schema.entity and rows["fold"].null_count < size:
        label = label.astype(np.int32) * FOLDS + rows["fold"].to_numpy()
        classes = [InFold(name, fold) for name in classes for fold in range(FOLDS)]
    if DAY_COLUMN in rows.column_names:
        day = rows[DAY_COLUMN].to_numpy()
        days = int(day.max()) + 1
        label = label.astype(np.int32) * days + day
        classes = [OnDay(name, day) for name in classes for day in range(days)]

    def column(number: int) -> pa.Array:
        texts = pc.list_element(rows["segment"], FIRST_SEGMENT - number).combine_chunks()
        return schema.type_of(number).from_text(texts)

    segments = ByColumns(schema.segment_inputs)(schema, column, size)
    amounts = {own: rows[name].to_numpy() for own, name in zip(AMOUNTS, SUMMED, strict=True)}
    cells = records(CELL, size, level=np.arange(size), label=label, **amounts)
    levels = records(LEVEL, size, segment=segments.codes)
    return PartialCounts(levels, cells, segments.keys, classes), segments


def _type_numbers(schema: CountSchema) -> Array:
    """For each feature, a number that it shares with those of its type."""
    place: dict[ValueType, int] = {}
    return np.array([place.setdefault(own.type, len(place)) for own in schema.features], np.int64)
