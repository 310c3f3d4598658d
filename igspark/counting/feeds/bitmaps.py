"""Addresses as bitmaps. Spark takes several times as long to send Python a row as to find it.

Rows that are still in the files' order, and differ in little but their label, go 64 at a time.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from igspark.counting.values import raw_integers
from igspark.jvm.costs import is_cheap_to_reread
from igspark.jvm.versions import collect_batches

SAMPLE, ROWS_PER_WORD = 4096, 5  # with fewer rows to a word, grouping costs more than it saves
WORDS = 1 << 13  # that are unpacked at a time
REPEATED = -1  # as a row number: a row came twice, which a bitmap can't show


def pay_off(rows: DataFrame) -> bool:
    """For `rows` whose last two columns are an address, going by the first of them."""
    if any(own.dataType.typeName() == "array" for own in rows.schema) or not is_cheap_to_reread(
        rows
    ):
        return False
    if not (batches := collect_batches(rows.limit(SAMPLE))):
        return False
    sample = pa.Table.from_batches(batches)
    *others, row = sample.column_names
    words = sample.append_column("word", pc.shift_right(sample[row], 6))
    known = sample.select([others[-1], row]).drop_null()
    is_once = len(known.group_by(known.column_names).aggregate([])) == len(known)
    return is_once and ROWS_PER_WORD * len(
        words.group_by([*others, "word"]).aggregate([])
    ) < SAMPLE == len(sample)


def in_bitmaps(rows: DataFrame) -> DataFrame:
    *others, row = rows.columns
    bits = F.expr(f"bit_or(shiftleft(1L, int({row} & 63))) AS bits")
    return rows.groupBy(*others, F.shiftright(row, 6).alias(row)).agg(bits, F.count("*").alias("n"))


def from_bitmaps(sent: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in (own[at : at + WORDS] for own in sent for at in range(0, len(own), WORDS)):
        *others, word, bits, times = batch.columns
        bitmap = np.unpackbits(raw_integers(bits.fill_null(0)).view(np.uint8), bitorder="little")
        at, times = np.flatnonzero(bitmap.view(bool)), times.to_numpy()
        owner = at >> 6
        rows = raw_integers(word)[owner] << 6 | at & 63
        is_null = word.is_null().to_numpy(False)
        if len(at) != times[~is_null].sum():
            rows[0] = REPEATED
        yield pa.record_batch([*(own.take(owner) for own in others), rows], batch.schema.names[:-2])
        for place in np.flatnonzero(is_null).tolist():  # rows that an outer join did not match
            for done in range(0, times[place], 64 * WORDS):
                again = np.full(min(64 * WORDS, times[place] - done), place)
                yield pa.record_batch(
                    [own.take(again) for own in (*others, word)], batch.schema.names[:-2]
                )
