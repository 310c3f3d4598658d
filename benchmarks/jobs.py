"""The scheduled job: a daily run against a rescan, and how often clean days raise an alert."""

import shutil
from contextlib import redirect_stderr
from datetime import date, timedelta
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import igspark
from benchmarks import peers
from benchmarks.harness import compare, gains, same_gains, session
from benchmarks.tables import DATA, SHAPES, path_of
from igspark.cli import main

HOME, LAST_DAY = DATA / "job", date(2027, 1, 28)


def _new_job(path: object, more: str = "") -> None:
    session()
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir()
    (HOME / "job.toml").write_text(
        f'name = "daily"\ninput = {{ path = "{path}", date_column = "dt" }}\nscore.label = "y"\n'
        f'history.path = "{HOME}/counts"\noutput.path = "{HOME}/scores"\n'
        f"alerts = {{ max_drift = 0.1, max_gain_drop = 0.5 }}\n{more}"
    )


def _run(day: date) -> pa.Table:
    with redirect_stderr(StringIO()) as said:
        if main(["run", str(HOME / "job.toml"), "--run-date", str(day)]) not in (0, 3):
            raise RuntimeError(said.getvalue())
    return pq.read_table(HOME / f"scores/daily--{day}.parquet")


def _daily() -> peers.Gains:
    return dict(
        zip(*_run(LAST_DAY).select(["feature", "info_gain"]).to_pydict().values(), strict=True)
    )


def _rescan(path: str) -> peers.Gains:
    return gains(igspark.score(session().read.parquet(path), "y", exclude="dt"))


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def daily_job() -> None:
    for name in (name for name in SHAPES if name.startswith("28 days")):
        _new_job(path := path_of(name))
        for back in range(27, 0, -1):
            _run(LAST_DAY - timedelta(back))
        contenders = {"igspark's rescan": partial(_rescan, path)}
        if name == "28 days":
            contenders["Spark"] = partial(
                peers.spark_groups, session().read.parquet(path).drop("dt")
            )
        compare(f"daily run, {name}", _daily, contenders, partial(same_gains, within=1e-3))
        print(f"| its history | {_size(HOME / 'counts') / _size(Path(path)):.2%} of the data | |")
        if "20,000" in name:
            latest = HOME / f"scores/daily--{LAST_DAY}.parquet"
            for back in range(28, 2028):
                shutil.copy(latest, HOME / f"scores/daily--{LAST_DAY - timedelta(back)}.parquet")
            compare("the same after 2,000 earlier runs", _daily, {})


def clean_days() -> None:
    """100 runs of 100 columns × 10 uneven segments, with half the rows at weekends."""
    _new_job(HOME / "rows", 'score.segment_by = ["segment"]')
    raised, sizes = 0, 0.7 ** np.arange(10)
    for number in range(100):
        rng, day = np.random.default_rng(number), LAST_DAY + timedelta(number)
        rows = int(20_000 * (0.5 if day.weekday() >= 5 else 1) * rng.lognormal(0, 0.07))
        y, columns = rng.random(rows) < 0.15, {}
        for n in range(100):
            values = rng.normal(size=rows) + y * (n < 40) / (1 + n // 4)
            codes = (values * (1 + n % 7)).astype(int)
            forms = values, codes, np.char.add("v", codes.astype(str)), values > 1
            columns[f"x{n}"] = pa.array(forms[n % 4], mask=rng.random(rows) < 0.1 * (n % 3))
        columns |= {"segment": rng.choice(10, rows, p=sizes / sizes.sum()), "y": y}
        (folder := HOME / f"rows/dt={day}").mkdir(parents=True)
        pq.write_table(pa.table(columns), folder / "0.parquet")
        raised += sum(
            own["state"] == "new" for row in _run(day)["events"].to_pylist() for own in row
        )
    print(f"| false alerts in 100 clean runs | {raised} | |")
