"""One run of a job: count the day, score the window, compare, and write."""

import time
from datetime import date, timedelta
from functools import reduce
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from igspark.errors import IgsparkError, first_line, listing, log
from igspark.scoring.ranking import JOB_COLUMNS, to_arrow
from igspark.storage import Location, locate, refuse_overwriting
from igspark.warehouse import changes
from igspark.warehouse.config import Job
from igspark.warehouse.database import DatabaseResults
from igspark.warehouse.days import Days
from igspark.warehouse.history import History
from igspark.warehouse.picking import pick_orders
from igspark.warehouse.results import FolderResults, Results, TableResults
from igspark.warehouse.window import Window, no_rows, score_window

REPORTED_RUNS = 60
JOB_TYPES = (
    pa.string(),
    pa.date32(),
    pa.int64(),
    pa.float64(),
    pa.int64(),
    pa.float64(),
    pa.list_(pa.string()),
)


def run(spark: SparkSession, job: Job, run_date: date) -> list[str]:
    """Carry out the job for a date, and return the alerts that fired."""
    try:
        return _run(spark, job, run_date)
    except Exception as error:
        secrets = [secret for database in job.databases for secret in database.secrets]
        if not secrets:
            raise
        # A driver may quote its URL anywhere in a stack trace, so only the cleaned gist goes on.
        is_mendable = isinstance(error, IgsparkError)
        said = reduce(
            lambda text, secret: text.replace(secret, "***"),
            secrets,
            str(error) if is_mendable else first_line(error),
        )
    raise (IgsparkError if is_mendable else RuntimeError)(said)


def _run(spark: SparkSession, job: Job, run_date: date) -> list[str]:
    started, day = time.perf_counter(), run_date - timedelta(job.input.lag_days)
    days = Days(spark, job.input)
    rows = days.rows_of(day)
    if rows is None:
        raise no_rows(day)
    paths = {
        "output.path": job.output.path,
        "output.report": job.output.report
        and job.output.report.replace("{run_date}", str(run_date)).replace("{job}", job.name),
        "history.path": job.history and job.history.path,
    }
    places = {key: locate(spark, path) for key, path in paths.items() if path}
    refuse_overwriting(places, rows, job.input.path)
    results = _results(spark, job, places, rows)
    history = History(spark, places["history.path"], job) if job.history else None

    window = score_window(job, days, day, rows, history)
    earlier = results.earlier(job.name, run_date, REPORTED_RUNS if job.output.report else 1)
    added = _added_columns(job, run_date, days, window, earlier[-1] if earlier else None)
    ranking, subject = window.result.rows, window.result.subject
    table = to_arrow(ranking, subject.segments)
    for name, kind in zip(JOB_COLUMNS, JOB_TYPES, strict=True):
        table = table.append_column(name, pa.array(added[name], kind))

    page = ""
    if job.output.report:
        from igspark.report.page import ranking_page

        shown = ranking.assign(**added)
        page = ranking_page(
            window.result.content()._replace(
                rows=shown,
                history=pd.concat(
                    [own.dropna(axis=1, how="all") for own in (*earlier, shown)]
                ).reindex(columns=shown.columns),
            )
        )
    results.replace(job.name, run_date, table)
    if page:
        places["output.report"].write(page.encode())

    alerts = [
        f"{name} ({', '.join(own)})"
        for name, own in zip(ranking["feature"], added["alerts"], strict=True)
        if own
    ]
    if alerts:
        log.warning(f"Alerts for {listing(list(dict.fromkeys(alerts)), 20)}.")
    log.info(
        f"job={job.name} run_date={run_date} rows={window.rows} "
        f"features={ranking['feature'].nunique()} "
        f"days={len(window.days)} counted={window.counted} feed={window.feed} "
        f"alerts={len(alerts)} seconds={time.perf_counter() - started:.2f}"
    )
    return alerts


def _results(
    spark: SparkSession, job: Job, places: dict[str, Location], rows: DataFrame
) -> Results:
    if job.output.jdbc:
        return DatabaseResults(spark, job.output.jdbc)
    if not job.output.table:
        return FolderResults(places["output.path"])
    results = TableResults(spark, job.output.table)
    if results.files:
        refuse_overwriting(places | {"output.table": results.files.folder}, rows, job.input.path)
    return results


def _added_columns(
    job: Job, run_date: date, days: Days, window: Window, previous: pd.DataFrame | None
) -> dict[str, list[Any]]:
    scores = window.result
    segments = scores.segment_columns
    now = changes.keyed(scores.rows, segments)
    last = {} if previous is None else changes.keyed(previous, segments)
    shifts, before, newest = {}, {} if job.history else last, now
    if window.before and window.newest:
        shifts = changes.shifts(window.before, window.newest, scores)
        if job.alerts and job.alerts.max_gain_drop is not None:
            before, newest = (
                changes.keyed(window.score(own), segments) for own in (window.before, window.newest)
            )

    families = {feature.name.lower(): feature.type.family for feature in scores.subject.features}
    picks = pick_orders(job, days, window)
    added: dict[str, list[Any]] = {name: [] for name in JOB_COLUMNS}
    for table, (key, row) in zip(scores.rows.index, now.items(), strict=True):
        shift, then = shifts.get(key), last.get(key)
        drift = shift.drift if shift and changes.has_drift(row, families[key[0]]) else None
        own = {
            "job": job.name,
            "run_date": run_date,
            "pick_order": picks.get(table),
            "gain_change": then and row["info_gain"] - then["info_gain"],
            "rank_change": then and row["rank"] - then["rank"],
            "drift": drift,
            "alerts": changes.raised(job.alerts, shift, drift, before.get(key), newest.get(key))
            if job.alerts
            else [],
        }
        for name, value in own.items():
            added[name].append(value)
    return added
