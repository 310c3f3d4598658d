"""What `score`, `pairs`, `select` and `tree` do once Spark is running."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import NamedTuple

import pandas as pd
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from igspark.cli.arguments import given
from igspark.cli.messages import tell
from igspark.counting.columns import columns_of
from igspark.errors import IgsparkError
from igspark.files.inputs import filtered, read_query, read_table
from igspark.files.options import ReadOptions
from igspark.files.reading import read
from igspark.files.writing import write_table
from igspark.guards import refuse_overwriting
from igspark.jvm.failures import blaming_files
from igspark.jvm.storage import locate
from igspark.measures.catalogue import CATALOGUE
from igspark.report.export import to_csv, to_json
from igspark.report.terminal import (
    confusion_text,
    pairs_text,
    passed_over_text,
    picks_text,
    ranking_text,
    validation_text,
)
from igspark.scoring.options import Options
from igspark.scoring.pairs import pairs
from igspark.scoring.scores import score
from igspark.selection.options import SelectOptions
from igspark.selection.picks import select
from igspark.storage import Location
from igspark.tree.options import SHARED_OPTIONS, TreeOptions

SPLIT_SEED = 7
PREDICTED = "__igspark_prediction"


class Outcome(NamedTuple):
    rows: pd.DataFrame
    text: str  # the rows, for a person
    more: str = ""  # for a person too, whatever the format
    page: str = ""


@blaming_files()
def carry_out(spark: SparkSession, arguments: Namespace) -> str:
    """Run the command, write its files, and return what goes to standard output."""
    df = filtered(_input(spark, arguments), arguments.where)
    targets = _targets(spark, arguments, df)
    commands = {"score": _score, "pairs": _pairs, "select": _select, "tree": _tree}
    outcome = commands[arguments.command](df, arguments)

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
    if later := getattr(arguments, "validate", None):
        refuse_overwriting({f"--{flag}": target for flag, target in targets.items()}, df, later)
    for flag, target in targets.items():
        if target.exists() and (flag == "write" or target.is_folder()):
            raise IgsparkError(
                f"--{flag} {flags[flag]} already exists. Remove it, or give another path."
            )
    return targets


def _score(df: DataFrame, arguments: Namespace) -> Outcome:
    for name in arguments.explain if "features" not in arguments else ():
        columns_of(df)[1].find(name, "The feature to explain")  # before the rows are counted
    options, later = given(arguments, Options), None
    if arguments.validate:
        later = read(df.sparkSession, arguments.validate, **asdict(given(arguments, ReadOptions)))
        later = filtered(later, arguments.where)
    elif condition := arguments.validate_where:
        later, df = filtered(df, condition), df.where(~F.expr(condition).eqNullSafe(True))
    if later is not None and options.segment_by:
        raise IgsparkError("Validation has no segments. Leave out --segment-by, and use --where.")
    scores = score(df, **asdict(options))
    rows, more = scores.to_pandas(), [scores.explain(name) for name in arguments.explain]
    rows = rows[rows["rank"] <= (arguments.top or len(rows))]
    text = (
        ranking_text(scores.content, arguments.top) if arguments.format in (None, "table") else ""
    )
    if later is not None:
        checked = scores.validate(later)[: len(rows)]
        text += f"\n\n{validation_text(checked)}"
        rows = rows.assign(
            later_gain=checked["later_gain"], psi=checked["psi"], later_flags=checked["flags"]
        )
    return Outcome(rows, text, "\n\n".join(more), scores.to_html() if arguments.report else "")


def _pairs(df: DataFrame, arguments: Namespace) -> Outcome:
    found = pairs(df, **asdict(given(arguments, Options)))
    text = pairs_text(found.scores.pair_rows(), found.scores.schema.label_name, arguments.top or 15)
    return Outcome(found.to_pandas(), text, page=found.to_html() if arguments.report else "")


def _select(df: DataFrame, arguments: Namespace) -> Outcome:
    wanted = given(arguments, SelectOptions)
    picked = select(df, **asdict(given(arguments, Options)), **asdict(wanted))
    label, measure = picked.scores.schema.label_name, CATALOGUE[picked.scores.rank_by].title
    if arguments.write:
        names = [*picked.scores.rows.loc[sorted(picked.picks.criteria), "feature"], label]
        write_table(df.select(*_columns(df, names)), arguments.write)
    title = f"Features picked by {wanted.method}, on {measure} about {label!r}"
    texts = picks_text(picked.to_pandas(), title), passed_over_text(picked.passed_over())
    page = picked.to_html() if arguments.report else ""
    return Outcome(picked.to_pandas(), "\n\n".join(filter(None, texts)), page=page)


def _tree(df: DataFrame, arguments: Namespace) -> Outcome:
    from igspark.ml.params import camel_case
    from igspark.ml.tree import InfoGainTree
    from igspark.report.page import tree_page

    options, held_out, matrix = given(arguments, Options), None, None
    if arguments.test_fraction:
        df, held_out = _split(df, arguments.test_fraction, is_files=bool(arguments.path))
    params = asdict(given(arguments, TreeOptions)) | {
        n: getattr(options, n) for n in SHARED_OPTIONS
    }
    stage = InfoGainTree(labelCol=options.label, inputCols=list(options.features) or None)
    model = stage.setParams(**{camel_case(name): own for name, own in params.items()}).fit(df)
    if held_out is not None:
        label, *count = _columns(df, [options.label, *filter(None, [options.count_col])])
        is_folded = options.label_case == "fold" and model.tree.label.type.family == "string"
        predicted = model.setPredictionCol(PREDICTED).setProbabilityCol("").transform(held_out)
        matrix = _confusion(predicted, F.lower(label) if is_folded else label, *count)
    branches = list(model.tree.branches())
    return Outcome(
        pd.DataFrame(branches),
        model.rules(),
        "" if matrix is None else confusion_text(matrix),
        tree_page(model.tree.label.name, branches, matrix) if arguments.report else "",
    )


def _split(df: DataFrame, fraction: float, is_files: bool) -> tuple[DataFrame, DataFrame]:
    """Rows to train on, and to hold out. Each must draw its number alike in every query."""
    if is_files:  # they give their rows in one order, but Spark divides them by the cores it has
        df.sparkSession.conf.set("spark.sql.files.minPartitionNum", "64")
    else:
        df = df.localCheckpoint()
    return df.where(F.rand(SPLIT_SEED) >= fraction), df.where(F.rand(SPLIT_SEED) < fraction)


def _confusion(predicted: DataFrame, label: Column, rows: Column | None = None) -> pd.DataFrame:
    """Rows by actual class (down) and predicted class (across)."""
    pairs = predicted.where(label.isNotNull()).groupBy(label, PREDICTED)
    cells = pairs.agg(F.count("*") if rows is None else F.sum(rows)).collect()
    if not cells:
        raise IgsparkError("No labelled row was held out. Raise --test-fraction.")
    classes = sorted({name for cell in cells for name in cell[:2]})
    matrix = pd.DataFrame(0, pd.Index(classes, dtype=object), pd.Index(classes, dtype=object))
    for actual, prediction, times in cells:
        matrix.iloc[classes.index(actual), classes.index(prediction)] = int(times)
    return matrix


def _columns(df: DataFrame, wanted: list[str]) -> list[Column]:
    columns, names = columns_of(df)
    found = (columns[names.find(name, "The column")] for name in wanted)
    return [column.reference().alias(column.name) for column in found]
