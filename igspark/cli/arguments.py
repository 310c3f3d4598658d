"""The command line's grammar. Flags for options come from where those are declared."""

import csv
import re
from argparse import (
    SUPPRESS,
    Action,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
)
from collections.abc import Collection
from contextlib import suppress
from dataclasses import fields
from datetime import date
from typing import Any, NoReturn, TypeVar

from igspark.declared import Declared, is_required
from igspark.errors import IgsparkError
from igspark.files.options import ReadOptions
from igspark.scoring.options import Options
from igspark.selection.options import SelectOptions
from igspark.tree.options import SHARED_OPTIONS, TreeOptions

Chosen = TypeVar("Chosen", bound=Declared)


class _Merge(Action):
    def __call__(self, _: Any, namespace: Namespace, values: Any, flag: Any = None) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | values)


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -7,-8 is no flag

    def error(self, message: str) -> NoReturn:
        raise IgsparkError(f"{message}. See {self.prog} --help.")


def parser() -> ArgumentParser:
    top = _Parser(prog="igspark", description="Which columns tell me the most about this label?")
    commands = top.add_subparsers(dest="command", required=True)

    score = _data_command(commands, "score", "rank the columns by what they tell about the label")
    _declare(score, "scoring", Options)
    score.add_argument("--top", type=_positive, metavar="N", help="show only the best N features")
    score.add_argument(
        "--explain",
        metavar="COL",
        action="append",
        default=[],
        help="show this feature's calculation",
    )

    later = score.add_mutually_exclusive_group()
    later.add_argument("--validate", metavar="PATH", help="check each feature on these other rows")
    later.add_argument(
        "--validate-where",
        metavar="SQL",
        help="hold out the rows for which this is true, and check on them",
    )

    unsegmented = [own.name for own in fields(Options) if own.name != "segment_by"]
    pairs = _data_command(commands, "pairs", "find near-copies, and columns that matter together")
    _declare(pairs, "scoring", Options, unsegmented)
    pairs.add_argument("--top", type=_positive, metavar="N", help="show only N pairs of each sort")

    select = _data_command(commands, "select", "pick features, avoiding redundant ones if asked")
    _declare(select, "selection", SelectOptions)
    _declare(select, "scoring", Options, unsegmented)
    for command in (score, pairs, select):
        command.add_argument("--report", metavar="FILE.html", help="also write a page with charts")
    select.add_argument(
        "--write",
        metavar="PATH",
        help="write the picked columns and the label: Parquet, or by the name's ending",
    )

    tree = _data_command(commands, "tree", "grow a decision tree and print its rules")
    _declare(tree, "growing", TreeOptions)
    _declare(tree, "columns", Options, ("label", "features", *SHARED_OPTIONS))
    tree.add_argument(
        "--test-fraction",
        type=_fraction,
        metavar="F",
        help="hold out this share of the rows, and report accuracy on it",
    )
    tree.add_argument("--report", metavar="FILE.html", help="also draw the tree on a page")

    run = _command(commands, "run", "carry out a scheduled job")
    run.add_argument("conf", metavar="CONF.toml")
    run.add_argument(
        "--run-date", type=_day, default=date.today(), metavar="YYYY-MM-DD", help="default: today"
    )
    return top


def given(arguments: Namespace, options: type[Chosen]) -> Chosen:
    return options(
        **{
            own.name: getattr(arguments, own.name)
            for own in fields(options)
            if own.name in arguments
        }
    )


def _command(commands: Any, name: str, summary: str) -> ArgumentParser:
    command: ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False
    )
    command.add_argument(
        "--verbose", action="store_true", help="show Spark's log, and stack traces"
    )
    return command


def _data_command(commands: Any, name: str, summary: str) -> ArgumentParser:
    command = _command(commands, name, summary)
    source = command.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "path",
        nargs="?",
        metavar="PATH",
        help="Parquet, ORC, CSV, JSON or Excel: a file, folder or glob",
    )
    source.add_argument("--table", metavar="NAME", help="a catalog table, in place of PATH")
    source.add_argument("--sql", metavar="QUERY", help="a query, in place of PATH")
    command.add_argument("--where", metavar="SQL", help="keep only the rows for which this is true")
    command.add_argument(
        "--format",
        choices=("table", "csv", "json"),
        help="default: by the ending of --output, else table",
    )
    command.add_argument(
        "--output", metavar="PATH", help="write the results here, not to standard output"
    )
    _declare(command, "reading files", ReadOptions)
    return command


def _declare(
    command: ArgumentParser,
    title: str,
    options: type[Declared],
    only: Collection[str] | None = None,
) -> None:
    group = command.add_argument_group(title)
    for declared in fields(options):
        if only is not None and declared.name not in only:
            continue
        rules, default, name = declared.metadata, declared.default, declared.name.replace("_", "-")
        has_default = not is_required(declared) and default not in (None, (), False)
        settings: dict[str, Any] = {"help": rules["doc"] + f" (default: {default})" * has_default}
        if isinstance(default, bool):
            settings["action"] = BooleanOptionalAction if default else "store_true"
        elif rules.get("names"):
            settings |= {"type": _listed, "action": "extend", "metavar": "A,B"}
        elif rules.get("by_column"):
            settings |= {"type": _by_column, "action": _Merge, "metavar": "[COL=]A,B"}
        elif "least" in rules:
            settings |= {"type": _cuts_or_number if rules.get("cuts") else _number, "metavar": "N"}
        else:
            settings["metavar"] = "|".join(rules.get("choices", ["TEXT"]))
        flags = [f"-{name}"] * (len(name) == 1) + [f"--{name}"]
        group.add_argument(*flags, default=SUPPRESS, required=is_required(declared), **settings)


def _listed(text: str) -> list[str]:
    """Items between commas. One that holds a comma goes in double quotes."""
    return next(csv.reader([text], skipinitialspace=True), [])


def _number(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return None if text.lower() == "none" else text


def _cuts_or_number(text: str) -> Any:
    number = _number(text)
    return number if isinstance(number, int) else [_number(cut) for cut in _listed(text) if cut]


def _by_column(text: str) -> dict[str, list[Any]]:
    column, _, values = text.rpartition("=")
    return {column or "*": [_number(value) for value in _listed(values) if value]}


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


def _fraction(text: str) -> float:
    number = _number(text)
    if not isinstance(number, float) or not 0 < number < 1:
        raise ArgumentTypeError(f"must be between 0 and 1, not {text!r}")
    return number


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"must be a date such as 2027-01-31, not {text!r}") from None
