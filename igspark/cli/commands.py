"""What `score`, `select` and `tree` do once Spark is running."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import NamedTuple

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from igspark.cli.arguments import given
from igspark.cli.messages import tell
from igspark.counting.request import COUNT
from igspark.errors import IgsparkError
from igspark.files.inputs import filtered, read_query, read_table
from igspark.files.options import ReadOptions
from igspark.files.reading import read
from igspark.files.writing import write_table
from igspark.guards import refuse_overwriting
from igspark.report.content import MEASURE_NAMES
from igspark.report.export import to_csv, to_json
from igspark.report.terminal import confusion_text, picks_text, ranking_text
from igspark.scoring.options import Options
from igspark.scoring.scores import Scores
from igspark.scoring.study import Study
from igspark.selection.options import SelectOptions
from igspark.selection.picks import select_in
from igspark.storage import Location, locate
from igspark.tree.growing import grow
from igspark.tree.options import TreeOptions
from igspark.tree.predicting import confusion

SPLIT_SEED = 7


class Outcome(NamedTuple):
    rows: pd.DataFrame
    text: str  # the rows, for a person
    more: str = ""  # for a person too, whatever the format
    page: str = ""


def carry_out(spark: SparkSession, arguments: Namespace) -> str:
    """Run the command, write its files, and return what goes to standard output."""
    df = filtered(_input(spark, arguments), arguments.where)
    targets = _targets(spark, arguments, df)
    outcome = {"score": _score, "select": _select, "tree": _tree}[arguments.command](df, arguments)

    form = arguments.format or PurePosixPath(arguments.output or "").suffix.lower().lstrip(".")
    if form in ("csv", "json"):
        printed = (to_csv if form == "csv" else to_json)(outcome.rows) + "\n"
        if outcome.more:
            tell(outcome.more)
    else:
        printed = "\n\n".join(filter(None, (outcome.text, outcome.more))) + "\n"
    if "report" in targets:
        targets["report"].write(outcome.page.encode())
    if "output" not in targets:
        return printed
    targets["output"].write(printed.encode())
    return ""


def _input(spark: SparkSession, arguments: Namespace) -> DataFrame:
    if arguments.path is not None:
        return read(spark, arguments.path, **asdict(given(arguments, ReadOptions)))
    return (
        read_query(spark, arguments.sql)
        if arguments.table is None
        else read_table(spark, arguments.table)
    )


def _targets(spark: SparkSession, arguments: Namespace, df: DataFrame) -> dict[str, Location]:
    flags = {flag: getattr(arguments, flag, None) for flag in ("output", "report", "write")}
    targets = {flag: locate(spark, path) for flag, path in flags.items() if path}
    refuse_overwriting(
        {f"--{flag}": target for flag, target in targets.items()}, df, arguments.path
    )
    for flag, target in targets.items():
        if target.exists() and (flag == "write" or target.is_folder()):
            raise IgsparkError(
                f"--{flag} {flags[flag]} already exists. Remove it, or give another path."
            )
    return targets


def _score(df: DataFrame, arguments: Namespace) -> Outcome:
    study = Study(df, given(arguments, Options))
    for name in arguments.explain:
        study.subject.names.find(name, "The feature to explain")
    result = study.result(study.survey())
    scores = Scores(result)
    rows = scores.to_pandas()
    return Outcome(
        rows[rows["rank"] <= (arguments.top or len(rows))],
        ranking_text(result.content(), arguments.top)
        if arguments.format in (None, "table")
        else "",
        "\n\n".join(map(scores.explain, arguments.explain)),
        scores.to_html() if arguments.report else "",
    )


def _select(df: DataFrame, arguments: Namespace) -> Outcome:
    study, wanted = Study(df, given(arguments, Options)), given(arguments, SelectOptions)
    picks, _ = select_in(study, wanted)
    if arguments.write:
        columns = [
            *(study.columns[number] for number in sorted(picks.index)),
            study.label_column,
        ]
        write_table(
            df.select(*(column.reference().alias(column.name) for column in columns)),
            arguments.write,
        )
    title = (
        f"Features picked by {wanted.method}, on {MEASURE_NAMES[study.options.rank_by]} about "
        f"{study.subject.label.name!r}"
    )
    return Outcome(picks, picks_text(picks, title))


def _tree(df: DataFrame, arguments: Namespace) -> Outcome:
    from igspark.report.page import tree_page

    held_out, matrix = None, None
    if (fraction := arguments.test_fraction) and arguments.path:
        # Files give their rows in one order, so they need none of randomSplit's sorting.
        df, held_out = (
            df.where(F.rand(SPLIT_SEED) >= fraction),
            df.where(F.rand(SPLIT_SEED) < fraction),
        )
    elif fraction:
        df, held_out = df.randomSplit([1 - fraction, fraction], SPLIT_SEED)
    study = Study(df, given(arguments, Options))
    tree = grow(study, given(arguments, TreeOptions))
    if held_out is not None:
        label = study.label_column.reference()
        rows = study.columns[COUNT].reference() if COUNT in study.columns else F.lit(1)
        matrix = confusion(
            tree, held_out, F.lower(label) if study.request.folds_label_case else label, rows
        )
        if matrix.empty:
            raise IgsparkError("No labelled row was held out. Raise --test-fraction.")
    branches = list(tree.branches())
    return Outcome(
        pd.DataFrame(branches),
        tree.rules(),
        "" if matrix is None else confusion_text(matrix),
        tree_page(tree.label.name, branches, matrix) if arguments.report else "",
    )
