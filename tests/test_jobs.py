import os
import shutil
import signal
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import jensenshannon

import igspark
from tests import oracle
from tests.jobs import DAILY, HISTORY, INPUT, OUTPUT, PLAIN, results
from tests.support import (
    WEKAS,
    assert_same_scores,
    customers,
    running,
    setting,
    wait_for,
    write_day,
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
    assert "counted=2" in again.err and "New columns: 'noise', 'id'" in again.err
    assert dict(results(2)["rows"]) == {
        "plan": 6000,
        "country": 6000,
        "age": 3000,
        "noise": 3000,
        "calls": 6000,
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
        jensenshannon([1] * 10, [0] * 3 + [1] * 6 + [4], base=2) ** 2, abs=0.01
    )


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


def test_fine_numbers_are_kept_in_few_cells_and_lose_little(spark, run):
    for day in (1, 2, 3, 4):
        rng, rows = np.random.default_rng(day), 20_000
        y = rng.random(rows) < (0.3 if day != 2 else 0.02)  # a day's own rate is no column's gain
        fine = {
            "noise": rng.normal(size=rows),
            "smooth": rng.normal(size=rows) + y,
            "sharp": 0.3 + np.where(y, 1, -1) * rng.random(rows),
            "whole": (rng.lognormal(10, 1, rows) * (1 + y)).astype(int) * (rng.random(rows) < 0.9),
            "moved": rng.normal(size=rows) + y + 4 * (day == 3),
        }
        write_day(INPUT, day, rows=rows, churned=y, **fine)
    conf = PLAIN.replace("[score]", "[score]\nspecial_values = [0]\ncuts.smooth = [0.1, 1.1]")
    run(4, conf)
    options = {"exclude": "dt", "special_values": [0], "cuts": {"smooth": [0.1, 1.1]}}
    rescan = igspark.score(igspark.read(spark, INPUT), "churned", **options).to_pandas()
    expected, found = rescan.set_index("feature")["info_gain"], results(4)["info_gain"]
    assert dict(found) == pytest.approx(dict(expected), abs=0.002)
    assert found["smooth"] == pytest.approx(expected["smooth"], abs=1e-9)
    (file,) = (HISTORY / "2027-01-04").glob("*.parquet")
    kept = pd.read_parquet(file).query("feature == 'noise'")
    assert len(kept) < 400
    assert not np.isin(kept[["value", "value_high"]].astype(float), fine["noise"]).any()


def test_held_out_gain_is_the_mean_of_the_days_under_one_alpha(run):
    days = [customers(rows, rows) for rows in (300, 500, 900)]
    for day, columns in enumerate(days, 1):
        write_day(INPUT, day, len(columns["plan"]), **columns)
    run(3)
    bits = [oracle.leave_one_out(own["plan"], own["churned"]) for own in days]
    row = results(3).loc["plan"]
    assert row["heldout_gain"] == pytest.approx(np.vstack(bits).mean(axis=0).max(), rel=1e-5)
    assert row["day_gain"] == pytest.approx(bits[2].mean(axis=0).max())
    assert (row["day_rows"], row["day_label_rate"]) == (
        900,
        pytest.approx(days[2]["churned"].mean()),
    )


def test_snapshots_do_not_vouch_for_each_other(run):
    rng, rows = np.random.default_rng(0), 3000
    same = {f"city{n}": rng.integers(0, 8 * n + 2, rows).astype(str) for n in range(40)}
    same |= {"key": np.char.add("c", np.arange(rows).astype(str)), "random": rng.random(rows)}
    for day in range(1, 9):
        write_day(INPUT, day, seed=0, **same)
    assert run(8).status == 0
    found = results(8)
    assert list(found.index[:2]) == ["age", "plan"] and found.index[-1] == "key"
    assert np.mean(["chance" in found.loc[name, "flags"] for name in same]) > 0.85
    assert not any(b"c2999" in file.read_bytes() for file in HISTORY.rglob("*.*"))


def test_days_that_are_too_large_for_the_driver(spark, run, monkeypatch):
    monkeypatch.setattr("igspark.scoring.counts.DRIVER_BYTES", 20_000)
    monkeypatch.setattr("igspark.warehouse.history.SMALL_BYTES", 0)
    write_day(INPUT, 1, rows=40)
    write_day(INPUT, 2, rows=9000)
    write_day(INPUT, 3, rows=9000)
    conf = PLAIN.replace("[score]", '[score]\ncategorical = ["age", "noise"]')
    run(2, conf)
    assert "counted=1" in run(3, conf).err
    df = igspark.read(spark, INPUT)
    rescan = igspark.score(df, "churned", exclude="dt", categorical=["age", "noise"])
    assert_same_scores(results(3).reset_index(), measured(rescan.to_pandas()))


@pytest.mark.parametrize(
    "source", ["folders", "table", "query", "one folder", "query of one folder"]
)
@pytest.mark.slow
def test_a_day_is_counted_again_when_it_changes_and_kept_when_it_expires(spark, run, source):
    flat = "one folder" in source

    def write(day, **changes):
        write_day(INPUT, day, **changes)
        if flat:
            rows = pq.ParquetFile(INPUT / f"dt=2027-01-0{day}/part-0.parquet").read()
            dated = rows.append_column("dt", pa.repeat(date(2027, 1, day), len(rows)))
            pq.write_table(dated, INPUT / f"{day}.parquet")
            shutil.rmtree(INPUT / f"dt=2027-01-0{day}")

    def run_day(day):
        spark.read.parquet(str(INPUT.resolve())).createOrReplaceTempView("customers")
        query = 'sql = "SELECT * FROM customers WHERE dt = :run_date"'
        given = 'table = "customers"' if source == "table" else query * ("query" in source)
        return run(
            day, PLAIN.replace('path = "warehouse/customers"', given) if given else PLAIN
        ).err

    for day in (2, 3, 4):
        write(day)
    said = run_day(4)
    assert "rows=9000" in said and "counted=3" in said and "Skipped" not in said
    write(3, rows=3000 + 10 * (source == "query of one folder"), seed=9)
    (INPUT / "2.parquet").unlink() if flat else shutil.rmtree(INPUT / "dt=2027-01-02")
    assert "days=3 counted=2" in run_day(4)
    assert "days=3 counted=1" in run_day(4)


def test_damaged_history_is_counted_again_or_named(spark, run):
    for day in (1, 2):
        write_day(INPUT, day)
    run(2)
    for pattern in ("_current", "*.parquet", "*.arrow"):
        (file,) = (HISTORY / "2027-01-01").glob(pattern)
        file.write_bytes(file.read_bytes()[:20])
        assert "days=2 counted=2" in run(2).err
    with setting(spark, "spark.sql.session.timeZone", "America/Denver"):
        assert "counted=2" in run(2).err
    shutil.rmtree(INPUT / "dt=2027-01-01")
    assert "days=2 counted=1" in run(2, PLAIN.replace("[score]", "[score]\nbins = 3")).err
    (file,) = (HISTORY / "2027-01-01").glob("*.parquet")
    file.unlink()
    assert (done := run(2)).status == 2 and file.name in done.err


def test_damaged_results_are_mended_or_named(spark, run):
    for day in (1, 2):
        write_day(INPUT, day)
        run(day, DAILY if day == 1 else PLAIN)
    (OUTPUT / "_common_metadata").write_bytes(b"")
    assert run(2).status == 0
    assert spark.read.parquet(str(OUTPUT.resolve())).where("country = 'de'").count() == 4
    (OUTPUT / "churn--2027-01-01.parquet").write_bytes(b"PAR1")
    assert (done := run(2)).status == 2 and "churn--2027-01-01.parquet is damaged" in done.err
    assert run(1).status == run(2).status == 0


def test_a_streaming_sink_gives_only_its_committed_files(spark, run):
    write_day("source", 1)
    schema, sink = igspark.read(spark, "source").schema, str(INPUT.resolve())
    stream = spark.readStream.schema(schema).parquet(str(Path("source").resolve())).writeStream
    stream = stream.partitionBy("dt").option("checkpointLocation", str(Path("marks").resolve()))
    stream.trigger(availableNow=True).start(sink).awaitTermination()
    write_day(INPUT, 1, rows=500)
    assert "rows=3000" in run(1).err


@pytest.mark.parametrize(
    ("cells", "levels"), [(["12.0", "13.0", "13.5"], 3), (["12", "twelve", ""], 2)]
)
def test_a_column_of_daily_text_files_stays_one_column(run, cells, levels):
    for day, cell in enumerate(cells, 1):
        (folder := INPUT / f"dt=2027-01-0{day}").mkdir(parents=True)
        (folder / "rows.csv").write_text(
            f"plan,x,churned\n{f'a,{cell},0{chr(10)}b,{cell},1{chr(10)}' * 20}"
        )
    conf = PLAIN.partition("[alerts]")[0].replace("[score]", '[score]\ncategorical = ["x"]')
    assert run(3, conf).status == 0
    assert list(results(3).loc["x", ["rows", "levels"]]) == [120, levels]


def test_a_segment_name_stays_text_in_the_catalog(spark, run):
    write_day(INPUT, 1, **{"${env:HOME}": ["a", "b"] * 1500})
    conf = PLAIN.replace('path = "warehouse/churn_scores"', 'table = "odd_names"')
    run(1, conf)
    assert run(1, conf.replace("[score]", '[score]\nsegment_by = ["${env:HOME}"]')).status == 0
    assert spark.table("odd_names").columns[-1] == "${env:HOME}"


def test_derby_as_the_output(spark, run, tmp_path):
    database = {"url": f"jdbc:derby:memory:{tmp_path.name};create=true", "table": "scores"}
    output = "".join(f'jdbc.{key} = "{value}"\n' for key, value in database.items())
    conf = PLAIN.replace('path = "warehouse/churn_scores"', output)
    for day in (1, 2):
        write_day(INPUT, day, price=[Decimal("1.25")] * 3000)
    by_price = conf.replace("[score]", '[score]\nsegment_by = "price"')
    assert [run(*own).status for own in [(1, conf), (2, by_price), (2, by_price)]] == [0] * 3
    rows = spark.read.jdbc(**database).toPandas()
    assert list(rows["price"].dropna()) == [Decimal("1.25")] * 5 and len(rows) == 11


def test_a_replaced_report_keeps_its_mode(run):
    write_day(INPUT, 1)
    run(1)
    (report := Path("reports/churn-2027-01-01.html")).chmod(0o600)
    run(1)
    assert report.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
@pytest.mark.parametrize("survives", range(5))
def test_a_killed_driver_leaves_results_whole_and_a_rerun_clears_up(run, survives):
    write_day(INPUT, 1)
    run(1)
    write_day(INPUT, 1, rows=4000)
    stalling = f"""
import pathlib, sys, time
from igspark.cli import main
renames = [pathlib.Path.replace] * {survives}
stall = lambda *_: (pathlib.Path("stalled").touch(), time.sleep(600))
pathlib.Path.replace = lambda *paths: (renames.pop() if renames else stall)(*paths)
main(["run", "job.toml", "--run-date", "2027-01-01"])
"""
    with running([sys.executable, "-c", stalling], "log") as driver:
        wait_for(Path("stalled").exists)
    assert driver.returncode == -signal.SIGKILL and list(Path().rglob("*draft"))
    assert list(results()["rows"]) == [4000 if survives == 4 else 3000] * 5
    assert run(1).status == 0 and list(results()["rows"]) == [4000] * 5
    assert not list(Path().rglob("*draft")) and len(list((HISTORY / "2027-01-01").iterdir())) == 3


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


@pytest.mark.parametrize("survives", range(4))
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


def test_a_day_with_another_type_of_label_stops_only_itself(run):
    for day in (1, 2, 3, 4):
        write_day(INPUT, day, **{"churned": np.arange(3000) % 2} if day == 3 else {})
        done = run(day)
        assert done.status == 2 * (day == 3) and ("2027-01-03" in done.err) == (day >= 3)
    assert results(4)["rows"].iloc[0] == 9000


def test_expired_days_outlive_a_change_of_columns(run):
    for day in (1, 2, 3):
        write_day(INPUT, day)
    assert run(3).status == 0
    shutil.rmtree(INPUT / "dt=2027-01-01")
    assert run(3, PLAIN.replace("[select]", 'exclude = ["noise"]\n[select]')).status == 0
    assert set(results(3)["rows"]) == {9000} and "noise" not in results(3).index
    done = run(3, PLAIN.replace("[select]", 'weight_col = "calls"\n[select]'))
    assert "Skipped 2027-01-01: the rows have expired" in done.err


def test_a_fine_number_that_comes_as_text_for_a_day(run):
    for day in (1, 2, 3, 4):
        amount = np.random.default_rng(day).lognormal(size=3000)
        write_day(INPUT, day, amount=amount.astype(str) if day == 3 else amount)
        assert run(day).status == 0
        assert results(day).loc["amount", "rows"] == 3000 * day


def test_a_day_whose_only_file_is_being_uploaded_is_skipped(run):
    for day in (1, 2):
        write_day(INPUT, day)
    (file,) = (INPUT / "dt=2027-01-01").iterdir()
    file.rename(f"{file}._COPYING_")
    assert run(2).status == 0 and set(results(2)["rows"]) == {3000}
