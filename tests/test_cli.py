import csv
import json
import os
import re
import shutil
import signal
import sys
from io import StringIO

import numpy as np
import pytest
from rich.cells import cell_len

import igspark
from tests.support import LOANS, customers, in_new_process, running, setting, stored, wait_for


def test_formats_and_sources_agree(spark, cli, tmp_path):
    igspark.read(spark, LOANS).createOrReplaceTempView("loans")
    rows = json.loads(cli("score", LOANS, "--label", "approved", "--format", "json").out)
    assert [row["feature"] for row in rows] == ["owns_house", "has_job", "credit", "age"]

    as_csv = list(
        csv.DictReader(
            StringIO(cli("score", "--table", "loans", "--label", "approved", "--format", "csv").out)
        )
    )
    assert [float(row["info_gain"]) for row in as_csv] == [row["info_gain"] for row in rows]
    run = cli(
        "score",
        "--sql",
        "SELECT * FROM loans",
        "--label",
        "APPROVED",
        "--top",
        "2",
        "--output",
        tmp_path / "o.json",
    )
    assert (run.status, run.out) == (0, "") and not run.err
    assert json.loads((tmp_path / "o.json").read_text()) == rows[:2]
    run = cli("score", LOANS, "--label", "approved", "--verbose")
    assert "held-out gain (bits)" in run.out and "Parquet feed" in run.err


def test_options_are_flags(spark, cli, tmp_path):
    df = stored(spark, tmp_path / "t.parquet", customers(900))
    flags = (
        "--label age --label-bins 30,50 --exclude co*,noise --missing merge --weight-col calls "
        "--segment-by plan --format json --special-values -7,3 --cuts churned=0"
    )
    rows = json.loads(
        cli("score", tmp_path / "t.parquet", *flags.split(), "--where", "calls > 1").out
    )
    options = {
        "label_bins": [30, 50],
        "exclude": ["co*", "noise"],
        "missing": "merge",
        "weight_col": "calls",
        "segment_by": "plan",
        "special_values": [-7, 3],
        "cuts": {"churned": [0]},
    }
    assert rows == igspark.score(df.where("calls > 1"), "age", **options).to_pandas().replace(
        {np.nan: None}
    ).to_dict("records")


def test_names_line_up_and_stay_text(cli, tmp_path):
    (tmp_path / "t.csv").write_text(
        "有房子,[red]a b,=1+1,\x1b[2J,y\n" + "是,u,1,a,yes\n否,v,2,a,no\n" * 3
    )
    out = cli("score", tmp_path / "t.csv", "--label", "y").out
    assert "[red]a b" in out and "\x1b" not in out
    assert (
        len(
            {
                cell_len(line[: re.search(r"  \d\.\d{4}", line).start()])
                for line in out.splitlines()
                if re.match(r" +\d  ", line)
            }
        )
        == 1
    )
    assert ",'=1+1," in cli("score", tmp_path / "t.csv", "--label", "y", "--format", "csv").out


@pytest.mark.parametrize("name", ["picked", "picked.csv"])
def test_select_writes_the_chosen_columns(spark, cli, tmp_path, name):
    run = cli(
        "select",
        LOANS,
        "--label",
        "approved",
        "-k",
        "2",
        "--method",
        "cmim",
        "--write",
        tmp_path / name,
    )
    assert run.status == 0 and "owns_house" in run.out
    written = igspark.read(spark, tmp_path / name)
    assert (written.columns, written.count()) == (["has_job", "owns_house", "approved"], 15)
    assert [own.name for own in tmp_path.iterdir()] == [name]
    assert cli("select", LOANS, "--label", "approved", "--write", tmp_path / name).status == 2


