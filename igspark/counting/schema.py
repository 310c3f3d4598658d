"""What is counted: the features, the label and the segments, by name and type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from igspark.counting.columns import Names
from igspark.counting.partial import BINS, VALUES
from igspark.counting.values import ValueType
from igspark.text import bin_names

# Inputs are numbered: features from 0 up, and columns with another role from -1 down.
LABEL, WEIGHT, COUNT, VECTOR, ENTITY, FIRST_SEGMENT = range(-1, -7, -1)
FLOAT, INTEGER, STRING = ValueType("float"), ValueType("integer"), ValueType("string")


class Attribute(NamedTuple):
    name: str
    type: ValueType


@dataclass(frozen=True)
class Slots(Sequence[Attribute]):
    """The features in a vector. There may be millions, so each is made only when asked for."""

    vector: str
    size: int
    named: Mapping[int, str]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, slot: Any) -> Any:
        slot = range(self.size)[slot]
        return Attribute(self.named.get(slot) or f"{self.vector}_{slot}", FLOAT)


@dataclass(frozen=True)
class CountSchema:
    features: Sequence[Attribute]
    label: Attribute | None
    segments: Sequence[Attribute] = ()
    label_cuts: Sequence[Any] | None = None
    folds_label_case: bool = False
    weight_col: str | None = None
    count_col: str | None = None
    case_sensitive: bool = False
    entity: Attribute | None = None
    entity_input: int = ENTITY  # or a feature that turned out to be one
    time_zone: str = ""  # in which timestamps have their hours and days, if there are any

    @property
    def names(self) -> Names:
        return Names([feature.name for feature in self.features], self.case_sensitive)

    @property
    def vector_size(self) -> int:
        return len(self.features) if isinstance(self.features, Slots) else 0

    @property
    def segment_inputs(self) -> list[int]:
        return [FIRST_SEGMENT - place for place in range(len(self.segments))]

    @property
    def label_name(self) -> str:
        return self.label.name if self.label else ""

    @property
    def class_type(self) -> ValueType:
        """Under `label_bins` a class is the number of a bin."""
        return self.label.type if self.label and self.label_cuts is None else INTEGER

    def class_names(self, classes: Sequence[Any]) -> list[Any]:
        if self.label_cuts is None:
            return list(classes)
        names = bin_names(self.label_cuts)
        return [names[number] for number in classes]

    def type_of(self, number: int, form: int = VALUES) -> ValueType:
        if form > BINS:
            return INTEGER
        if number <= FIRST_SEGMENT:
            return self.segments[FIRST_SEGMENT - number].type
        if number == LABEL and self.label:
            return self.label.type
        if number == ENTITY and self.entity:
            return self.entity.type
        kind = FLOAT if number < 0 or self.vector_size else self.features[number].type
        return FLOAT if form == BINS and kind == STRING else kind
