"""The facts of some days side by side. In each array, day 0 is the newest."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from igspark.warehouse.facts import ALL, MEASURES, DayFacts, places

WATCHED_CLASSES = 20


class Series:
    def __init__(self, facts: Sequence[DayFacts], positive: str) -> None:
        self.days = np.array([own.day for own in facts], "datetime64[D]")
        self.segments = list(dict.fromkeys([ALL, *(key for own in facts for key in own.classes)]))
        sizes = sum((Counter(own.classes.get(ALL, {})) for own in facts), Counter[str]())
        commonest = (name for name, _ in sizes.most_common(WATCHED_CLASSES))
        self.classes = list(dict.fromkeys([positive, *commonest]))

        # Segments × days, with NaN for a day whose totals are not known.
        self.by_class = np.full((len(self.segments), len(facts), len(self.classes)), np.nan)
        self.labelled, self.unlabelled = np.full((2, *self.by_class.shape[:2]), np.nan)
        for day, own in enumerate(facts):
            if own.classes:
                counts = [own.classes.get(key, {}) for key in self.segments]
                self.by_class[:, day] = [[n.get(name, 0) for name in self.classes] for n in counts]
                self.labelled[:, day] = [sum(rows.values()) for rows in counts]
                self.unlabelled[:, day] = [own.unlabelled.get(key, 0) for key in self.segments]

        # Tables × days, with NaN where a day has no such table.
        known, found = facts[0].tables, []
        for own in facts:
            is_new = places(own.tables["key"], known["key"].combine_chunks()) < 0
            known = pa.concat_tables([known, own.tables.filter(is_new)]) if is_new.any() else known
            found.append(places(own.tables["key"], known["key"].combine_chunks()))
        self.keys = known["key"].combine_chunks()
        self.feature, self.segment = known["feature"].to_pylist(), known["segment"].to_pylist()
        self.measures = {name: np.full((len(known), len(facts)), np.nan, "f4") for name in MEASURES}
        for day, (own, place) in enumerate(zip(facts, found, strict=True)):
            for name, values in self.measures.items():
                values[place, day] = own.tables[name].to_numpy()

    def presence(self) -> dict[str, np.ndarray]:
        """For each feature, whether each day has it."""
        spelled, found = dict[str, str](), dict[str, np.ndarray]()
        for name, has in zip(self.feature, self.measures["rows"] > 0, strict=True):
            name = spelled.setdefault(name.lower(), name)
            found[name] = found.get(name, has) | has
        return found
