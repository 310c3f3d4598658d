"""One run of a job: count the day, score the window, compare, and write."""

import time
from datetime import date, timedelta
from functools import reduce

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from igspark.counting.columns import columns_of
from igspark.errors import IgsparkError, listing, log
from igspark.guards import refuse_overwriting
from igspark.jvm.failures import gist
from igspark.jvm.storage import locate
from igspark.scoring.ranking import JOB_TYPES, to_arrow
from igspark.scoring.scores import Scores
from igspark.storage import Location
from igspark.warehouse.comparing import comparisons
from igspark.warehouse.config import Job
from igspark.warehouse.database import DatabaseResults
from igspark.warehouse.days import Days
from igspark.warehouse.history import History
from igspark.warehouse.picking import pick_orders
from igspark.warehouse.results import FolderResults, Results, TableResults
from igspark.warehouse.window import no_rows, score_window

REPORTED_RUNS = 60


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
            str(error) if is_mendable else gist(error),
        )
    raise (IgsparkError if is_mendable else RuntimeError)(said)


def _run(spark: SparkSession, job: Job, run_date: date) -> list[str]:
    started, day = time.perf_counter(), run_date - timedelta(job.input.lag_days)
    days = Days(spark, job.input)
    rows = days.rows_of(day)
    if rows is None:
        raise no_rows(day)
    report = (
        (job.output.report or "").replace("{run_date}", str(run_date)).replace("{job}", job.name)
    )
    paths = {
        "output.path": job.output.path,
        "output.report": report,
        "history.path": job.history and job.history.path,
    }
    places = {key: locate(spark, path) for key, path in paths.items() if path}
    refuse_overwriting(places, rows, job.input.path)
    results = _results(spark, job, places, rows)
    history = History(spark, places["history.path"], job) if job.history else None

    earlier = results.earlier(job.name, run_date, REPORTED_RUNS if report else 1)
    if not earlier:  # later on, a column may have gone; now, its name is more likely mistyped
        columns_of(rows)[1].match(job.options.exclude, "The score.exclude column")

    window = score_window(job, days, day, rows, history)
    ranking, picks = window.scores.rows, pick_orders(job, days, window)
    compared = comparisons(window, earlier[-1] if earlier else None, job.alerts)
    added = [
        {"job": job.name, "run_date": run_date, "pick_order": picks.get(table), **own}
        for table, own in zip(ranking.index, compared, strict=True)
    ]
    table = to_arrow(ranking, window.scores.schema.segments)
    for name, kind in JOB_TYPES.items():
        table = table.append_column(name, pa.array([own[name] for own in added], kind))
    shown = ranking.join(pd.DataFrame(added, ranking.index))
    page = _page(window.scores, shown, earlier) if report else ""

    results.replace(job.name, run_date, table)
    if page:
        places["output.report"].write(page.encode())

    alerts = [
        f"{row.feature} ({', '.join(row.alerts)})" for row in shown.itertuples() if row.alerts
    ]
    if alerts:
        log.warning(f"Alerts for {listing(list(dict.fromkeys(alerts)), 20)}.")
    log.info(
        f"job={job.name} run_date={run_date} rows={window.scores.tables.totals.rows} "
        f"features={ranking['feature'].nunique()} "
        f"days={len(window.days)} counted={window.counted} feed={window.scores.feed} "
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


def _page(scores: Scores, rows: pd.DataFrame, earlier: list[pd.DataFrame]) -> str:
    from igspark.report.page import ranking_page

    wanted = ["run_date", "feature", "info_gain", *scores.content.segment_columns]
    runs = [own[wanted].astype(object) for own in (*earlier, rows) if set(wanted) <= set(own)]
    return ranking_page(scores.content._replace(rows=rows, history=pd.concat(runs)))
