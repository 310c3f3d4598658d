"""The stored form of counts: one row per segment, feature, value and class. See docs/counts.md."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.context import ByColumns
from igspark.counting.histogram import FIRST_ZONE
from igspark.counting.partial import CATEGORY, LEVEL, MISSING, PartialCounts
from igspark.counting.plan import CountPlan, Segments
from igspark.counting.schema import FIRST_SEGMENT, STRING, CountSchema
from igspark.counting.texts import Texts
from igspark.counting.totals import Totals
from igspark.counting.values import ValueType, identities
from igspark.measures.arrays import Array, members, records, renumber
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
    }
)
SUMMED = ("rows", "weight", "weight_squared")
SegmentNames = Mapping[int, tuple[Any, ...]]


def totals_to_rows(totals: Totals, schema: CountSchema) -> pa.Table:
    squares = totals.counts.cells["squares"].copy()
    return _rows(totals.counts, schema, totals.names, weight_squared=squares)


def counts_to_rows(counts: PartialCounts, schema: CountSchema, names: SegmentNames) -> pa.Table:
    tables, (types, type_of) = [ROW.empty_table()], _types(schema)
    features = pa.array([feature.name for feature in schema.features], pa.string())
    for number, part in counts.split(type_of[counts.levels["feature"]]):
        kind, levels, level = types[number], part.levels, part.cells["level"].copy()
        text = part.texts.of(part.identities)
        # A refined bucket's shift means nothing outside its zone, so it is stored as the least.
        shift = np.where(levels["zone"] == FIRST_ZONE, levels["shift"], levels["shift"] > 0)
        low, high = (kind.to_text(kind.decode(levels[end], text)) for end in ("low", "high"))
        columns = {
            "feature": features.take(levels["feature"][level]),
            "value": low.take(pa.array(level, mask=~part.known[level])),
            "value_high": high.take(pa.array(level, mask=(levels["low"] == levels["high"])[level])),
            "dropped_bits": shift[level].astype(np.int32),
        }
        tables.append(_rows(part, schema, names, **columns))
    return pa.concat_tables(tables)


def totals_of(rows: pa.Table, schema: CountSchema) -> Totals:
    """From the rows that have no feature."""
    counts, segments = _cells_of(rows, schema)
    counts.levels["role"] = MISSING
    return Totals(counts.merged(), segments.names)


def counts_of(rows: pa.Table, plan: CountPlan) -> Iterator[PartialCounts | Totals]:
    """The rows of the plan's features, or the fault that keeps them from being read."""
    schema, wanted, (kinds, type_of) = plan.schema, set(plan.features), _types(plan.schema)
    code, names = STRING.distinct(rows["feature"].combine_chunks())
    known = schema.names
    numbers = [-1 if name is None else known.find(name, "Stored column") for name in names]
    feature = np.array([number if number in wanted else -1 for number in numbers], np.int32)[code]
    layouts = np.array([plan.layout(number) for number in range(len(schema.features))])
    for number, at in members(np.append(type_of + 1, 0)[feature]):
        if not number:
            continue
        own, kind = rows.take(at), kinds[number - 1]
        counts, value = _cells_of(own, schema)[0], own["value"].combine_chunks()
        codes, keys, text, ties = kind.code(kind.from_text(value))
        levels, high = counts.levels, own["value_high"].combine_chunks()
        levels["low"], levels["role"] = np.append(keys, 0)[codes], codes == len(keys)
        levels["tie"] = np.append(np.broadcast_to(ties, len(keys)), 0)[codes]
        levels["high"], is_bucket = levels["low"], high.is_valid().to_numpy(False)
        levels["high"][is_bucket] = kind.keys(kind.from_text(high.drop_null()))[0]
        levels["feature"], levels["zone"] = feature[at], FIRST_ZONE
        levels["scale"], levels["room"] = layouts[feature[at]].T
        levels["shift"] = own["dropped_bits"].to_numpy()
        for faulty in np.unique(feature[at][is_bucket & (levels["scale"] == CATEGORY)]).tolist():
            yield Totals(faults={faulty: 1})
        yield counts if text is None else counts._replace(texts=Texts(identities(keys, ties), text))


def _rows(counts: PartialCounts, schema: CountSchema, names: SegmentNames, **more: Any) -> pa.Table:
    used, segment = renumber(counts.levels["segment"][counts.cells["level"]])
    values = [names[key] for key in counts.segments[used].tolist()]
    texts = [
        own.type.python_to_text([v[i] for v in values]) for i, own in enumerate(schema.segments)
    ]
    by_segment = [[own[row] for own in texts] for row in range(len(values))]
    classes = pa.array(schema.class_type.python_to_text(counts.classes), pa.string())
    more |= {name: counts.cells[name].copy() for name in ("rows", "weight")}
    more["segment"] = pa.array(by_segment, ROW.field("segment").type).take(segment)
    more["class"] = classes.take(counts.cells["label"].copy())
    return pa.table([more.get(f.name, pa.nulls(len(segment), f.type)) for f in ROW], schema=ROW)


def _cells_of(rows: pa.Table, schema: CountSchema) -> tuple[PartialCounts, Segments]:
    """Each row as a cell with a level of its own, of which only the segment is filled in."""
    size, kind = len(rows), schema.class_type
    label, classes = kind.distinct(kind.from_text(rows["class"].combine_chunks()))

    def column(number: int) -> pa.Array:
        texts = pc.list_element(rows["segment"], FIRST_SEGMENT - number).combine_chunks()
        return schema.type_of(number).from_text(texts)

    segments = ByColumns(schema.segment_inputs)(schema, column, size)
    amounts = {own: rows[name].to_numpy() for own, name in zip(AMOUNTS, SUMMED, strict=True)}
    cells = records(CELL, size, level=np.arange(size), label=label, **amounts)
    levels = records(LEVEL, size, segment=segments.codes)
    return PartialCounts(levels, cells, segments.keys, classes), segments


def _types(schema: CountSchema) -> tuple[list[ValueType], Array]:
    """The distinct types, and each feature's place among them."""
    place: dict[ValueType, int] = {}
    places = [place.setdefault(feature.type, len(place)) for feature in schema.features]
    return list(place), np.array(places, np.int64)
