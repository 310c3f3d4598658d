import gzip
import json
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pytest
from chispa import assert_df_equality

import igspark

CLEAN = """code,day,amount,note,y
007,2024-01-15,1234.5,plain,yes
7,2024-02-03,,"a, ""b""
c",no
12,2024-11-25,0.25,né,yes
"""
SCHEMA = "code string, day date, amount double, note string, y string"
ROWS = [
    ("007", date(2024, 1, 15), 1234.5, "plain", "yes"),
    ("7", date(2024, 2, 3), None, 'a, "b"\nc', "no"),
    ("12", date(2024, 11, 25), 0.25, "né", "yes"),
]


def saved(separator=",", **changes):
    rows = pd.DataFrame(ROWS, columns=["code", "day", "amount", "note", "y"])
    return rows.assign(**changes).to_csv(sep=separator, index=False, lineterminator="\n")


def assert_clean(df):
    assert df.schema.simpleString() == f"struct<{SCHEMA.replace(', ', ',').replace(' ', ':')}>"
    assert [tuple(row) for row in df.collect()] == ROWS


@pytest.fixture
def read(spark, tmp_path):
    def read_text(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return igspark.read(spark, tmp_path / name, **options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(saved(separator) for separator in ";\t|"),
        saved(";", amount=["1.234,5", "", "0,25"]),
        saved(amount=["1,234.5", "N/A", "2.5e-1"]),
        *(saved(amount=["1234.5", word, ".25"]) for word in ("NA", "null", "NaN", "?")),
        saved(day=["15/01/2024", "03/02/2024", "25/11/2024"]),
        saved(day=["1/15/24", "2/3/24", "11/25/24"]),
        saved(day=["15 Jan 2024", "3-Feb-2024", "25 November 2024"]),
        saved(day=["Jan 15, 2024", "Feb 3, 2024", "November 25, 2024"]),
        saved(day=["2024/1/15", "2024.02.03", "2024年11月25日"]),
        "\ufeff" + CLEAN.replace("yes\n", "yes\r\n"),
        "Churn, by customer\n\n" + CLEAN,
        "Churn,,,,\n,,,,\n" + CLEAN + ",,,,\n  \n\n",
        "sep=;\n" + saved(";"),
        CLEAN.replace("code,day,", " code , day,").replace(",plain,yes", ",  plain , yes\n"),
        saved(**{"": ""}),
    ],
)
def test_as_people_save_it(read, text):
    assert_clean(read(text))


def test_other_containers(spark, read, tmp_path):
    assert_clean(read(gzip.compress(CLEAN.encode()), "t [1].CSV.gz"))
    assert_clean(read(CLEAN.encode("cp1252"), encoding="cp1252"))
    assert_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    assert_clean(read(CLEAN, "export", input_format="csv"))
    assert read("名,类\n甲,是\n".encode("gbk"), encoding="gbk").first().asDict() == {
        "名": "甲",
        "类": "是",
    }

    rows = pd.DataFrame(ROWS, columns=["code", "day", "amount", "note", "y"])
    records = json.loads(rows.astype({"day": str}).to_json(orient="records"))
    assert_clean(read(json.dumps(records, indent=1), "t.json"))
    assert_clean(read("\n\n".join(map(json.dumps, records)), "t.jsonl"))
    rows.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1, index=False)
    assert_clean(igspark.read(spark, tmp_path / "t.xlsx"))
    for kind in ("parquet", "orc"):
        read(CLEAN).write.save(str(tmp_path / f"{kind} [1]"), kind)
        assert_clean(igspark.read(spark, tmp_path / f"{kind} [1]"))


