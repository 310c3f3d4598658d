import gzip
import json
import sys
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest
import xlwt
from chispa import assert_df_equality

import igspark
from tests.support import by_feature, customers, gain_of, running, wait_for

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
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301").replace("a, ", "a,\xa0"),
        CLEAN.replace("\n12,", "\ncode,day,amount,note,y\n12,"),
        CLEAN + "Total,,1234.75,,\nAverage,,617.4,,\n",
        CLEAN + "(3 rows)\nSource: ACME, 2024\n",
        CLEAN.replace("yes\n", "yes,\n").replace("no\n", "no,\n"),
        CLEAN + "\nGrand total:,1234.75\n\nExported on 3 May 2024\n",
        saved(amount=["$1,234.5", "", "0.25"]),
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
        "p=2/c.csv._COPYING_": "x,y\n3,a\n",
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
        (["2024-01-01 25:99", "2024-01-01 10:00"], {}, ["2024-01-01 25:99", "2024-01-01 10:00"]),
        (["0", "5%", "-2.5 %"], {}, [0, 5, -2.5]),
        (["3", "-$5", "($1,200.50)"], {}, [3, -5, -1200.5]),
        (["a" * 140_000, "b"], {}, ["a" * 140_000, "b"]),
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
            "Line 101 .*'#DIV/0!'.*--null-values",
        ),
        (CLEAN.encode("cp1252"), "--encoding"),
        (b"a,b\n" + b"1,2\n" * 9000 + b"3,\xe9\n", "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ('a,b\n1,x\n2,"oops\n3,y\n4,"fine"\n5,z\n', "Line 3 .* quote"),
        ("39, clerk, town1, no\n50, cook, town2, yes\n", "--no-header"),
        ("clerk,paris,no\ncook,paris,no\nclerk,rome,yes\n", "--no-header"),
        (",X1,Y\nID,LIMIT,default\n1,200,0\n2,300,1\n", "two header rows.*--skip-rows 1"),
        ('"a,b,y"\n"1,2,x"\n"3,4,z"\n', "inside one pair of quotes"),
        ("x,y\n5%,a\n0.05,b\n", "Line 3 .*'x'.*percentages"),
        ("x,y\n0.05,b\n5%,a\n", "Line 2 .*'x'.*percentages"),
        (CLEAN + "13,2024-1", "Line 6 .* 2 fields"),
        ('name,x,y\n"big,1,y\nz,2,n\ntv 5",3,y\nk,4,n\n', "Line 2 .*look like rows"),
        ("Report,Q1,2024\n\nname,x,y\n" + "a,1,no\nb,2,yes\n" * 9, "--skip-rows 1"),
        ("name,weight,y\n,kg,\n" + "a,1,no\nb,2,yes\n" * 9, "units"),
        ("", "empty"),
        ("a,b\n", "no rows"),
    ],
    ids=lambda own: repr(own)[:24],
)
def test_what_is_unclear_is_refused(read, content, message):
    with pytest.raises(igspark.IgsparkError, match=message):
        read(content)


@pytest.mark.parametrize(
    "long", ["w" * 3_000_000, '"' + "w\n" * 1_500_000 + '"'], ids=["one", "many"]
)
def test_rows_and_lines_are_counted_across_megabytes(read, long):
    rows = "".join(f"{n},{'t' * 99},a\n" for n in range(20_000))
    text = f"n,note,y\n{rows}7,{long},b\n{rows}"
    assert read(text).count() == 40_001
    with pytest.raises(igspark.IgsparkError, match=f"Line {text.count(chr(10)) + 1} .* 2 fields"):
        read(f"{text}1,2\n{rows}")


def test_bad_json_names_its_line(read):
    with pytest.raises(igspark.IgsparkError, match="Line 2"):
        read('{"a": 1}\n{"a": \n', "t.json")


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
@pytest.mark.parametrize("indent", [0, 2])
def test_a_table_inside_one_object_is_not_taken_for_a_row(read, orient, indent):
    rows = pd.DataFrame({"x": [1, 2, 3], "y": list("aba")})
    with pytest.raises(igspark.IgsparkError, match='orient="records"'):
        read(rows.to_json(orient=orient, indent=indent), "t.json")