def test_tree_reports_held_out_accuracy(spark, cli, tmp_path):
    stored(spark, tmp_path / "t.parquet", {"x": [1.5, 2.5] * 200, "y": ["<a>", "b"] * 200})
    run = cli(
        "tree",
        tmp_path / "t.parquet",
        "--label",
        "y",
        "--test-fraction",
        "0.25",
        "--report",
        tmp_path / "t.html",
    )
    assert "x <= 2: <a>" in run.out and "Held-out accuracy: 100.0%" in run.out
    numbers = [
        int(word.strip("("))
        for line in run.out.splitlines()
        for word in line.split()
        if word.startswith("(")
    ]
    assert sum(numbers) == 400  # the two leaves, and the held-out rows
    assert "&lt;a&gt;" in (tmp_path / "t.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([LOANS, "--label", "aproved"], "Did you mean 'approved'"),
        (["nowhere.csv", "--label", "y"], "does not exist"),
        ([LOANS, "--label", "approved", "--where", "age = 'x'"], "no rows"),
        ([LOANS, "--label", "approved", "--where", "agee = 'x'"], "`age`"),
        ([LOANS, "--label", "approved", "--explain", "credt"], "Did you mean 'credit'"),
        ([LOANS, "--label", "approved", "--output", LOANS], "overlaps the input"),
        (
            [LOANS, "--label", "approved", "--input-format", "parquet"],
            "could not be read as parquet",
        ),
        (["--table", "nothing", "--label", "y"], "cannot be found"),
        (["--sql", "SELEC 1", "--label", "y"], "Syntax error"),
        ([LOANS], "--label"),
    ],
)
def test_mistakes_get_one_line_and_status_2(cli, arguments, message):
    run = cli("score", *arguments)
    assert (run.status, run.out, len(run.err.splitlines())) == (2, "", 1)
    assert message in run.err


def test_output_follows_links_and_replaces_only_files(cli, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert cli("score", LOANS, "--label", "approved", "--output", tmp_path / "pipe").status == 2
    (tmp_path / "link.csv").symlink_to(tmp_path / "real")
    cli("score", LOANS, "--label", "approved", "--output", tmp_path / "link.csv")
    assert (tmp_path / "pipe").is_fifo() and (tmp_path / "real").read_text().startswith("rank,")
    assert (
        cli(
            "score", tmp_path / "link.csv", "--label", "kind", "--output", tmp_path / "real"
        ).err.count("overlaps")
        == 1
    )


def test_an_output_may_not_join_the_files_of_a_pattern(cli, tmp_path):
    shutil.copy(LOANS, tmp_path)
    given = "score", tmp_path / "*.csv", "--label", "approved", "--output"
    assert "overlaps the input" in cli(*given, tmp_path / "scores.csv").err
    assert cli(*given, tmp_path / "scores.json").status == 0


def test_no_java():
    run = in_new_process("score", LOANS, "--label", "approved", env={"PATH": "", "JAVA_HOME": ""})
    assert (run.status, len(run.err.splitlines())) == (2, 1) and "Java 17" in run.err


@pytest.mark.slow
def test_from_cold_spark_stays_quiet(tmp_path):
    run = in_new_process(
        "score", LOANS, "--label", "approved", "--where", "nothing > 1", cwd=tmp_path
    )
    assert (run.status, len(run.err.splitlines())) == (2, 1)
    assert not list(tmp_path.iterdir())


def test_held_out_rows_are_not_trained_on_when_the_cores_change(spark, cli, tmp_path, monkeypatch):
    stored(
        spark,
        tmp_path / "t.parquet",
        {"x": [1.5, 2.5] * 4000, "y": [0, 1] * 4000},
        row_group_size=100,
    )
    fit = igspark.InfoGainTree.fit

    def fit_on_other_cores(stage, df):
        with setting(spark, "spark.sql.leafNodeDefaultParallelism", "7"):
            return fit(stage, df)

    monkeypatch.setattr(igspark.InfoGainTree, "fit", fit_on_other_cores)
    with setting(spark, "spark.sql.files.openCostInBytes", "1"):
        out = cli("tree", tmp_path / "t.parquet", "--label", "y", "--test-fraction", "0.3").out
    assert sum(int(own.replace(",", "")) for own in re.findall(r"([\d,]+) rows", out)) == 8000


@pytest.mark.slow
def test_ctrl_c_during_a_stage_gets_one_line(tmp_path):
    mark = tmp_path / "begun"
    query = (
        "SELECT reflect('java.io.File', 'createTempFile', 'begun', '') x, id % 2 y, "
        "reflect('java.lang.Thread', 'sleep', 50L) z FROM range(100000)"
    )
    command = [sys.executable, "-m", "igspark", "score", "--sql", query, "--label", "y"]
    mark.mkdir()
    env = os.environ | {"JDK_JAVA_OPTIONS": f"-Djava.io.tmpdir={mark}"}
    with running(command, tmp_path / "log", cwd=tmp_path, env=env) as process:
        wait_for(lambda: any(mark.glob("begun*")))
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
    assert (tmp_path / "log").read_text() == "igspark: interrupted\n"
