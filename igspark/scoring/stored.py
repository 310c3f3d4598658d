"""The stored form of counts: one row per segment, feature, value and class. See docs/counts.md."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.context import ByColumns
from igspark.counting.histogram import FIRST_ZONE
from igspark.counting.kernel import level_layout
from igspark.counting.request import Request, Totals
from igspark.counting.tally import LEVEL, Tally
from igspark.counting.values import TEXT, ValueType
from igspark.errors import IgsparkError
from igspark.measures.arrays import Array, members, records
from igspark.measures.sums import CELL
from igspark.scoring.options import Options
from igspark.scoring.subject import Field, Subject

VERSION = 1
HEADER_KEY = "igspark.counts"  # in the metadata of the `feature` column
SCHEMA = pa.schema(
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


def header(subject: Subject, options: Options) -> str:
    return json.dumps(
        {"version": VERSION, "subject": vars(subject), "options": asdict(options)}, default=str
    )


def parse_header(text: str | None, path: str) -> tuple[Subject, Options]:
    if text is None:
        raise IgsparkError(
            f"{path} does not hold igspark counts. Give the path that Counts.write got."
        )
    stored = json.loads(text)
    if stored["version"] > VERSION:
        raise IgsparkError(
            f"{path} holds counts in format {stored['version']}, from a newer igspark. "
            "Upgrade igspark."
        )

    def field(name: str, kind: list[Any]) -> Field:
        return Field(name, ValueType(*kind))

    subject = stored["subject"] | {"label": field(*stored["subject"]["label"])}
    subject |= {key: [field(*each) for each in subject[key]] for key in ("features", "segments")}
    return Subject(**subject), Options(**stored["options"])


def totals_to_rows(totals: Totals, subject: Subject) -> pa.Table:
    amounts = np.array(list(totals.cells.values())).reshape(-1, 3)
    columns = {
        "segment": _segment_texts([segment for segment, _ in totals.cells], subject),
        "class": subject.class_type.python_to_text([label for _, label in totals.cells]),
        "rows": amounts[:, 0].astype(np.int64),
        "weight": amounts[:, 1],
        "weight_squared": amounts[:, 2],
    }
    return _table(columns, len(amounts))


def tally_to_rows(tally: Tally, subject: Subject) -> Iterator[pa.Table]:
    types, type_of = _types(subject)
    for number, part in tally.split(type_of[tally.levels["feature"]]):
        kind, levels = types[number], part.levels
        level = np.ascontiguousarray(part.cells["level"])
        known = pa.array(level, mask=levels["missing"][level])
        ranged = pa.array(level, mask=(levels["low"] == levels["high"])[level])
        names = pa.array([feature.name for feature in subject.features], pa.string())
        classes = pa.array(subject.class_type.python_to_text(part.classes), pa.string())
        # A refined bucket's shift means nothing outside its zone, so it is stored as the least.
        shift = np.where(levels["zone"] == FIRST_ZONE, levels["shift"], levels["shift"] > 0)
        columns = {
            "segment": _segment_texts(part.segments, subject).take(levels["segment"][level]),
            "feature": names.take(levels["feature"][level]),
            "value": kind.to_text(kind.decode(levels["low"], part.text)).take(known),
            "value_high": kind.to_text(kind.decode(levels["high"], part.text)).take(ranged),
            "dropped_bits": shift[level].astype(np.int32),
            "class": classes.take(np.ascontiguousarray(part.cells["label"])),
            "rows": np.ascontiguousarray(part.cells["rows"]),
            "weight": np.ascontiguousarray(part.cells["weight"]),
        }
        yield _table(columns, len(level))


def from_rows(
    rows: pa.RecordBatch, subject: Subject, request: Request, totals: Totals
) -> Iterator[Tally]:
    """The stored rows of the requested features as tallies. Their totals are added to `totals`."""
    column = dict(zip(SCHEMA.names, rows.columns, strict=False))
    label, classes = subject.class_type.distinct(subject.class_type.from_text(column["class"]))
    segment, segments = np.zeros(len(rows), np.int32), [()]
    if subject.segments:
        types = {place: field.type for place, field in enumerate(subject.segments)}
        segment, segments = ByColumns(types)(
            lambda i: types[i].from_text(pc.list_element(column["segment"], i)), len(rows)
        )
    amounts = [
        column[name].to_numpy(zero_copy_only=False) for name in ("rows", "weight", "weight_squared")
    ]

    name_code, names = ValueType("string").distinct(column["feature"])
    for row in np.flatnonzero(column["feature"].is_null().to_numpy(zero_copy_only=False)):
        key = segments[segment[row]], classes[label[row]]
        totals.add(Totals({key: np.array([own[row] for own in amounts], float)}))

    known_names, wanted = subject.names, set(request.features)
    numbers = [-1 if name is None else known_names.find(name, "Stored column") for name in names]
    feature = np.array([number if number in wanted else -1 for number in numbers], np.int64)[
        name_code
    ]
    layouts = np.array([level_layout(request, number) for number in range(len(subject.features))])
    kinds, type_of = _types(subject)
    for number, at in members(np.where(feature < 0, len(kinds), type_of[feature])):
        if number == len(kinds):
            continue
        kind, value = kinds[number], column["value"].take(at)
        low, missing, text = _keys(kind, value)
        high = _keys(kind, pc.coalesce(column["value_high"].take(at), value))[0]
        levels = records(
            LEVEL, len(at), feature=feature[at], segment=segment[at], low=low, high=high
        )
        levels["scale"], levels["room"] = layouts[feature[at]].T
        levels["zone"], levels["missing"] = FIRST_ZONE, missing
        levels["shift"] = np.where(
            levels["room"] > 0, column["dropped_bits"].take(at).to_numpy(), 0
        )
        cells = records(
            CELL,
            len(at),
            level=np.arange(len(at)),
            label=label[at],
            rows=amounts[0][at],
            weight=amounts[1][at],
        )
        used, cells["label"] = np.unique(cells["label"], return_inverse=True)
        yield Tally(levels, text, cells, segments, [classes[code] for code in used])


def _keys(kind: ValueType, text: pa.Array) -> tuple[Array, Array, pa.Array]:
    codes, keys, exact = kind.code(kind.from_text(text))
    missing = codes == len(keys)
    own = pa.nulls(len(codes), TEXT) if exact is None else exact.take(pa.array(codes, mask=missing))
    return np.append(keys, 0)[codes], missing, own


def _types(subject: Subject) -> tuple[list[ValueType], Array]:
    """The distinct types, and each feature's place among them."""
    place: dict[ValueType, int] = {}
    places = [place.setdefault(feature.type, len(place)) for feature in subject.features]
    return list(place), np.array(places)


def _segment_texts(segments: list[Any], subject: Subject) -> pa.Array:
    texts = [
        field.type.python_to_text([own[i] for own in segments])
        for i, field in enumerate(subject.segments)
    ]
    rows = [[own[row] for own in texts] for row in range(len(segments))]
    return pa.array(rows, SCHEMA.field("segment").type)


def _table(columns: Mapping[str, Any], rows: int) -> pa.Table:
    return pa.table(
        [columns.get(field.name, pa.nulls(rows, field.type)) for field in SCHEMA], schema=SCHEMA
    )
