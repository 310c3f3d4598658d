"""What one pass over the rows is asked to count."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from igspark.counting.groupings import Grouping
from igspark.counting.histogram import ROOM, Zones
from igspark.counting.marks import Marks
from igspark.counting.partial import BINS, CATEGORY, REAL, VALUES, WHOLE
from igspark.counting.schema import COUNT, LABEL, VECTOR, WEIGHT, CountSchema
from igspark.measures.arrays import Array

MAX_CLASSES, MAX_SEGMENTS, MAX_TABLES = 1000, 10_000, 1 << 20
TEXT_BYTES = 1 << 24
Fetch = Callable[[int], pa.Array]  # a column of some rows, by input number


class Segments(NamedTuple):
    codes: Array  # each row's place in `keys`, or -1 to leave the row out
    keys: Array
    names: dict[int, tuple[Any, ...]]  # by key, if they have names


class Segmenter(Protocol):
    """Divides rows into segments: by columns, by a picked feature, or by a tree's nodes."""

    @property
    def inputs(self) -> Sequence[int]: ...

    def __call__(self, schema: CountSchema, column: Fetch, rows: int) -> Segments: ...


@dataclass(frozen=True)
class CountPlan:
    schema: CountSchema
    features: Sequence[int]
    exact: frozenset[int] = frozenset()  # numbers that are never put in buckets
    groupings: Mapping[int, Grouping] = field(default_factory=dict)  # features to count by group
    paired: Sequence[int] = ()  # if given, all pairs of these are counted, in place of `features`
    marks: Sequence[Marks] = ()
    viewed: frozenset[int] = frozenset()  # features to count in their further forms as well
    zones: Zones = field(default_factory=dict)
    refines: bool = True  # whether crowded buckets are worth a further pass
    segmenter: Segmenter | None = None
    max_segments: int | None = MAX_SEGMENTS  # with None, the segments have no totals of their own
    max_tables: int = MAX_TABLES  # features × segments
    pools: bool = False  # whether to count all the segments together as well
    splits_tables: bool = True  # whether a table's categories go to many shards, as an ID's must
    pools_lone: bool = False  # whether its reducer understands the REST of lone.py
    text_bytes: float = TEXT_BYTES  # of the values' texts, that a task keeps at a time
    padding: Sequence[int] = ()  # slots that get a table even if no vector has an entry there
    witnesses: Sequence[int] = ()  # inputs whose checksum shows which rows were seen

    def only(self, features: Iterable[int], **changes: Any) -> "CountPlan":
        features = sorted(features)
        return replace(self, features=features, padding=features, **changes)

    @property
    def feature_inputs(self) -> list[int]:
        return [VECTOR] if self.schema.vector_size else list(self.features)

    @property
    def context_inputs(self) -> list[int]:
        """The inputs that every counted feature needs beside it. A vector brings its slots."""
        return [n for n in self.context if n < 0 or not self.schema.vector_size]

    @property
    def context(self) -> list[int]:
        schema = self.schema
        roles = {LABEL: schema.label, WEIGHT: schema.weight_col, COUNT: schema.count_col}
        roles[schema.entity_input] = schema.entity
        numbers = [*filter(roles.get, roles), *self.witnesses, *self.paired]
        numbers += self.segmenter.inputs if self.segmenter else []
        return list(dict.fromkeys(numbers))

    def own_form(self, feature: int) -> int:
        is_text = self.schema.type_of(feature).family == "string"
        return VALUES if is_text or feature in self.exact or feature in self.groupings else BINS

    def layout(self, feature: int, form: int) -> tuple[int, int]:
        """The scale and the room of a table's levels."""
        if form == VALUES:
            return CATEGORY, 0
        return REAL if self.schema.type_of(feature, form).has_float_keys else WHOLE, ROOM

    def slot_layouts(self, slots: Array) -> dict[str, Array]:
        loose = np.isin(slots, [*self.exact, *self.groupings])
        return {
            "form": np.where(loose, VALUES, BINS),
            "scale": np.where(loose, CATEGORY, REAL),
            "room": ROOM * ~loose,
        }