def test_one_nested_row_is_a_row(read):
    df = read('{"a": {"b": 1}, "tags": ["p", "q"], "y": 0}', "t.json")
    assert [tuple(row) for row in df.collect()] == [(1, '["p", "q"]', 0)]


def test_classes_that_differ_only_in_case(read):
    df = read("x,Label\na,Yes\na,yes\nb,no\n")
    with pytest.raises(igspark.IgsparkError, match="--label-case"):
        igspark.score(df, "label")
    assert list(igspark.score(df, "label", label_case="fold").table("x").columns) == ["no", "yes"]
    assert len(igspark.score(df, "label", label_case="keep").table("x").columns) == 3


def test_a_message_quotes_no_cell_and_no_escape(read):
    text = "x,y\n" + "".join(f"{n}.5,a\n" for n in range(99)) + "ann@example.com,a\n"
    with pytest.raises(
        igspark.IgsparkError, match=r"Line 101 of \\x1b.2Jt.csv, in column 'x'"
    ) as e:
        read(text, "\x1b[2Jt.csv")
    assert "ann" not in str(e.value) and "\x1b" not in str(e.value)


def test_runs_of_spaces(read):
    from_r = read('"x" "y"\n"1" 5 "a"\n"2" 6 "b"\n', "t.txt")
    assert [(row.x, row.y) for row in from_r.collect()] == [(5, "a"), (6, "b")]
    df = read('  a   b  y\n 12 "x z"  no \n  3   w  yes\n', "t.data")
    assert [tuple(row) for row in df.collect()] == [(12, "x z", "no"), (3, "w", "yes")]


def test_old_and_strict_workbooks(spark, tmp_path):
    book = xlwt.Workbook()
    sheet, as_date = book.add_sheet("rows"), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for at, row in enumerate([["code", "day", "amount", "note", "y"], *ROWS, ["Total", None, 9]]):
        for place, cell in enumerate(row):
            sheet.write(at, place, cell, *[as_date] * isinstance(cell, date))
    book.save(tmp_path / "t.xls")
    assert_clean(igspark.read(spark, tmp_path / "t.xls"))

    pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}).to_excel(tmp_path / "t.xlsx", index=False)
    spaces = {
        b"schemas.openxmlformats.org/spreadsheetml/2006/": b"purl.oclc.org/ooxml/spreadsheetml/",
        b"schemas.openxmlformats.org/officeDocument/2006/": b"purl.oclc.org/ooxml/officeDocument/",
    }
    with (
        zipfile.ZipFile(tmp_path / "t.xlsx") as old,
        zipfile.ZipFile(tmp_path / "s.xlsx", "w") as new,
    ):
        for name in old.namelist():
            content = old.read(name)
            for usual, strict in spaces.items():
                content = content.replace(usual, strict)
            new.writestr(name, content)
    assert [tuple(row) for row in igspark.read(spark, tmp_path / "s.xlsx").collect()] == [
        (1, "a"),
        (2, "b"),
    ]


ARFF = """% a comment
@RELATION 'a b'
@ATTRIBUTE 'the size' INTEGER
@attribute grade{1,2,'NA'}
@attribute day date "yyyy-MM-dd"
@attribute y {no, yes}
@data
1.5, 2, 2024-01-15, yes
?, 'NA', ?, no
{2 2024-02-03}
"""


def test_arff(read):
    assert [tuple(row) for row in read(ARFF, "t.arff").collect()] == [
        (1.5, "2", date(2024, 1, 15), "yes"),
        (None, "NA", None, "no"),
        (0, "1", date(2024, 2, 3), "no"),
    ]
    declared = ARFF.replace("yyyy-MM-dd", "dd/MM/yyyy").replace("2024-02-03", "03/02/2024")
    declared = declared.replace("2024-01-15, yes", "01/02/2024, yes % a comment")
    assert read(declared, "t.arff").first().day == date(2024, 2, 1)
    with pytest.raises(igspark.IgsparkError, match=r"Line 9 .*nominal value"):
        read(ARFF.replace("'NA', ?", "secret, ?"), "t.arff")


def test_libsvm(read):
    df = read("1 1:1 3:0.5\n0 2:1 3:0.5\n1 1:1 3:0.5\n0 3:0.5\n", "t.txt")
    gains = by_feature(igspark.score(df, "label"))["info_gain"]
    assert gains["c1"] == 1 and gains["c2"] == pytest.approx(gain_of([0, 1, 0, 0], [1, 0, 1, 0]))
    with pytest.raises(igspark.IgsparkError, match="zero_based=False"):
        read("1 0:1 3:0.5\n", "t.libsvm")


