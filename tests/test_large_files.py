"""Executors read a file in splits just as the driver reads it whole, and no bytes crash them."""

import csv
import gzip
import io
import json
import random
from contextlib import ExitStack, contextmanager, suppress
from itertools import permutations

import pandas as pd
import pytest

import igspark
from igspark.files.formats import File
from igspark.files.on_driver import convert
from igspark.files.options import ReadOptions
from igspark.storage import LocalLocation
from tests.support import assert_same_scores, customers, setting


@contextmanager
def in_splits(spark, size):
    with ExitStack() as settings:
        settings.enter_context(setting(spark, "spark.igspark.driverBytes", "0"))
        settings.enter_context(setting(spark, "spark.sql.files.maxPartitionBytes", str(size)))
        yield


def outcome(spark, path, **options):
    try:
        df = igspark.read(spark, path, **options)
    except igspark.IgsparkError as error:
        return str(error)
    return df.schema, sorted(map(repr, df.collect()))


def assert_alike(spark, path, size, **options):
    small = outcome(spark, path, **options)
    with in_splits(spark, size):
        assert outcome(spark, path, **options) == small
    return small


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 14))]
)
def test_rows_that_span_lines_and_splits(spark, tmp_path, seed):
    rng, text = random.Random(seed), io.StringIO()
    notes = ["", "a b", 'x "q", y', "two\nlines", '\n\n"\n', "Total\n" * 40, ",\n,", "é"]
    rows = [(n, rng.choice(notes), rng.choice(["1", "2.5"]), rng.choice(notes)) for n in range(25)]
    csv.writer(text, lineterminator=rng.choice(["\n", "\r\n"])).writerows([list("nabc"), *rows])
    footer = rng.choice(["", "\n\n", "Total,,12,\n\nSource: sales\n"])
    (tmp_path / "t.csv").write_bytes(f"A title\n{text.getvalue()}{footer}".encode())
    _, found = assert_alike(spark, tmp_path / "t.csv", rng.randrange(150, 400))
    assert len(found) == len(rows)


NUMBERS = [f"{n}.5,a\n" for n in range(60)]


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ([*NUMBERS, "soon,a\n", *NUMBERS], "Line 62 "),
        ([*NUMBERS, "1,2,3\n", *NUMBERS], "Line 62 "),
        ([*NUMBERS, '1,"oops\n', *NUMBERS, '2,"fine"\n'], "Line 62 "),
        ([*NUMBERS, '1,"oops\n', *NUMBERS], "Line 62 "),
        (["5%,a\n"] * 70 + ["0.05,a\n"], "Line 72 "),
    ],
    ids=range(5),
)
def test_the_same_refusals(spark, tmp_path, lines, said):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(lines))
    assert assert_alike(spark, tmp_path / "t.csv", 350).startswith(said)


def test_a_folder_of_unlike_files_is_scored_in_the_tasks(spark, tmp_path):
    rows = pd.DataFrame(customers(900)).assign(country=lambda own: own["country"] + "é")
    for name in ("p=1", "p=a%20b"):
        (tmp_path / name).mkdir()
    rows[:600].to_csv(tmp_path / "p=1/a [1].csv", index=False, encoding="cp1252")
    packed = rows[600:].iloc[:, ::-1].to_csv(sep=";", index=False).encode("cp1252")
    (tmp_path / "p=a%20b/b.csv.gz").write_bytes(gzip.compress(packed))
    expected = igspark.score(igspark.read(spark, tmp_path, encoding="cp1252"), "churned")
    with in_splits(spark, 9000):
        df = igspark.read(spark, tmp_path, encoding="cp1252")
    for own, feed in ((df, "text"), (df.where("calls >= 0"), "dataframe")):
        scores = igspark.score(own, "churned")
        assert scores.feed == feed
        assert_same_scores(scores, expected)


def test_json_lines(spark, tmp_path):
    rows = [{"a": n, "b": {"c": "2024-01-31"}} for n in range(30)] + [{"late": True, "A": 0.5}]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    schema, _ = assert_alike(spark, tmp_path / "t.jsonl", 500)
    assert schema.simpleString() == "struct<a:double,b.c:date,late:boolean>"


def converted(folder, contents, kind="csv"):
    """With no Spark, so that it can be done thousands of times."""
    files = []
    for number, content in enumerate(contents):
        (path := folder / str(number)).write_bytes(content)
        files.append(File(LocalLocation(path), len(content), {}))
    convert(files, kind, ReadOptions(), folder / "t.parquet")
    return pd.read_parquet(folder / "t.parquet", dtype_backend="pyarrow")


@pytest.mark.parametrize(
    ("parts", "kind"),
    [
        ([range(40), [f"w{n}" for n in range(40)]], "string"),
        ([["1"], ["2.5"], ["$3"]], "double"),
        ([["01/02/2024"], ["13/02/2024 10:00"], ["NA"]], "timestamp[us]"),
        ([["1"], ["12345678901234567890"]], "decimal128(38, 0)"),
    ],
)
def test_types_do_not_depend_on_the_order(tmp_path, parts, kind):
    for order in permutations(parts):
        texts = ["x;y\n" + "".join(f"{cell};a\n" for cell in own) for own in order]
        assert str(converted(tmp_path, map(str.encode, texts))["x"].dtype.pyarrow_dtype) == kind


SEEDS = {
    "csv": b'title\n\nid;day;sum;note\n1;31.01.2024 10:00;1.234,5;"a\n""b"\n'
    b"2;1.2.24 9:30 pm +01;$5;\n",
    "json": b'{"a": 1e3, "b": {"c": "Jan 31, 2024"}, "d": [1]}\n{"a": null, "e": "\\u00e9"}\n',
    "arff": b"@relation r\n@attribute a real\n@attribute 'b' {x,'y z'}\n@data\n1,x\n{1 'y z'}\n",
}
PIECES = [
    *(bytes([own]) for own in b"\",;\t| \n\r\0\xff#%$.-+0123456789{}[]:/\\'?"),
    *(
        own.encode()
        for own in ("1e999", "9" * 40, "0000-01-01", "\u0301", "٣", "İ", "\x85", "\ufeff")
    ),
    *(b"\\ud800", b"[" * 3000, b"Total", b"sep=;\n", b"inf", b"24:61", b"@data\n"),
]


@pytest.mark.parametrize("kind", SEEDS)
@pytest.mark.parametrize("tries", [250, pytest.param(4000, marks=pytest.mark.slow)])
def test_any_bytes_give_a_table_or_a_refusal(tmp_path, kind, tries):
    rng, tables = random.Random(tries), 0
    for _ in range(tries):
        content = bytearray(SEEDS[kind])
        for _ in range(rng.choice([1, 1, 2, 4, 20])):
            at = rng.randrange(len(content) + 1)
            content[at : at + rng.choice([0, 0, 1, 3, 30])] = rng.choice(PIECES)
        with suppress(igspark.IgsparkError):
            tables += len(converted(tmp_path, [bytes(content)], kind)) > 0
    assert tries / 50 < tables < tries
