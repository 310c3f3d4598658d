"""One run of a job: count the day, score the window, compare, and write."""

import json
import time
from datetime import date, timedelta
from functools import reduce

from pyspark.sql import DataFrame, SparkSession

from igspark.counting.columns import columns_of
from igspark.errors import IgsparkError, log
from igspark.guards import refuse_overwriting
from igspark.jvm.failures import blaming_files, gist
from igspark.jvm.storage import locate
from igspark.report.events import HEADINGS, NEW, ONGOING, Event, in_brief
from igspark.storage import Location
from igspark.warehouse.config import Job
from igspark.warehouse.database_results import DatabaseResults
from igspark.warehouse.days import Days
from igspark.warehouse.history import History
from igspark.warehouse.picking import pick_orders
from igspark.warehouse.results import FolderResults, Results
from igspark.warehouse.scored import Scored, no_rows, score_run
from igspark.warehouse.table_results import TableResults
from igspark.warehouse.watching import Watched, watch
from igspark.warehouse.window import WATCHED_DAYS

LOGGED = 8


def run(spark: SparkSession, job: Job, run_date: date) -> list[Event]:
    """Carry out the job for a date, and return the alerts that are new or go on."""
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


@blaming_files()
def _run(spark: SparkSession, job: Job, run_date: date) -> list[Event]:
    started, day = time.time(), run_date - timedelta(job.input.lag_days)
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
    if report and places["output.report"].is_folder():
        raise IgsparkError(f"output.report ({report}) is a folder. Give the path of a file.")
    results = _results(spark, job, places, rows)
    history = History(spark, places["history.path"], job) if job.history else None

    earlier = results.earlier(job.name, run_date, WATCHED_DAYS - 1 if job.alerts or report else 1)
    if not earlier:  # later on, a column may have gone; now, its name is more likely mistyped
        columns_of(rows)[1].match(job.options.exclude, "The score.exclude column")
    positives = (
        own["positive"][0].as_py() for own in earlier[-1:] if "positive" in own.schema.names
    )
    scored = score_run(job, days, day, rows, history, next(positives, None))
    watched = watch(job, run_date, scored, pick_orders(job, days, scored), earlier, rows)
    page = _page(job, run_date, scored, watched) if report else ""

    scored.store()
    results.replace(job.name, run_date, watched.rows, started)
    if page:
        places["output.report"].write(page.encode())
        places["output.report"].resolved().parent.sweep(started)

    for event, more in in_brief(watched.events):
        since = f", since {event.first_seen}" * (event.state == ONGOING)
        log.warning(f"{HEADINGS[event.state]}{since}: {event.message}{more}")
    alerts, scores = [own for own in watched.events if own.is_alert], scored.scores
    log.info(
        f"job={job.name} run_date={run_date} rows={scores.tables.totals.rows} "
        f"features={scores.rows['feature'].nunique()} "
        f"days={len(scored.days)} counted={scored.counted} feed={scores.feed} "
        f"alerts={len(alerts)} seconds={time.time() - started:.2f} "
        f"new={_names(alerts, NEW)} ongoing={_names(alerts, ONGOING)}"
    )
    return alerts


def _names(alerts: list[Event], state: str) -> str:
    names = list(dict.fromkeys(own.name for own in alerts if own.state == state))
    more = [f"and {len(names) - LOGGED} more"] * (len(names) > LOGGED)
    return json.dumps(names[:LOGGED] + more, separators=(",", ":"))


def _results(
    spark: SparkSession, job: Job, places: dict[str, Location], rows: DataFrame
) -> Results:
    if job.output.jdbc:
        return DatabaseResults(spark, job.output.jdbc)
    if not job.output.table:
        return FolderResults(places["output.path"])
    results = TableResults(spark, job.output.table, job.output.table_format)
    if results.folder:
        refuse_overwriting(places | {"output.table": results.folder}, rows, job.input.path)
    return results


def _page(job: Job, run_date: date, scored: Scored, watched: Watched) -> str:
    from igspark.report.job_page import Timeline, job_page

    series, gains = watched.series, watched.series.measures["gain"]
    names = [watched.segment_name(key) for key in series.segments]
    known = {key: place for place, key in enumerate(series.segments)}
    tables = zip(series.feature, series.segment, gains, strict=True)
    timeline = Timeline(
        series.days.tolist(),
        names,
        series.labelled,
        series.unlabelled,
        series.by_class[..., 0],
        scored.positive,
        {(name, names[known[key]]): own for name, key, own in tables if key in known},
    )
    return job_page(
        job.name, run_date, scored.scores.content, timeline, watched.events, watched.past
    )
