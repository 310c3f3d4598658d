"""A DataFrame and options, checked and turned into the passes that answer them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

from igspark.counting.columns import Column, Names, columns_of, is_case_sensitive
from igspark.counting.context import ByColumns
from igspark.counting.request import (
    COUNT,
    FIRST_SEGMENT,
    LABEL,
    MAX_SEGMENTS,
    SLOT,
    VECTOR,
    WEIGHT,
    Request,
    Totals,
)
from igspark.counting.source import Source
from igspark.counting.values import ValueType
from igspark.errors import IgsparkError, listing, log
from igspark.frames import TYPED_AS_TEXT
from igspark.measures.binning import Binning
from igspark.scoring.checks import check_totals, refuse_case_variants, unlabelled_notice
from igspark.scoring.digest import Recipe
from igspark.scoring.options import Options
from igspark.scoring.result import Result
from igspark.scoring.subject import Field, Kinds, Subject
from igspark.scoring.survey import Survey, take_survey

MAX_FEATURES = 20_000
MAX_TABLES = 1 << 22  # features × segments, or the size of a vector
STRING = ValueType("string")


class Study:
    """With `slots`, the features are the named slots of the one vector column in `features`."""

    def __init__(
        self,
        df: DataFrame,
        options: Options,
        slots: Sequence[str] = (),
        in_given_order: bool = False,
    ) -> None:
        if not hasattr(df, "sparkSession"):
            raise IgsparkError(
                f"Expected a Spark DataFrame, not {type(df).__name__}. "
                "Make one with igspark.read or spark.createDataFrame."
            )
        self.options, self.notices = options, list[str]()
        columns, names = columns_of(df)
        roles = _roles(columns, names, options)
        if slots:
            inputs = {VECTOR: columns[names.find(options.features[0], "The vector column")]}
            features = [Field(name, SLOT) for name in slots]
        else:
            inputs = dict(
                enumerate(self._features(columns, names, list(roles.values()), in_given_order))
            )
            features = [_field(column) for column in inputs.values()]
        segments = {n: _field(column) for n, column in roles.items() if n <= FIRST_SEGMENT}
        self.subject = Subject(
            features,
            _field(roles[LABEL]),
            list(segments.values()),
            weight_col=roles[WEIGHT].name if WEIGHT in roles else None,
            count_col=roles[COUNT].name if COUNT in roles else None,
            case_sensitive=is_case_sensitive(df),
            is_vector=bool(slots),
        )
        kinds = self.subject.kinds(options, None if slots else names)
        self.columns = inputs | roles
        self.source = Source(df, self.columns)
        self.recipe = recipe_for(self.subject, options, kinds)
        types = {n: _field(column).type for n, column in self.columns.items() if n != VECTOR}
        if options.label_bins is not None:
            self.subject = self._with_label_cuts(types)
        self.request = Request(
            types,
            range(len(features)),
            vector_size=len(slots),
            exact=kinds.named,
            label_cuts=self.subject.label_cut_keys(),
            folds_label_case=options.label_case == "fold" and types[LABEL] == STRING,
            segmenter=ByColumns({n: field.type for n, field in segments.items()})
            if segments
            else None,
            max_segments=min(MAX_SEGMENTS, MAX_TABLES // len(features)),
        )

    @property
    def label_column(self) -> Column:
        return self.columns[LABEL]

    def survey(self, needs_two_classes: bool = True, **recipe_changes: Any) -> Survey:
        def check(totals: Totals) -> None:
            check_totals(totals, self.subject, self.request, needs_two_classes)
            if self.options.label_case is None and self.label_column.metadata.get(TYPED_AS_TEXT):
                refuse_case_variants(totals.classes)

        recipe = replace(self.recipe, **recipe_changes)
        survey = take_survey(self.source.reduce, self.request, recipe, check)
        self.notify(self.source.notice, logging.INFO)
        for notice in unlabelled_notice(survey.totals, self.subject):
            self.notify(notice)
        return survey

    def result(self, survey: Survey) -> Result:
        return Result.of(survey, self.subject, self.options.rank_by, self.notices, self.source.feed)

    def notify(self, notice: str, level: int = logging.WARNING) -> None:
        self.notices.append(notice)
        log.log(level, notice)

    def _features(
        self, columns: list[Column], names: Names, taken: list[Column], in_given_order: bool
    ) -> list[Column]:
        chosen = choose(names, self.options)
        if in_given_order and self.options.features:
            chosen = names.match(self.options.features, "Feature column")
        features, skipped = list[Column](), list[Column]()
        for place, is_named in chosen.items():
            column = columns[place]
            has_role = any(column is other for other in taken)
            if is_named and has_role:
                raise IgsparkError(
                    f"{column.name!r} is a feature and has another role. Give it one."
                )
            if is_named and column.value_type is None:
                raise IgsparkError(
                    f"{column.name!r} is of type {column.data_type.simpleString()}, which can't be "
                    "scored. Leave it out, or derive a plain column from it."
                )
            if not has_role:
                (features if column.value_type else skipped).append(column)
        if skipped:
            self.notify(
                f"Skipped {listing([c.name for c in skipped])}: their types can't be scored."
            )
        if not features:
            raise IgsparkError("No column is left to score. Check features and exclude.")
        if len(features) > MAX_FEATURES:
            raise IgsparkError(
                f"{len(features):,} features is past the limit of {MAX_FEATURES:,}. "
                "Score them in parts with features, or as a vector with InfoGainSelector."
            )
        if len({column.name for column in features}) < len(features):
            for column in features:
                names.find(column.name, "The feature")
        return features

    def _with_label_cuts(self, types: dict[int, ValueType]) -> Subject:
        wanted, (name, kind) = self.options.label_bins, self.subject.label
        if kind == STRING:
            raise IgsparkError(f"label_bins needs a numeric label, and {name!r} holds text.")
        if isinstance(wanted, int):
            weights = {role: self.columns[role] for role in (WEIGHT, COUNT) if role in types}
            request = Request({0: kind} | {role: types[role] for role in weights}, [0])
            by_quantile = Binning("quantile", wanted)
            recipe = Recipe(Kinds.settled([True]), by_quantile, by_quantile)
            source = Source(self.source.df, {0: self.columns[LABEL]} | weights)
            survey = take_survey(source.reduce, request, recipe, lambda _: None)
            unaddable = (
                "label_bins was a number of quantiles, which differ between counts. "
                "Give it a list of cuts"
            )
            return replace(
                self.subject,
                label_cuts=survey.cuts(0) if len(survey.feature) else [],
                unaddable=unaddable,
            )
        try:
            cuts = {kind.key_at_most(cut): cut for cut in wanted or ()}
        except (ValueError, TypeError, ArithmeticError):
            raise IgsparkError(
                f"label_bins {list(wanted or ())} are not values of {name!r}, a {kind.family} "
                "column."
            ) from None
        return replace(self.subject, label_cuts=[cuts[key] for key in sorted(cuts)])


def choose(names: Names, options: Options) -> dict[int, bool]:
    """The places that `features` and `exclude` leave, in order, and whether each was named."""
    chosen = dict.fromkeys(range(len(names.names)), False)
    if options.features:
        chosen = names.match(options.features, "Feature column")
    excluded = names.match(options.exclude, "Excluded column")
    return {place: chosen[place] for place in sorted(chosen) if place not in excluded}


def recipe_for(subject: Subject, options: Options, kinds: Kinds) -> Recipe:
    binning = Binning(options.binning, options.bins)
    return Recipe(
        kinds, binning, binning, options.missing == "merge", subject.weight_col is not None
    )


def _roles(columns: list[Column], names: Names, options: Options) -> dict[int, Column]:
    wanted = {LABEL: ("Label", options.label)}
    wanted |= {WEIGHT: ("Weight", options.weight_col)} if options.weight_col else {}
    wanted |= {COUNT: ("Count", options.count_col)} if options.count_col else {}
    wanted |= {FIRST_SEGMENT - i: ("Segment", name) for i, name in enumerate(options.segment_by)}
    roles: dict[int, Column] = {}
    for number, (role, name) in wanted.items():
        column = columns[names.find(name, f"{role} column")]
        if any(column is other for other in roles.values()):
            raise IgsparkError(f"{column.name!r} is given two roles. Give it one.")
        is_number = _field(column).type.family in ("integer", "float", "decimal")
        if number in (WEIGHT, COUNT) and not is_number:
            raise IgsparkError(
                f"{role} column {name!r} is of type {column.data_type.simpleString()}. "
                "Cast it to a number."
            )
        roles[number] = column
    return roles


def _field(column: Column) -> Field:
    """A label or segment of a type that can't be scored is counted by its text."""
    return Field(column.name, column.value_type or STRING)
