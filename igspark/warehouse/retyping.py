"""One type for each column over all the days of a window."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from igspark.counting.schema import FLOAT, STRING, Attribute
from igspark.counting.values import ValueType
from igspark.errors import listing, notify
from igspark.scoring.counts import Counts
from igspark.scoring.stored import ROW, totals_of, view_name


def other_type(counts: Counts, newest: Counts) -> str:
    """Says so if a day's label or a segment column has a type that can't join the newest's."""
    roles = ((own.header.schema.label, *own.header.schema.segments) for own in (counts, newest))
    for then, now in zip(*roles, strict=True):
        are_numbers = then and now and then.type.is_number and now.type.is_number
        if then and now and then.type.family != now.type.family and not are_numbers:
            return f"{now.name!r} was {then.type.family}, and is now {now.type.family}"
    return ""


def in_one_type(days: Sequence[Counts], notices: list[str]) -> list[Counts]:
    """Newest first. Stored values are text, so only the days' headers have to change."""
    types: dict[str, list[ValueType]] = {}
    for header in (own.header for own in days):
        schema = header.schema
        for name, kind in (*filter(None, [schema.label]), *schema.segments, *schema.features):
            if name not in header.empty:
                types.setdefault(name.lower(), []).append(kind)
    mixed = {key: own for key, own in types.items() if len({kind.family for kind in own}) > 1}
    features = {name.lower(): name for own in days for name, _ in own.header.schema.features}
    common = {key: FLOAT for key, own in mixed.items() if all(kind.is_number for kind in own)}
    for key in (mixed.keys() - common.keys()) & features.keys():
        if not any(own.is_moment for own in mixed[key]) and not _has_buckets(days, key):
            common[key] = STRING
        elif all(own.is_number or own == STRING for own in mixed[key]):
            read = [_as_numbers(own, key) for own in days]
            if None not in read:
                days, common[key] = [own for own in read if own], FLOAT
    if apart := [features[key] for key in mixed if key in features and key not in common]:
        notify(
            notices,
            f"The type of {listing(apart)} has changed, so days with the old type are left out of "
            "its scores.",
        )

    def typed(column: Attribute) -> Attribute:
        return column._replace(type=common.get(column.name.lower(), column.type))

    def retyped(counts: Counts, zone: str) -> Counts:
        own, gone = counts.header.schema, {name.lower() for name in apart}
        schema = replace(
            own,
            features=list(map(typed, own.features)),
            label=own.label and typed(own.label),
            segments=list(map(typed, own.segments)),
            time_zone=zone,  # a day in another zone is here only because its rows have expired
        )
        odd = [
            name
            for name, kind in own.features
            if name.lower() in gone and kind.family != mixed[name.lower()][0].family
        ]
        return replace(counts, header=replace(counts.header, schema=schema)).without(odd)

    return [retyped(own, days[0].header.schema.time_zone) for own in days]


def _as_numbers(counts: Counts, key: str) -> Counts | None:
    """With this column as the numbers that it spells, if it is text. None if some are words."""
    names = [
        name
        for name, kind in counts.header.schema.features
        if name.lower() == key and kind == STRING
    ]
    if not names or names[0] in counts.header.empty:
        return counts
    rows = counts.rows
    numbers = rows.filter(pc.equal(rows["feature"], view_name(names[0], "number")))
    if pc.sum(numbers["rows"]).as_py() != totals_of(rows, counts.header.schema).rows:
        return None
    for name, value in (("feature", names[0]), ("reading", None)):
        same = pa.repeat(pa.scalar(value, pa.string()), len(numbers))
        numbers = numbers.set_column(ROW.names.index(name), name, same)
    rest = counts.without(names)
    return replace(rest, header=counts.header, rows=pa.concat_tables([rest.rows, numbers]))


def _has_buckets(days: Sequence[Counts], key: str) -> bool:
    names = [key, view_name(key, "number")]
    in_buckets = F.lower("feature").isin(names) & (F.col("dropped_bits") > 0)
    buckets = (own.rows["feature"].filter(pc.greater(own.rows["dropped_bits"], 0)) for own in days)
    return any(
        pc.any(pc.is_in(pc.utf8_lower(own), pa.array(names))).as_py() for own in buckets
    ) or any(frame.where(in_buckets).head() for own in days for frame in own.frames)
