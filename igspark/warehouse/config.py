"""A job's TOML file, checked whole before Spark starts. See docs/jobs.md."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, create_model

from igspark.declared import Declared, checked, is_required
from igspark.errors import IgsparkError, suggestion
from igspark.files.options import ReadOptions
from igspark.measures.catalogue import ADDITIVE
from igspark.scoring.options import Options
from igspark.selection.options import SelectOptions

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# The first group is what only looks like the parameter: in quotes, or in a comment.
RUN_DATE = re.compile(r"""('[^']*'|"[^"]*"|`[^`]*`|--.*|/\*(?s:.*?)\*/)|(?<!:):run_date\b""")
SECRET = re.compile(r"(?i)(?:password|pwd)=([^&;]+)|(?<=//)[^/@]*:([^/@]*)@")
MAX_WINDOW_DAYS = 3660


def with_run_date(query: str, literal: str) -> str:
    return RUN_DATE.sub(lambda found: found[1] or literal, query)


def has_run_date(query: str) -> bool:
    return with_run_date(query, "") != query


def _rule(holds: Callable[[str], Any], otherwise: str) -> AfterValidator:
    def check(value: str) -> str:
        if not holds(value):
            raise ValueError(otherwise)
        return value

    return AfterValidator(check)


Text = Annotated[str, Field(min_length=1)]
Variable = Annotated[str, _rule(os.environ.get, "names an environment variable that is not set")]
JobName = Annotated[
    str,
    _rule(
        re.compile(r"[^\W_][\w.-]{0,63}").fullmatch,
        "must be up to 64 letters, digits, '_', '.' or '-'",
    ),
]
TableName = Annotated[
    str,
    _rule(
        re.compile(r'(\w+|"[\w -]+")(\.(\w+|"[\w -]+")){0,2}').fullmatch,
        "must be a table's name, such as ml.scores",
    ),
]
Url = Annotated[
    str,
    _rule(lambda url: url.startswith("jdbc:"), "must begin with jdbc:"),
    _rule(
        lambda url: not re.search(r"(?i)password=|pwd=|//[^/]*:[^/]*@", url),
        "holds a password; use password_env or url_env",
    ),
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, hide_input_in_errors=True)


def _section_of(options: type[Declared]) -> Any:
    keys: dict[str, Any] = {
        own.name: (
            Annotated[Any, AfterValidator(partial(_checked, own))],
            ... if is_required(own) else own.default,
        )
        for own in fields(options)
    }
    return create_model(options.__name__, __base__=Section, **keys)


def _checked(declared: Any, value: Any) -> Any:
    try:
        return checked(declared, value)
    except IgsparkError as error:
        raise ValueError(str(error).removeprefix(f"{declared.name} ")) from None


class Database(Section):
    url: Url | None = None
    url_env: Variable | None = None
    user: str | None = None
    user_env: Variable | None = None
    password_env: Variable | None = None
    driver: Text | None = None
    jar: Annotated[str, _rule(os.path.isfile, "is not a file")] | None = None

    def spark_options(self) -> dict[str, str]:
        def value(plain: str | None, variable: str | None) -> str | None:
            return os.environ[variable] if variable else plain

        options = {
            "url": value(self.url, self.url_env),
            "user": value(self.user, self.user_env),
            "password": value(None, self.password_env),
        }
        url, driver = str(options["url"]), self.driver
        if url.startswith("jdbc:postgresql:"):
            driver = driver or "org.postgresql.Driver"
        elif url.startswith("jdbc:mariadb:"):
            # Spark knows MariaDB's quoting only by MySQL's name, and would read names as texts.
            joint, driver = "&" if "?" in url else "?", driver or "org.mariadb.jdbc.Driver"
            options["url"] = (
                f"jdbc:mysql:{url.removeprefix('jdbc:mariadb:')}{joint}permitMysqlScheme"
            )
        return {key: own for key, own in (options | {"driver": driver}).items() if own}

    @property
    def place(self) -> str:
        """Which database this is, whatever its password."""
        return SECRET.sub("", self.spark_options()["url"])

    @property
    def secrets(self) -> list[str]:
        whole = [os.environ[name] for name in (self.url_env, self.password_env) if name]
        return [*whole, *map("".join, SECRET.findall(self.spark_options()["url"]))]


class DatabaseInput(Database):
    table: TableName | None = None
    query: Text | None = None
    partition_column: Text | None = None
    partitions: Annotated[int, Field(ge=1, le=1000)] = 8


class DatabaseOutput(Database):
    table: TableName


