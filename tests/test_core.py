"""The NumPy core, with no Spark: counts merge to one answer, and sums over shards add up."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from igspark.counting.blocks import packed, unpacked
from igspark.counting.context import ByColumns
from igspark.counting.feeds import Batch
from igspark.counting.hashing import hash_texts
from igspark.counting.partial import PartialCounts
from igspark.counting.plan import CountPlan
from igspark.counting.schema import (
    FIRST_SEGMENT,
    FLOAT,
    INTEGER,
    LABEL,
    STRING,
    WEIGHT,
    Attribute,
    CountSchema,
)
from igspark.counting.task import count_task
from igspark.measures.gain import measure
from igspark.measures.sums import summarize
from igspark.scoring.summary import TableSums
from tests.support import gain_of

seeded = settings(max_examples=20, deadline=None, derandomize=True, database=None)
SCHEMA = CountSchema(
    [Attribute(*own) for own in zip("abcd", (STRING, INTEGER, FLOAT, INTEGER), strict=True)],
    Attribute("y", STRING),
    [Attribute("s", INTEGER)],
    weight_col="w",
)
PLAN = CountPlan(SCHEMA, range(4), segmenter=ByColumns([FIRST_SEGMENT]))


def random_rows(rng):
    rows = int(rng.choice([5, 300, 30_000]))

    def gappy(values):
        return pa.array(values, mask=rng.random(rows) < rng.choice([0, 0.2]))

    return {
        0: gappy((rng.zipf(1.3, rows) % 3000).astype(str)),
        1: gappy(rng.integers(-3, 40, rows)),
        2: gappy(rng.normal(size=rows) ** rng.choice([1, 7])),
        3: gappy((rng.lognormal(20, 3, rows)).astype(np.int64)),
        LABEL: pa.array(rng.choice(["u", "v", "w"], rows, p=[0.7, 0.29, 0.01])),
        WEIGHT: pa.array(rng.integers(0, 8, rows) / 4),  # so that sums are exact
        FIRST_SEGMENT: pa.array(rng.integers(0, rng.integers(1, 4), rows)),
    }


def counted(columns, rows, plan=PLAN):
    batch = Batch(len(rows), lambda number: columns[number].take(rows), plan.features)
    return PartialCounts.join(list(count_task(plan, 0, [batch]))[:-1])


def cells_of(counts):
    """In a form that does not depend on the order of levels, segments or classes."""
    levels = counts.levels[counts.cells["level"]]
    keys = zip(
        *(levels[field].tolist() for field in ("feature", "role", "low", "high")),
        counts.segments[levels["segment"]].tolist(),
        (counts.classes[label] for label in counts.cells["label"]),
        strict=True,
    )
    amounts = counts.cells[["rows", "weight", "squares"]].tolist()
    return sorted(zip(keys, amounts, strict=True))


@seeded
@given(st.integers(0, 10**6))
def test_merging_in_any_order_and_grouping_gives_one_answer(seed):
    rng = np.random.default_rng(seed)
    columns = random_rows(rng)
    rows = rng.permutation(len(columns[0]))
    edges = np.sort(rng.integers(0, len(rows), rng.integers(1, 7)))
    parts = [counted(columns, own) for own in np.split(rows, edges) if len(own)]
    while len(parts) > 1:
        rng.shuffle(order := np.arange(len(parts)))
        size = rng.integers(2, 4)
        group = PartialCounts.join([unpacked(packed(parts[n])) for n in order[:size]])
        parts = [group.merged(), *(parts[n] for n in order[size:])]
    assert cells_of(parts[0].merged()) == cells_of(counted(columns, np.sort(rows)).merged())


@seeded
@given(st.integers(0, 10**6), st.integers(1, 40))
def test_sums_over_shards_equal_the_whole_tables(seed, shards):
    rng = np.random.default_rng(seed)
    columns = random_rows(rng)
    plan = replace(PLAN, schema=replace(SCHEMA, weight_col=None), features=[0, 1], segmenter=None)
    counts = counted(columns, np.arange(len(columns[0])), plan).merged()

    def sums_of(part):
        tables, heads = part.tables()
        segment = part.segments[heads["segment"]]
        return TableSums(heads["feature"], segment, summarize(tables), part.classes)

    parts = counts.split(rng.integers(shards, size=len(counts.levels)))
    added = measure(TableSums.add([sums_of(part) for _, part in parts]).sums)
    for name, values in measure(sums_of(counts).sums).items():
        assert added[name] == pytest.approx(values, abs=1e-9), name
    expected = [gain_of(columns[n].to_pylist(), columns[LABEL].to_pylist()) for n in (0, 1)]
    assert added["info_gain"] == pytest.approx(expected, abs=1e-9)


def test_a_texts_hash_is_its_own_wherever_it_stands():
    texts = [b"\0" * n for n in range(70)] + [
        b"x" * n + b"%d" % m for n in range(70) for m in range(300)
    ]
    hashes = hash_texts(pa.array(texts, pa.large_binary()))
    assert len(set(hashes)) == len(texts)
    assert list(hash_texts(pa.array(texts[::-1], pa.large_binary())[5:])) == list(hashes[::-1][5:])
    assert max(Counter(hashes % 64).values()) < 1.3 * len(texts) / 64