def test_a_folder_is_matched_by_column_name(spark, tmp_path):
    for name, text in {
        "p=1/a.csv": "x,y\n1,a\n",
        "p=2/b.csv": "Y;X\nb;2,5\n",
        "_SUCCESS": "done",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    expected = spark.createDataFrame([(1.0, "a", 1), (2.5, "b", 2)], "x double, y string, p long")
    assert_df_equality(igspark.read(spark, tmp_path), expected, ignore_metadata=True)
    assert igspark.read(spark, f"{tmp_path}/*/*.csv").count() == 2


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["NA", "DE"], {}, ["NA", "DE"]),
        (["NA", "DE"], {"null_values": "NA"}, [None, "DE"]),
        (["TRUE", "false", "?"], {}, [True, False, None]),
        (["12345678901234567890123", "1"], {}, [Decimal("12345678901234567890123"), 1]),
        (["9007199254740993", "NA"], {}, [2**53 + 1, None]),
        (["1.234", "2.500"], {}, [1.234, 2.5]),
        (["1,234", "2"], {"decimal": "comma"}, [1.234, 2]),
        (["1,234", "2"], {"decimal": "point"}, [1234, 2]),
        (["01/02/2024"], {"date_order": "day"}, [date(2024, 2, 1)]),
        (["2024-02-30", "2024-02-28"], {}, ["2024-02-30", "2024-02-28"]),
        (["1.2.10", "1.3.11", "2.0.1"], {}, ["1.2.10", "1.3.11", "2.0.1"]),
        (
            ["2024-01-01T10:00:00.5+05:30", "2024-01-01 12:30 AM"],
            {},
            [datetime(2024, 1, 1, 4, 30, 0, 500_000), datetime(2024, 1, 1, 0, 30)],
        ),
        (["12.0", "NA", "３"], {}, [12, None, 3]),
        (["$1,200.50", "$3"], {}, [1200.5, 3]),
        (["$5", "€5"], {}, ["$5", "€5"]),
        (["1", "2"], {"text_columns": "x"}, ["1", "2"]),
    ],
)
def test_cells(read, cells, options, values):
    assert [
        row.x
        for row in read("x;y\n" + "".join(f"{cell};a\n" for cell in cells), **options).collect()
    ] == values


def test_flags_override(read):
    assert read("a,b\n1,2\n", no_header=True, skip_rows=1).first().asDict() == {"c1": 1, "c2": 2}
    assert read("a,b:c\n1,5:x\n", delimiter=":").first().asDict() == {"a,b": 1.5, "c": "x"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "1,2\n", "Line 6 .* 2 fields"),
        (CLEAN + "1,2,3,4,5,6\n", "Line 6 .* 6 fields"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "Line 2 .* 3 fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Line 2 .* quote"),
        ("a,A,y\n1,2,3\n", "several columns named 'a'.*--no-header"),
        ("d,y\n01/02/2024,a\n", "--date-order"),
        ("x;y\n1,234;a\n", "--decimal"),
        ("1,2,a\n3,4,b\n", "--no-header"),
        (
            "x,y\n" + "".join(f"{n}.5,a\n" for n in range(99)) + "#DIV/0!,a\n",
            "'#DIV/0!'.*--null-values",
        ),
        (CLEAN.encode("cp1252"), "--encoding"),
        (b"a,b\n" + b"1,2\n" * 9000 + b"3,\xe9\n", "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("", "empty"),
        ("a,b\n", "no rows"),
    ],
    ids=lambda own: repr(own)[:24],
)
def test_what_is_unclear_is_refused(read, content, message):
    with pytest.raises(igspark.IgsparkError, match=message):
        read(content)


def test_bad_json_names_its_line(read):
    with pytest.raises(igspark.IgsparkError, match="Line 2"):
        read('{"a": 1}\n{"a": \n', "t.json")


def test_classes_that_differ_only_in_case(read):
    df = read("x,Label\na,Yes\na,yes\nb,no\n")
    with pytest.raises(igspark.IgsparkError, match="--label-case"):
        igspark.score(df, "label")
    assert list(igspark.score(df, "label", label_case="fold").table("x").columns) == ["no", "yes"]
    assert len(igspark.score(df, "label", label_case="keep").table("x").columns) == 3