class Input(_section_of(ReadOptions)):  # type: ignore[misc]
    path: Text | None = None
    table: Text | None = None
    sql: Text | None = None
    jdbc: DatabaseInput | None = None
    date_column: Text | None = None
    lag_days: Annotated[int, Field(ge=0, le=MAX_WINDOW_DAYS)] = 0
    where: Text | None = None


class History(Section):
    path: Text
    window_days: Annotated[int, Field(ge=1, le=MAX_WINDOW_DAYS)] = 28


class Output(Section):
    path: Text | None = None
    table: Text | None = None
    table_format: Literal["parquet", "iceberg", "delta"] | None = None
    jdbc: DatabaseOutput | None = None
    report: Text | None = None


class Alerts(Section):
    max_drift: Annotated[float, Field(ge=0, le=1)] | None = None
    max_gain_drop: Annotated[float, Field(ge=0, le=1)] = 0.5
    on_alert: Literal["fail", "warn"] = "fail"


ScoreSection, SelectSection = _section_of(Options), _section_of(SelectOptions)


class Job(Section):
    name: JobName
    input: Input
    score: ScoreSection  # type: ignore[valid-type]
    select: SelectSection | None = None  # type: ignore[valid-type]
    history: History | None = None
    output: Output
    alerts: Alerts | None = None

    @property
    def options(self) -> Options:
        return Options(**dict(self.score))

    @property
    def databases(self) -> list[Database]:
        return [database for database in (self.input.jdbc, self.output.jdbc) if database]


def load(path: str) -> Job:
    try:
        written = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise IgsparkError(
            f"The job configuration {path} could not be read: {getattr(error, 'strerror', error)}."
        ) from None
    problems = []
    try:
        job = Job.model_validate(written)
    except ValidationError as error:
        problems = [_described(own) for own in error.errors()]
    problems += _conflicts(written)
    if problems:
        raise IgsparkError(
            f"{len(problems)} problem{'s' * (len(problems) > 1)} in {path}:"
            + "".join(f"\n  {own}" for own in problems)
        )
    return job


def _described(error: Mapping[str, Any]) -> str:
    *sections, key = error["loc"]
    said = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if error["type"] == "missing":
        said = "is required"
    elif error["type"] == "model_type":
        said = "must be a section"
    elif error["type"] == "extra_forbidden" and key == "password":
        said = "secrets come from the environment; name the variable in password_env"
    elif error["type"] == "extra_forbidden":
        model: Any = Job
        for name in sections:
            kind = model.model_fields[name].annotation
            model = (get_args(kind) or [kind])[0]
        said = f"unknown key. {suggestion(key, model.model_fields)}"
    return f"{'.'.join(map(str, error['loc']))}: {said}"


def _conflicts(written: Mapping[str, Any]) -> Iterator[str]:
    """Rules that span keys. They read the raw file, to be reported beside all other faults."""

    def at(path: str) -> Any:
        value: Any = written
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    for section, keys in (
        ("input", ("path", "table", "sql", "jdbc")),
        ("output", ("path", "table", "jdbc")),
        ("input.jdbc", ("url", "url_env")),
        ("input.jdbc", ("table", "query")),
        ("output.jdbc", ("url", "url_env")),
    ):
        if (
            at(section) is not None
            and sum(key in at(section) for key in keys if isinstance(at(section), dict)) != 1
        ):
            yield f"{section}: needs exactly one of {', '.join(keys)}"
    is_dated = at("input.date_column") or has_run_date(
        str(at("input.sql") or at("input.jdbc.query"))
    )
    for key in ("history", "input.lag_days"):
        if at(key) and not is_dated:
            yield f"{key}: needs input.date_column, or :run_date in the query"
    if at("history") and isinstance(at("score.label_bins"), int):
        yield "score.label_bins: with history, give a list of cuts, so that days can be added"
    if at("alerts.max_drift") is not None and not (
        at("history") and at("history.window_days") != 1
    ):
        yield "alerts.max_drift: needs a [history] of at least 2 days to compare with"
    if at("select.method") not in (None, "top") and at("score.rank_by") not in (
        None,
        *ADDITIVE,
    ):
        yield "select.method: adds up gains, so score.rank_by must be a gain in bits"
    for key in ("table", "jdbc.table"):
        same_place = all(
            at(f"input.jdbc.{own}") == at(f"output.jdbc.{own}") for own in ("url", "url_env")
        )
        if (
            at(f"input.{key}")
            and same_place
            and str(at(f"input.{key}")).lower() == str(at(f"output.{key}")).lower()
        ):
            yield f"output.{key}: is the input, and would overwrite it"
