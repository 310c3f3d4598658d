import json
import os
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import jensenshannon

import igspark
from tests.support import ROOT, WEKAS, assert_same_scores, customers, setting, write_day

DAILY = (ROOT / "conf" / "daily.toml").read_text()
PLAIN = DAILY.replace('segment_by = ["country"]', "")
INPUT, OUTPUT = Path("warehouse/customers"), Path("warehouse/churn_scores")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_day(day, conf=PLAIN):
        Path("job.toml").write_text(conf)
        return cli("run", "job.toml", "--run-date", f"2027-01-{day:02}")

    return run_day


def results(day=None):
    rows = pd.read_parquet(OUTPUT)
    return (
        rows if day is None else rows[rows["run_date"] == date(2027, 1, day)].set_index("feature")
    )


def measured(rows):
    return rows[[*rows.columns[: rows.columns.get_loc("rank")], *WEKAS]]


def test_a_window_equals_a_rescan_and_reads_one_new_day(spark, run):
    for day in (1, 2, 4):
        write_day(INPUT, day)
    first = run(2, DAILY)
    assert first.status == 0 and "counted=2 feed=parquet" in first.err
    rescan = igspark.score(
        igspark.read(spark, INPUT), "churned", segment_by="country", exclude="dt"
    )
    shutil.rmtree(INPUT / "dt=2027-01-01")
    second = run(4, DAILY)
    assert (
        second.status == 0
        and "rows=9000 features=4 days=3 counted=1" in second.err
        and "2027-01-03" in second.err
    )

    rows = (
        spark.read.parquet(str(OUTPUT.resolve()))
        .toPandas()
        .set_index(["run_date", "country", "feature"])
    )
    now, then = rows.loc[date(2027, 1, 4)], rows.loc[date(2027, 1, 2)]
    assert_same_scores(now.reset_index(), measured(rescan.to_pandas()), ("country", "feature"))
    assert dict(now["gain_change"]) == pytest.approx(dict(now["info_gain"] - then["info_gain"]))
    assert (
        dict(now["rank_change"]) == dict(now["rank"] - then["rank"])
        and then["gain_change"].isna().all()
    )
    assert list(now["pick_order"].dropna()) == list(now["rank"][now["rank"] <= 2])
    assert "Gain over time" in Path("reports/churn-2027-01-04.html").read_text()


def test_a_rerun_replaces_only_its_own_rows(spark, run):
    for day in (1, 2):
        write_day(INPUT, day)
        run(day)
    run(2, DAILY.replace('name = "churn"', 'name = "other"'))
    others = {
        file: file.read_bytes()
        for file in OUTPUT.iterdir()
        if file.name != "churn--2027-01-02.parquet"
    }
    write_day(INPUT, 2, rows=5000)
    run(2)
    rows = spark.read.parquet(str(OUTPUT.resolve()))
    assert (
        rows.where("job = 'churn' AND run_date = '2027-01-02'").select("rows").collect()
        == [(8000,)] * 5
    )
    assert rows.where("country = 'de'").count() == 4
    assert all(file.read_bytes() == content for file, content in others.items())
    (counts,) = Path("warehouse/churn_counts/churn/2027-01-02").glob("*.parquet")
    assert igspark.Counts.read(spark, counts.resolve()).score().to_pandas()["rows"][0] == 5000


def test_other_options_are_recounted_and_columns_come_and_go(run):
    write_day(INPUT, 1, noise=None, calls=["few"] * 3000)
    write_day(INPUT, 2, age=None, id=np.arange(3000).astype(str))
    run(1)
    again = run(2, PLAIN.replace("plan != 'test'", "plan != 'x'"))
    assert "counted=2" in again.err and "type of 'calls' has changed" in again.err
    assert dict(results(2)["rows"]) == {
        "plan": 6000,
        "country": 6000,
        "age": 3000,
        "noise": 3000,
        "calls": 3000,
        "id": 3000,
    }
    assert np.isnan(results(2).loc["id", "drift"])


def test_drift_is_the_jensen_shannon_divergence(run):
    old, new = customers(3000, 1), customers(3000, 2) | {"plan": ["basic", "new", None] * 1000}
    old["noise"], new["noise"] = np.arange(3000) + 0.5, np.arange(3000) + 900.5
    write_day(INPUT, 1, **old)
    write_day(INPUT, 2, **new)
    conf = PLAIN.replace("where =", "# where =")
    assert run(1, conf).status == 0 and results(1)["drift"].isna().all()
    assert run(2, conf).status == 3
    plans = [
        [
            np.mean([own == value for own in day["plan"]])
            for value in ("basic", "plus", "pro", "new", None)
        ]
        for day in (old, new)
    ]
    assert results(2).loc["plan", "drift"] == pytest.approx(jensenshannon(*plans, base=2) ** 2)
    assert results(2).loc["noise", "drift"] == pytest.approx(
        jensenshannon([1] * 10, [0] * 3 + [1] * 6 + [4], base=2) ** 2
    )


