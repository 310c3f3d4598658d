"""Large CSV and JSON Lines. Spark hands out lines, and tasks parse them by a small file's rules."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from igspark.carrying import Work, carried
from igspark.files.evidence import Evidence
from igspark.files.formats import HEAD_BYTES, File, is_hidden
from igspark.files.layouts import Layout, layout_of, refuse_other_columns
from igspark.files.on_driver import is_json_array
from igspark.files.options import ReadOptions
from igspark.files.records import BadLine, Block, block_of, last_block
from igspark.files.scratch import is_local, marked
from igspark.files.splits import FOUND, Split, Splits, Surveyed, TextFile, merged, unpacked
from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.listing import FILE_KEY, file_key
from igspark.jvm.plans import pinned
from igspark.jvm.versions import collect_batches, has_jvm
from igspark.parsed import PARSED, ParsedText

DRIVER_BYTES = "spark.igspark.driverBytes"
COMPRESSION = 4  # about how much larger a compressed file's text is


class Unsuited(Exception):
    """The executors can't read these files, though the driver may."""


def is_large(spark: SparkSession, files: Sequence[File]) -> bool:
    # On one machine, parsing once into a file beats parsing for each pass.
    most = int(spark.conf.get(DRIVER_BYTES, None) or 1 << (30 if is_local(spark) else 25))
    return sum(own.size * (COMPRESSION if own.compression else 1) for own in files) > most


def read_on_executors(
    spark: SparkSession, files: Sequence[File], kind: str, options: ReadOptions
) -> DataFrame:
    keys = {file_key(str(own.place), own.size): place for place, own in enumerate(files)}
    if not has_jvm(spark) or len(keys) < len(files) or "\n".encode(options.encoding) != b"\n":
        raise Unsuited
    texts = [TextFile(own.name, _layout(own, kind, options), own.partition) for own in files]
    refuse_other_columns([own.name for own in texts], [own.layout for own in texts])
    read = spark.read.text([own.place.spark_path for own in files])
    lines = pinned(
        read.selectExpr(FILE_KEY, "_metadata.file_block_start", "binary(value)").toDF(*"abc")
    )

    splits = Splits(texts, keys, options)
    evidence, surveyed = _survey(lines, splits)
    if any(own.stretch.ends_inside for own in surveyed):
        splits = replace(splits, inside_quotes=frozenset(_inside_quotes(lines, splits)))
        evidence, surveyed = _survey(lines, splits)
    before, seams = dict[Split, int](), dict[Split, str]()
    for _, of_file in groupby(surveyed, key=lambda own: own.split[0]):
        seams |= _sewn(list(of_file), splits, evidence, before)
    columns = evidence.settle(
        lambda at: f"Line {before[at[0], at[1]] + at[2] + 1} of {files[at[0]].name}"
    )

    splits, schema = replace(splits, seams=seams), marked(pa.schema([own[:2] for own in columns]))
    df = lines.mapInArrow(carried(partial(splits.batches, columns)), schema)
    PARSED[df] = ParsedText(lines, partial(splits.rows, columns), sum(own.size for own in files))
    return df


def _layout(file: File, kind: str, options: ReadOptions) -> Layout:
    name = file.place.name
    if is_hidden(name) or (file.compression and not name.endswith((".gz", ".bz2"))):
        raise Unsuited
    with file.text(file.head(), options.encoding) as text:
        start = text.read(HEAD_BYTES // 4)  # which a compressed head is sure to hold
        if len(start) == HEAD_BYTES // 4:
            start = start[: start.rfind("\n") + 1]
            if start.count("\n") < (options.skip_rows or 0) + 3:
                raise Unsuited
        if kind == "json" and is_json_array(start):
            raise Unsuited
        return Layout() if kind == "json" else layout_of(file.name, io.StringIO(start), options)


def _found(lines: DataFrame, work: Work) -> list[Any]:
    found = lines.mapInArrow(carried(work), FOUND).repartition(1)
    try:
        return list(unpacked(collect_batches(found.mapInArrow(carried(merged), FOUND))))
    except SPARK_ERRORS as error:
        if "FileNotFoundException" in str(error):  # they are on the driver's own disk
            raise Unsuited from error
        raise


def _survey(lines: DataFrame, splits: Splits) -> tuple[Evidence, list[Surveyed]]:
    *surveyed, evidence = _found(lines, splits.survey)
    return evidence, sorted(surveyed, key=lambda own: own.split)


def _inside_quotes(lines: DataFrame, splits: Splits) -> Iterator[Split]:
    is_inside = False
    for split, ends in sorted(_found(lines, splits.quoting)[:-1], key=lambda own: own[0]):
        is_inside = is_inside and split[1] > 0
        yield from [split] * is_inside
        is_inside = ends[is_inside]


def _sewn(
    surveyed: list[Surveyed], splits: Splits, evidence: Evidence, before: dict[Split, int]
) -> dict[Split, str]:
    """The rows that lie across the ends of one file's splits, by the split in which they begin.

    It adds those to the evidence, and notes in `before` how many lines come before each split.
    """
    name, layout, _ = splits.files[surveyed[0].split[0]]
    if surveyed[0].stretch.lines < layout.lines_above and not surveyed[0].error:
        raise Unsuited
    seams, owner, first, text, lines = {}, surveyed[0].split, 0, "", 0

    def sew(block: Block) -> None:
        seams[owner] = block.text
        for grid in splits.grids(owner, [block]):
            evidence.observe(grid, *owner)

    try:
        for split, stretch, error in surveyed:
            before[split] = lines
            if isinstance(error, BadLine) and error.line < 0:  # of a quote that opened earlier
                opened = np.flatnonzero(~block_of(text, layout, first).goes_on)[-1]
                raise replace(error, line=first + int(opened))
            if error:
                raise error.of(name, lines) if isinstance(error, BadLine) else error
            if (text := text + stretch.head) and stretch.has_rows:
                sew(block_of(text, layout, first))
            if stretch.has_rows or not text:
                owner, first, text = split, stretch.tail_at, ""
            text, lines = text + stretch.tail, lines + stretch.lines
        sew(last_block(name, text, layout, first))
    except BadLine as bad:
        raise bad.of(name, before[owner]) from None
    return seams
