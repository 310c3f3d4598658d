"""Each day's own scores as history stores them, and their mean over a window.

A window's held-out gain is the mean of its days', under one reading and one alpha. So a customer
is never used to predict itself on another day.
"""

import json
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from igspark.measures.arrays import Array, ratio, records
from igspark.measures.heldout import ALPHAS
from igspark.scoring.readings import READING, READING_NAMES, choose
from igspark.scoring.tables import FeatureTables
from igspark.warehouse.facts import DayFacts, all_tables, facts_of, places

# What adds up from day to day. For each reading, a table's `sums` hold these in this order.
SCALARS = ("rows", "given_away", "rarer")
WIDTH = len(SCALARS) + 2 * len(ALPHAS) + 1  # the last is 1 unless it copies another reading
CHOSEN = ("error", "reading", "alpha", "readings", "gives_away")


class DayScores(NamedTuple):
    facts: DayFacts
    readings: pa.ListArray  # for each table, the numbers of its readings
    sums: Array  # those readings × WIDTH
    design_effect: float

    @staticmethod
    def of(day: date, tables: FeatureTables) -> "DayScores":
        facts, own, readings = facts_of(day, tables), all_tables(tables), tables.readings
        table = places_of(readings, own)
        is_sound = readings["curve"]["rows"] == own["rows"][table]  # a text may be partly numbers
        is_sound &= ~np.isnan(facts.tables["gain"].to_numpy())[table]
        at = np.flatnonzero(is_sound)[np.argsort(table[is_sound], kind="stable")]
        readings, curve = readings.take(at), readings["curve"].take(at)
        sums = [curve[name] for name in (*SCALARS, "saving", "squares")]
        offsets = table[at].searchsorted(np.arange(len(own) + 1)).astype(np.int32)
        numbers = pa.ListArray.from_arrays(offsets, readings["reading"].copy())
        packed = np.column_stack([*sums, ~readings["copies"]]).astype(np.float32)
        return DayScores(facts, numbers, packed, tables.design_effect)

    def to_bytes(self) -> bytes:
        _, classes, unlabelled, table = self.facts
        sums = pa.FixedSizeListArray.from_arrays(self.sums.ravel(), WIDTH)
        table = table.append_column("readings", self.readings)
        table = table.append_column("sums", pa.ListArray.from_arrays(self.readings.offsets, sums))
        about = {"classes": classes, "unlabelled": unlabelled, "design_effect": self.design_effect}
        table, sink = (
            table.replace_schema_metadata({"day": json.dumps(about)}),
            pa.BufferOutputStream(),
        )
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_file(sink, table.schema, options=options) as file:
            file.write(table)
        return bytes(sink.getvalue())

    @staticmethod
    def from_bytes(day: date, content: bytes) -> "DayScores":
        table = pa.ipc.open_file(content).read_all()
        about, own = json.loads(table.schema.metadata[b"day"]), table.to_batches()[0]
        measures = table.drop_columns(["readings", "sums"]).replace_schema_metadata()
        return DayScores(
            DayFacts(day, about["classes"], about["unlabelled"], measures),
            own["readings"],
            own["sums"].flatten().flatten().to_numpy().reshape(-1, WIDTH),
            about["design_effect"],
        )


class MeanOfDays:
    """Days come newest first. A few on which a column leaked the label don't count for it."""

    def __init__(self) -> None:
        self.leaked = pa.array([], pa.string())  # the keys of such tables
        self._newest = np.zeros(0)  # each table's share of the label's entropy
        self._days = np.zeros((2, 0), int)  # by table: all, and those that were set aside
        self._aside: list[tuple[Array, Array, Array]] = []
        self.design_effects: list[float] = []
        self._keys = pa.array([], pa.string())
        self._sums = np.zeros((0, len(READING_NAMES), WIDTH), np.float32)

    def add(self, day: DayScores) -> None:
        keys = day.facts.tables["key"].combine_chunks()
        if (is_new := places(keys, self._keys) < 0).any():
            self._keys = pa.concat_arrays([self._keys, keys.filter(is_new)])
            self._sums = np.pad(self._sums, [(0, int(is_new.sum())), (0, 0), (0, 0)])
            self._days = np.pad(self._days, [(0, 0), (0, int(is_new.sum()))])
        gain, entropy, rows = (day.facts.tables[n].to_numpy() for n in ("gain", "entropy", "rows"))
        place, share = places(keys, self._keys), ratio(gain, entropy)
        if not self.design_effects:
            self._newest = np.append(share, np.nan)
        newest = self._newest[np.minimum(place, len(self._newest) - 1)]
        is_leak = (share > np.maximum(3 * newest, 0.25)) & (gain * rows > 30)
        self._days[:, place] += np.stack([np.ones_like(is_leak), is_leak])

        parent, reading = (
            day.readings.value_parent_indices().to_numpy(),
            day.readings.flatten().to_numpy(),
        )
        aside, table = is_leak[parent], place[parent]
        self._sums[table[~aside], reading[~aside]] += day.sums[~aside]
        self._aside.append((table[aside], reading[aside], day.sums[aside]))
        self.design_effects.append(day.design_effect)

    def put_into(self, tables: Array, keys: pa.Array) -> Array:
        """These TABLEs, with the mean in place of what their own readings came to."""
        is_usual = 2 * self._days[1] > self._days[0]  # then it is the newest day that is odd
        for table, reading, sums in self._aside:
            self._sums[table, reading] += sums * is_usual[table, None]
        self.leaked, self._aside = self._keys.filter((self._days[1] > 0) & ~is_usual), []
        place = places(keys, self._keys)
        for start in range(0, len(tables), 10_000):
            own, at = tables[start : start + 10_000], place[start : start + 10_000]
            table, reading = np.nonzero(self._sums[at, :, 0] * (at >= 0)[:, None])
            sums, rows = self._sums[at[table], reading], self._sums[at, :, 0].max(axis=1)
            readings = records(READING, len(table), table=table, reading=reading)
            curve, readings["copies"] = readings["curve"], sums[:, -1] == 0
            # On a day without some reading, it saved nothing.
            curve["rows"], curve["given_away"], curve["rarer"] = rows[table], *sums[:, 1:3].T
            curve["saving"], curve["squares"] = np.hsplit(sums[:, len(SCALARS) : -1], 2)
            chosen = choose(readings, len(own))
            own["saving"] = ratio(chosen["saving"], rows) * own["rows"]
            for name in CHOSEN:
                own[name] = chosen[name]
        return tables


def places_of(keyed: Array, tables: Array) -> Array:
    """For records that have a feature and a segment, the place of their table."""
    segments, features = np.unique(tables["segment"]), int(tables["feature"].max()) + 1
    wanted, keys = (
        segments.searchsorted(own["segment"]) * features + own["feature"] for own in (keyed, tables)
    )
    return places(pa.array(wanted), pa.array(keys))