def test_alerts(run):
    for day in range(1, 7):
        write_day(INPUT, day, rows=150)
        assert run(day, DAILY).status == 0  # small segments, but one distribution
    write_day(INPUT, 7, rows=9000)
    write_day(INPUT, 8, rows=9000, age=pa.nulls(9000, pa.int32()))
    assert run(8).status == 3
    assert {name: list(own) for name, own in results(8)["alerts"].items() if len(own)} == {
        "age": ["drift", "gain_drop", "all_missing"]
    }
    assert run(8, PLAIN.replace('"fail"', '"warn"')).status == 0


def test_selection_that_rereads_the_window(spark, run):
    for day in (1, 2):
        write_day(INPUT, day, twin=customers(3000, day)["plan"])
    run(2, DAILY.replace('"top"', '"jmi"').replace("k = 2", "k = 3"))
    rows = results().query("country == 'fr'").dropna(subset="pick_order").sort_values("pick_order")
    alone = igspark.read(spark, INPUT).where("country = 'fr'").drop("dt", "country")
    assert list(rows["feature"]) == igspark.select(alone, "churned", 3, "jmi").features


@pytest.mark.parametrize("date_type", ["date", "string", "timestamp", "int"])
def test_a_date_column_of_any_type_with_a_lag(spark, run, date_type):
    for day in (1, 2):
        write_day("days", day, rows=100 * day)
    as_type = "int(date_format(dt, 'yyyyMMdd'))" if date_type == "int" else f"{date_type}(dt)"
    rows = igspark.read(spark, "days")
    rows.selectExpr(*rows.columns[:-1], f"{as_type} AS dt").write.parquet(str(INPUT.resolve()))
    conf = PLAIN.replace("lag_days = 0", "lag_days = 1").replace(
        "window_days = 28", "window_days = 3"
    )
    assert "rows=300 features=5 days=2" in run(3, conf).err
    assert run(9, conf).status == 2


def test_large_days_are_stored_by_spark(spark, run):
    for day in (1, 2):
        fine = {f"x{i}": np.random.default_rng([day, i]).normal(size=9000) for i in range(12)}
        write_day(INPUT, day, rows=9000, **fine)
        assert run(day).status == 0
    assert (
        json.loads(Path("warehouse/churn_counts/churn/2027-01-01/_current").read_text())[
            "is_one_file"
        ]
        is False
    )
    rescan = igspark.score(igspark.read(spark, INPUT), "churned", exclude="dt")
    assert_same_scores(results(2).reset_index(), measured(rescan.to_pandas()))


def test_storage_behind_hadoop(spark, run, tmp_path):
    write_day(INPUT, 1)
    write_day(INPUT, 2)
    with setting(
        spark, "fs.viewfs.mounttable.jobs.link./warehouse", f"file://{tmp_path}/warehouse"
    ):
        for day in (1, 2, 2):
            done = run(day, PLAIN.replace('"warehouse/', '"viewfs://jobs/warehouse/'))
            assert done.status == 0 and "counted=1" in done.err
    assert len(results()) == 10


@pytest.mark.parametrize("survives", range(3))
def test_a_run_that_dies_leaves_earlier_results_whole(run, monkeypatch, survives):
    write_day(INPUT, 1)
    run(1)
    write_day(INPUT, 1, rows=4000)
    renames = iter([Path.replace] * survives)
    with monkeypatch.context() as dying:
        dying.setattr(Path, "replace", lambda *paths: next(renames)(*paths))
        dying.setattr(Path, "unlink", lambda *_, **__: None)  # a killed process cleans nothing up
        assert run(1).status == 1
    assert list(results()["rows"]) == [3000] * 5
    assert run(1).status == 0 and list(results()["rows"]) == [4000] * 5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("churn_scores", "customers/scores", "overlaps the input"),
        ("warehouse/churn_scores", "theirs", "did not write"),
        ("warehouse/churn_counts", "theirs", "did not write"),
        ("churn_counts", "churn_scores", "overlap"),
        ("plan != 'test'", "plan = 'test'", "no rows for 2027-01-01"),
        ("[score]", '[score]\nexclude = ["niose"]', "Did you mean 'noise'"),
        ("lag_days = 0", "lag_days = 5", "no rows for 2026-12-27"),
    ],
)
def test_refusals_write_nothing(run, old, new, message):
    write_day(INPUT, 1)
    write_day("theirs", 1)
    done = run(1, PLAIN.replace(old, new))
    assert done.status == 2 and message in done.err
    assert os.listdir("warehouse") == ["customers"] and os.listdir("theirs") == ["dt=2027-01-01"]


def test_every_fault_of_a_configuration_is_named_at_once(run):
    faulty = (
        DAILY.replace("k = 2", "k = 0")
        .replace("window_days", "windowdays")
        .replace('label = "churned"', "")
    )
    done = run(
        1,
        faulty
        + (
            '[output.jdbc]\nurl = "jdbc:x://h/d?password=hunter2"\npassword = "hunter2"\ntable = '
            '"a; DROP"\n'
        ),
    )
    assert done.status == 2 and "hunter2" not in done.err
    assert [line.split(":")[0].strip() for line in done.err.splitlines()[1:]] == [
        *(
            "score.label",
            "select.k",
            "history.windowdays",
            "output.jdbc.url",
            "output.jdbc.table",
            "output.jdbc.password",
            "output",
        ),
    ]
    assert "Did you mean 'window_days'" in done.err