def test_files_as_they_are_published(spark, reference, cli):
    folder = Path(reference("credit-g")[0]).parent / "as-published"
    scores = by_feature(igspark.score(igspark.read(spark, folder / "credit-g.arff"), "class"))
    for name, weka in reference("credit-g")[1]["features"].items():
        assert scores.loc[name, "info_gain"] == pytest.approx(weka["info_gain"], abs=1e-9)

    for name, label, rows in (("agaricus-lepiota.data", "c1", 8124), ("german.data", "c21", 1000)):
        assert "--no-header" in cli("score", folder / name, "--label", label).err
        assert f"{rows:,} rows" in cli("score", folder / name, "--label", label, "--no-header").out
    assert "1,611 rows" in cli("score", folder / "agaricus.txt.test", "--label", "label").out
    assert igspark.read(spark, folder / "heloc_dataset_v1.csv").count() == 10_459


def test_keys_that_are_values_are_refused(read):
    with pytest.raises(igspark.IgsparkError, match="share hardly any"):
        read("".join(f'{{"k{n}": 1, "y": 0}}\n' for n in range(21_000)), "t.jsonl")


def test_what_spark_wrote(spark, read, tmp_path):
    read(CLEAN).write.parquet(str(tmp_path / "out"))
    assert_clean(igspark.read(spark, f"{tmp_path}/out/*"))
    with pytest.raises(igspark.IgsparkError, match="special_values"):
        igspark.read(spark, tmp_path / "out", null_values=["-999"])


def test_pandas(spark):
    rows = pd.DataFrame(customers(300) | {"age": range(300)})
    rows[7], rows["mixed"] = rows["calls"].astype("category"), [1, "a", None] * 100
    rows["at"] = pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rows["calls"], "D")
    rows = rows.assign(
        wait=pd.to_timedelta(rows["calls"], "s"), small=rows["calls"].astype("uint8")
    )
    scores = by_feature(igspark.score(rows, "churned", categorical="*"))
    for name in rows.columns.drop("churned"):
        expected = gain_of(rows[name], rows["churned"])
        assert scores.loc[str(name), "info_gain"] == pytest.approx(expected, abs=1e-9)
    odd = rows[["plan", "churned"]].assign(raw=b"\xff", half="\udc80")
    assert igspark.score(odd, "churned").top() == ["plan", "half"]
    few = rows[["country", "plan", "churned"]]
    assert igspark.select(few, "churned", k=1).features == ["plan"]
    assert len(igspark.pairs(few, "churned").to_pandas()) == 1


def test_a_copy_lasts_as_long_as_a_dataframe_or_an_rdd_needs_it(read):
    frame, rdd = read(CLEAN).where("y = 'yes'"), read(CLEAN).select("y").rdd
    unused = [Path(read(CLEAN).inputFiles()[0].removeprefix("file:")) for _ in range(3)]

    def are_gone_after_another_read():
        read("x,y\n1,a\n")
        return not any(copy.exists() for copy in unused)

    # py4j tells the JVM what Python has dropped once a second, not after some number of reads.
    wait_for(are_gone_after_another_read, 60)
    assert (frame.count(), rdd.count()) == (2, 3)


@pytest.mark.slow
def test_no_copy_outlives_a_terminated_program(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text(CLEAN)
    (tmp_path / "temporary").mkdir()
    for name in ("TMPDIR", "SPARK_LOCAL_DIRS"):
        monkeypatch.setenv(name, str(tmp_path / "temporary"))
    program = (
        "import igspark, time; from pyspark.sql import SparkSession\n"
        "spark = SparkSession.builder.config('spark.ui.enabled', 'false').getOrCreate()\n"
        "df = igspark.read(spark, 't.csv'); print('has read', flush=True); time.sleep(99)"
    )
    with running([sys.executable, "-c", program], tmp_path / "log", cwd=tmp_path) as process:
        wait_for(lambda: "has read" in (tmp_path / "log").read_text())
        (copy,) = tmp_path.rglob("igspark-*")
        process.terminate()
        wait_for(lambda: not copy.exists(), 30)
