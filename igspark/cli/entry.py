"""Runs a command, and turns its outcome into one line and an exit status."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from igspark.cli.arguments import given, parser
from igspark.cli.messages import interruptible, tell
from igspark.errors import IgsparkError, inert
from igspark.files.options import ReadOptions
from igspark.scoring.options import Options
from igspark.selection.options import SelectOptions
from igspark.tree.options import TreeOptions

DONE, FAILED, BAD_INPUT, ALERT, INTERRUPTED = 0, 1, 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    verbose = False
    try:
        arguments = parser().parse_args(argv)
        verbose = arguments.verbose
        with warnings.catch_warnings():
            warnings.simplefilter("default" if verbose else "ignore")
            return _run_job(arguments) if arguments.command == "run" else _run_command(arguments)
    except IgsparkError as error:
        tell(f"igspark: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        tell("igspark: interrupted")
        return INTERRUPTED
    except Exception as error:
        if verbose:
            raise
        from igspark.jvm.failures import gist

        tell(f"igspark: failed: {inert(gist(error))} (--verbose shows more)")
        return FAILED


def _run_command(arguments: Namespace) -> int:
    for options in (Options, ReadOptions, SelectOptions, TreeOptions):
        given(arguments, options)  # so that a mistake shows before Spark starts

    from igspark.cli.progress import notices, progress
    from igspark.cli.session import has_metastore, session

    needs_catalog = bool(arguments.table or (arguments.sql and has_metastore()))
    with ThreadPoolExecutor(1) as loader, notices(arguments.verbose):
        commands = loader.submit(import_module, "igspark.cli.commands")  # while the JVM starts
        with session(arguments.verbose, needs_catalog) as spark:
            with interruptible(), progress(spark):
                printed = commands.result().carry_out(spark, arguments)
            sys.stdout.flush()
            sys.stdout.buffer.write(printed.encode())
            sys.stdout.flush()
    return DONE


def _run_job(arguments: Namespace) -> int:
    from igspark.warehouse.config import load

    job = load(arguments.conf)

    from igspark.cli.progress import notices, progress
    from igspark.cli.session import has_metastore, session
    from igspark.warehouse.run import run

    needs_catalog = bool(job.input.table or job.output.table or (job.input.sql and has_metastore()))
    jars = [database.jar for database in job.databases if database.jar]
    with (
        notices(arguments.verbose),
        session(arguments.verbose, needs_catalog, jars) as spark,
        interruptible(),
        progress(spark),
    ):
        alerts = run(spark, job, arguments.run_date)
    return ALERT if alerts and job.alerts and job.alerts.on_alert == "fail" else DONE
