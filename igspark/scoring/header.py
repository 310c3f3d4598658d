"""What counts are about, how they add up, and the JSON in which that is stored."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from igspark.counting.schema import Attribute, CountSchema
from igspark.counting.values import ValueType
from igspark.errors import IgsparkError, listing
from igspark.scoring.options import KINDS, Options

VERSION = 2
HEADER_KEY = "igspark.counts"  # in the metadata of the `feature` column
STORED_OPTIONS = (
    *("label", "rank_by", "categorical", "numeric", "binning", "bins", "missing"),
    *("weight_col", "count_col", "segment_by", "label_bins", "label_case", "entity_col"),
    *("min_bin_share", "cuts", "special_values", "positive"),
)


@dataclass(frozen=True)
class Header:
    schema: CountSchema
    options: Options  # as counted, which are also the defaults for scoring
    empty: frozenset[str] = frozenset()  # features with no value yet, whose type is only a guess
    unaddable: str = ""  # why these counts must not be added to others
    rows: int | None = None  # the sum of the stored `rows`, by which a lost file shows

    def to_json(self) -> str:
        schema = self.schema
        subject = {
            "features": [attribute_to_plain(own) for own in schema.features],
            "label": schema.label and attribute_to_plain(schema.label),
            "segments": [attribute_to_plain(own) for own in schema.segments],
            "label_cuts": schema.label_cuts,
            "weight_col": schema.weight_col,
            "count_col": schema.count_col,
            "case_sensitive": schema.case_sensitive,
            "entity": schema.entity and attribute_to_plain(schema.entity),
            "time_zone": schema.time_zone,
            "empty": sorted(self.empty),
            "unaddable": self.unaddable,
        }
        options = {name: getattr(self.options, name) for name in STORED_OPTIONS}
        stored = {"version": VERSION, "subject": subject, "options": options, "rows": self.rows}
        return json.dumps(stored, default=str)

    @staticmethod
    def from_json(text: str | None, path: str) -> "Header":
        if text is None:
            raise IgsparkError(f"{path} does not hold igspark counts. Give a path that write got.")
        stored = json.loads(text)
        if stored["version"] > VERSION:
            raise IgsparkError(f"{path} holds counts from a newer igspark. Upgrade igspark.")
        own = stored["subject"]
        schema = CountSchema(
            [attribute_from_plain(feature) for feature in own["features"]],
            attribute_from_plain(own["label"]),
            [attribute_from_plain(segment) for segment in own["segments"]],
            own["label_cuts"],
            weight_col=own["weight_col"],
            count_col=own["count_col"],
            case_sensitive=own["case_sensitive"],
            entity=own.get("entity") and attribute_from_plain(own["entity"]),
            time_zone=own.get("time_zone", ""),
        )
        given = stored["options"]
        if stored["version"] == 1 and given["rank_by"] == "adjusted_gain":
            del given["rank_by"]  # that was the default, not a choice
        options = Options(**{name: given[name] for name in STORED_OPTIONS if name in given})
        return Header(
            schema, options, frozenset(own["empty"]), own["unaddable"], stored.get("rows")
        )

    def __add__(self, other: "Header") -> "Header":
        """Refuses counts that don't add up."""
        if self.unaddable or other.unaddable:
            raise IgsparkError(f"These counts can't be added: {self.unaddable or other.unaddable}.")
        for (what, mine), theirs in zip(self._fixed.items(), other._fixed.values(), strict=True):
            if self._fold(repr(mine)) != self._fold(repr(theirs)):
                raise IgsparkError(
                    f"These counts were made with different {what}: {mine!r} and {theirs!r}. "
                    "Count both the same way."
                )
        zones = {self.schema.time_zone, other.schema.time_zone} - {""}
        if len(zones) > 1:
            raise IgsparkError(
                f"These counts are in different time zones: {listing(sorted(zones))}. "
                "Count both under one spark.sql.session.timeZone."
            )
        features = {self._fold(feature.name): feature for feature in self.schema.features}
        if len(features) < len(self.schema.features):
            raise IgsparkError("These counts have columns that differ only in case. Rename one.")
        filled = set(self._filled)
        for feature in other.schema.features:
            key, has_values = self._fold(feature.name), feature.name not in other.empty
            if has_values or key not in features:
                features[key] = _wider(features[key], feature) if key in filled else feature
            filled.update([key] * has_values)
        mine, theirs = ((own.schema.label, *own.schema.segments) for own in (self, other))
        label, *segments = map(_wider, mine, theirs)
        kinds = {k: getattr(self.options, k) + getattr(other.options, k) for k in KINDS}
        kinds["numeric"] = tuple(n for n in kinds["numeric"] if n not in kinds["categorical"])
        return Header(
            replace(
                self.schema,
                features=list(features.values()),
                label=label,
                segments=segments,
                time_zone="".join(zones),
            ),
            self.options.changed({kind: list(dict.fromkeys(own)) for kind, own in kinds.items()}),
            frozenset(own.name for key, own in features.items() if key not in filled),
        )

    def without(self, names: Sequence[str]) -> "Header":
        gone = set(map(self._fold, names))
        features = [own for own in self.schema.features if self._fold(own.name) not in gone]
        kinds = {
            k: [n for n in getattr(self.options, k) if self._fold(n) not in gone] for k in KINDS
        }
        schema, options = replace(self.schema, features=features), self.options.changed(kinds)
        return replace(self, schema=schema, options=options, rows=None)

    @property
    def _filled(self) -> dict[str, Attribute]:
        return {self._fold(f.name): f for f in self.schema.features if f.name not in self.empty}

    @property
    def _fixed(self) -> dict[str, Any]:
        schema = self.schema
        return {
            "labels": schema.label_name,
            "label_bins": schema.label_cuts and [str(cut) for cut in schema.label_cuts],
            "label_case": "fold" if self.options.label_case == "fold" else "keep",
            "weight_col": schema.weight_col,
            "entity_col": schema.entity and schema.entity.name,
            "segment_by": [segment.name for segment in schema.segments],
        }

    def _fold(self, name: str) -> str:
        return name if self.schema.case_sensitive else name.lower()


def attribute_to_plain(attribute: Attribute) -> list[Any]:
    name, kind = attribute
    return [name, [kind.family, kind.precision, kind.scale]]


def attribute_from_plain(plain: list[Any]) -> Attribute:
    name, (family, precision, scale) = plain
    return Attribute(name, ValueType(family, precision, scale))


def _wider(mine: Any, theirs: Any) -> Attribute:
    a, b = mine.type, theirs.type
    if a.family != b.family:
        raise IgsparkError(
            f"These counts can't be added: {mine.name!r} is {a.family} in one and {b.family} in "
            "the other. Cast it to one type, and count again."
        )
    scale, digits = max(a.scale, b.scale), max(a.precision - a.scale, b.precision - b.scale)
    return Attribute(mine.name, ValueType(a.family, min(38, digits + scale), scale))
