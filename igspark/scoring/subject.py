"""What was counted: the features, the label and the segments, by name and type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.columns import Names
from igspark.counting.values import ValueType
from igspark.errors import IgsparkError
from igspark.measures.arrays import Array
from igspark.report.text import bin_names
from igspark.scoring.options import Options


class Field(NamedTuple):
    name: str
    type: ValueType


class Kinds(NamedTuple):
    """Features by number. One in neither `categorical` nor `numeric` is judged by its values."""

    categorical: frozenset[int]
    numeric: frozenset[int]
    named: frozenset[int]  # categorical on the user's word, so never an identifier
    whole: frozenset[int]  # whole numbers that might be keys

    @staticmethod
    def settled(is_numeric: Sequence[bool]) -> "Kinds":
        """Kinds that are already decided, given for each feature in order."""
        numeric = frozenset(number for number, own in enumerate(is_numeric) if own)
        return Kinds(frozenset(range(len(is_numeric))) - numeric, numeric, frozenset(), frozenset())


@dataclass(frozen=True)
class Subject:
    features: Sequence[Field]
    label: Field
    segments: Sequence[Field] = ()
    label_cuts: Sequence[Any] | None = None
    weight_col: str | None = None
    count_col: str | None = None
    case_sensitive: bool = False
    is_vector: bool = False
    empty: Sequence[str] = ()  # features with no value yet, whose type is no more than a guess
    unaddable: str = ""  # why these counts must not be added to others

    @property
    def names(self) -> Names:
        return Names([feature.name for feature in self.features], self.case_sensitive)

    @property
    def class_type(self) -> ValueType:
        """Under `label_bins` a class is the number of a bin."""
        return self.label.type if self.label_cuts is None else ValueType("integer")

    def class_names(self, classes: Sequence[Any]) -> list[Any]:
        if self.label_cuts is None:
            return list(classes)
        names = bin_names(self.label_cuts)
        return [names[number] for number in classes]

    def kinds(self, options: Options, among: Names | None = None) -> Kinds:
        """Kinds as far as types and options settle them. Names may be of any column `among`."""
        names = self.names
        for option in ("categorical", "numeric"):
            (among or names).match(getattr(options, option), f"The {option} column")
        named = names.match(options.categorical, "", required=False)
        numeric = names.match(options.numeric, "", required=False)
        for number in named.keys() & numeric.keys():  # a name outweighs a pattern
            if named[number] == numeric[number]:
                name = self.features[number].name
                raise IgsparkError(f"{name!r} is in both categorical and numeric. Keep it in one.")
            del (numeric if named[number] else named)[number]
        if self.is_vector:
            return Kinds(frozenset(named), frozenset(numeric), frozenset(named), frozenset())

        categorical, binned, whole = set(named), set(), set()
        for number, (name, kind) in enumerate(self.features):
            if kind.family == "string" and numeric.get(number):
                raise IgsparkError(
                    f"{name!r} holds text, so it can't be numeric. Cast it to a number first."
                )
            if number in named:
                continue
            if kind.family == "string" or (kind.family == "boolean" and number not in numeric):
                categorical.add(number)
            elif number in numeric or not kind.is_whole:
                binned.add(number)
            else:
                whole.add(number)
        return Kinds(frozenset(categorical), frozenset(binned), frozenset(named), frozenset(whole))

    def plus(self, other: "Subject") -> "Subject":
        """What the sum of both counts is about. Refuses counts that don't add up."""
        differences = {
            "labels": (self.label.name, other.label.name),
            "label_bins": tuple(
                s.label_cuts and [str(cut) for cut in s.label_cuts] for s in (self, other)
            ),
            "weight_col": (self.weight_col, other.weight_col),
            "segment_by": tuple([segment.name for segment in s.segments] for s in (self, other)),
        }
        if self.unaddable or other.unaddable:
            raise IgsparkError(f"These counts can't be added: {self.unaddable or other.unaddable}.")
        for what, (mine, theirs) in differences.items():
            if self._fold(repr(mine)) != self._fold(repr(theirs)):
                raise IgsparkError(
                    f"These counts were made with different {what}: {mine!r} and {theirs!r}. "
                    "Count both the same way."
                )
        features = {self._fold(feature.name): feature for feature in self.features}
        if len(features) < len(self.features):
            raise IgsparkError(
                "These counts have columns that differ only in letter case. Rename one."
            )
        empty = {self._fold(name) for name in self.empty}
        for feature in other.features:
            key, has_values = self._fold(feature.name), feature.name not in other.empty
            if key not in features or (key in empty and has_values):
                features[key] = feature
                empty = empty - {key} if has_values else empty | {key}
            elif has_values:
                features[key] = _wider(features[key], feature)
        segments = [_wider(*both) for both in zip(self.segments, other.segments, strict=True)]
        label = _wider(self.label, other.label)
        still_empty = [features[key].name for key in sorted(empty)]
        return replace(
            self,
            features=list(features.values()),
            label=label,
            segments=segments,
            empty=still_empty,
        )

    def retyped(self, other: "Subject") -> list[str]:
        """The features whose type differs from the other's by more than width."""
        families = {
            self._fold(f.name): f.type.family for f in other.features if f.name not in other.empty
        }
        filled = (feature for feature in self.features if feature.name not in self.empty)
        return [
            name
            for name, kind in filled
            if families.get(self._fold(name), kind.family) != kind.family
        ]

    def label_cut_keys(self) -> Array | None:
        if self.label_cuts is None:
            return None
        return np.array([self.label.type.key_at_most(cut) for cut in self.label_cuts], np.int64)

    def _fold(self, name: str) -> str:
        return name if self.case_sensitive else name.lower()


def _wider(mine: Field, theirs: Field) -> Field:
    if mine.type == theirs.type:
        return mine
    a, b = mine.type, theirs.type
    if a.family != b.family:
        raise IgsparkError(
            f"These counts can't be added: {mine.name!r} is {a.family} in one and {b.family} in "
            "the other. Cast it to one type, and count again."
        )
    scale = max(a.scale, b.scale)
    digits = max(a.precision - a.scale, b.precision - b.scale)
    return Field(mine.name, ValueType(a.family, min(38, digits + scale), scale))
