"""A DataFrame with its checked options, and the plan that counts it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import pandas as pd
from pyspark.sql import DataFrame

from igspark.counting.checks import refuse_case_variants
from igspark.counting.columns import Names, SourceColumn, columns_of, is_case_sensitive
from igspark.counting.context import ByColumns
from igspark.counting.feeds import RowsChanged
from igspark.counting.feeds.choice import feeds_for
from igspark.counting.partial import NO_COUNTS, PartialCounts
from igspark.counting.passes import Passes
from igspark.counting.plan import MAX_TABLES, CountPlan
from igspark.counting.schema import (
    COUNT,
    ENTITY,
    FIRST_SEGMENT,
    LABEL,
    STRING,
    VECTOR,
    WEIGHT,
    Attribute,
    CountSchema,
    Slots,
)
from igspark.counting.totals import Totals
from igspark.errors import IgsparkError, listing
from igspark.files.frames import from_pandas
from igspark.jvm.versions import time_zone
from igspark.measures.binning import Binning
from igspark.scoring.kinds import Kinds, starts_of_bins
from igspark.scoring.options import Options
from igspark.scoring.readable import grouped
from igspark.text import DECLARED_NUMERIC, TYPED_AS_TEXT

MAX_FEATURES, MAX_SLOTS = 20_000, 4 * MAX_TABLES
PADDED_SLOTS = 1000  # the first slots of a vector are ranked even if they have no entry
Made = TypeVar("Made")
Table: TypeAlias = DataFrame | pd.DataFrame


class Dataset:
    """With `takes_vector`, the features may be the slots of one vector column."""

    def __init__(self, df: Table, options: Options, takes_vector: bool = False) -> None:
        if isinstance(df, pd.DataFrame):
            df = from_pandas(df)
        if not hasattr(df, "sparkSession"):
            raise IgsparkError(
                f"Expected a Spark or pandas DataFrame, not {type(df).__name__}. "
                "Make one with igspark.read or spark.createDataFrame."
            )
        if df.isStreaming:
            raise IgsparkError("A stream can't be counted. Use foreachBatch, and add the counts.")
        self.df, self.options, self.notices = df, options, list[str]()
        columns, self._names = columns_of(df)
        roles = _roles(columns, self._names, options)
        self.label = _attribute(roles[LABEL])
        self.columns = self._features(columns, list(roles.values()), takes_vector) | roles
        if declared := self._declared_numeric():
            self.options = options.changed({"numeric": [*options.numeric, *declared]})

    @cached_property
    def schema(self) -> CountSchema:
        """Under a number of `label_bins`, the label's cuts are still to be found."""
        columns, options = self.columns, self.options
        features = [_attribute(column) for number, column in columns.items() if number >= 0]
        label, has_zone = self.label, any(own.type.family == "timestamp" for own in features)
        return CountSchema(
            _slots(self.df, columns[VECTOR]) if VECTOR in columns else features,
            label,
            [_attribute(column) for number, column in columns.items() if number <= FIRST_SEGMENT],
            _given_cuts(label, options.label_bins),
            folds_label_case=options.label_case == "fold" and label.type == STRING,
            weight_col=columns[WEIGHT].name if WEIGHT in columns else None,
            count_col=columns[COUNT].name if COUNT in columns else None,
            case_sensitive=is_case_sensitive(self.df),
            entity=_attribute(columns[ENTITY]) if ENTITY in columns else None,
            time_zone=time_zone(self.df.sparkSession) if has_zone else "",
        )

    @cached_property
    def kinds(self) -> Kinds:
        if VECTOR not in self.columns:
            return Kinds.of(self.schema, self.options, self._names)
        kinds, attributes = Kinds.of(self.schema, self.options), _attributes(self.columns[VECTOR])
        nominal = {
            slot["idx"] for kind, own in attributes.items() if kind != "numeric" for slot in own
        }
        named = kinds.named | nominal.difference(kinds.numeric)
        return kinds._replace(categorical=[*named], named=named)

    def counted(self, work: Callable[[Passes, CountPlan], Made], crosses: bool = False) -> Made:
        """What `work` makes of the rows. If they differ between its passes, of a copy of them."""
        plan = plan_for(self.schema, range(len(self.schema.features)), self.kinds)
        if isinstance(self.options.label_bins, int):
            cuts = self._label_quantiles(self.options.label_bins)
            plan = replace(plan, schema=replace(self.schema, label_cuts=cuts))
        try:
            return work(Passes(feeds_for(self.df, self.columns, crosses)), plan)
        except RowsChanged:
            return work(Passes(feeds_for(self.df.localCheckpoint(), self.columns)), plan)

    def check_classes(self, totals: Totals) -> None:
        if self.options.label_case is None and self.columns[LABEL].metadata.get(TYPED_AS_TEXT):
            refuse_case_variants(totals.classes)

    def _declared_numeric(self) -> list[str]:
        """The features that their file calls numbers, unless the options say otherwise."""
        named = self._names.match(self.options.categorical, "", required=False)
        otherwise = {self._names.names[place] for place in named}
        features = (own for number, own in self.columns.items() if number >= 0)
        declared = (own.name for own in features if own.metadata.get(DECLARED_NUMERIC))
        return [name for name in declared if name not in otherwise]

    def _features(
        self, columns: list[SourceColumn], taken: list[SourceColumn], takes_vector: bool
    ) -> dict[int, SourceColumn]:
        chosen = choose(self._names, self.options)
        named = {columns[place].name for place in chosen if chosen[place]}
        for name in named.intersection(column.name for column in taken):
            raise IgsparkError(f"{name!r} is a feature and has another role. Give it one.")
        free = [columns[p] for p in chosen if not any(columns[p] is other for other in taken)]
        if takes_vector and len(free) == 1 and free[0].is_vector:
            return {VECTOR: free[0]}

        features, skipped = [c for c in free if c.value_type], [c for c in free if not c.value_type]
        for column in (own for own in skipped if own.name in named):
            remedy = "Name it alone" if column.is_vector and takes_vector else "Leave it out"
            raise IgsparkError(
                f"{column.name!r} is of type {column.data_type.simpleString()}, which can't be "
                f"scored here. {remedy}, or derive a plain column from it."
            )
        if skipped:
            names = listing([column.name for column in skipped])
            self.notices.append(f"Skipped {names}: their types can't be scored beside columns.")
        if not features:
            raise IgsparkError("No column is left to score. Check features and exclude.")
        if len(features) > MAX_FEATURES:
            raise IgsparkError(
                f"{len(features):,} features is past the limit of {MAX_FEATURES:,}. "
                "Score them in parts with features, or as one vector."
            )
        for column in features if len({own.name for own in features}) < len(features) else ():
            self._names.find(column.name, "The feature")
        return dict(enumerate(features))

    def _label_quantiles(self, bins: int) -> list[Any]:
        def quantiles(_: CountPlan, counts: PartialCounts, __: float) -> tuple[Any, PartialCounts]:
            known = counts.where(counts.known)
            return grouped(
                known, starts_of_bins(known, Binning("quantile", bins))
            ).levels, NO_COUNTS

        label, weights = self.columns[LABEL], {WEIGHT, COUNT}.intersection(self.columns)
        feeds = feeds_for(self.df, {0: label} | {role: self.columns[role] for role in weights})
        schema = replace(
            self.schema, features=[_attribute(label)], label=None, segments=(), entity=None
        )
        last = Passes(feeds).count(CountPlan(schema, [0]), quantiles).rounds[-1]
        return [cut for own in last.results for cut in schema.type_of(0).cuts_between(own)]


def plan_for(schema: CountSchema, features: Any, kinds: Kinds) -> CountPlan:
    segments = schema.segment_inputs
    return CountPlan(
        schema,
        features,
        kinds.named,
        viewed=kinds.viewed,
        marks=kinds.marks,
        segmenter=ByColumns(segments) if segments else None,
        pools=bool(segments),
        splits_tables=not segments,  # or the driver would get a piece of each from every share
        padding=features[:PADDED_SLOTS],
    )


def choose(names: Names, options: Options) -> dict[int, bool]:
    """The places that `features` and `exclude` leave, in order, and whether each was named."""
    chosen = dict.fromkeys(range(len(names.names)), False)
    if options.features:
        chosen = names.match(options.features, "Feature column")
    excluded = names.match(options.exclude, "Excluded column")
    return {place: chosen[place] for place in sorted(chosen) if place not in excluded}


def _given_cuts(label: Attribute, wanted: Any) -> list[Any] | None:
    if wanted is not None and label.type == STRING:
        raise IgsparkError(f"label_bins needs a numeric label, and {label.name!r} holds text.")
    if not isinstance(wanted, tuple):
        return None
    try:
        cuts = {label.type.key_at_most(cut): cut for cut in wanted}
    except (ValueError, TypeError, ArithmeticError):
        raise IgsparkError(
            f"label_bins {list(wanted)} are not values of {label.name!r}, a {label.type.family} "
            "column."
        ) from None
    return [cuts[key] for key in sorted(cuts)]


def _slots(df: DataFrame, column: SourceColumn) -> Slots:
    size = column.metadata.get("ml_attr", {}).get("num_attrs")
    if size is None:
        first = df.select(column.reference().alias("vector")).dropna().first()
        if first is None:
            raise IgsparkError(
                "The input has no rows with a vector. Check the path and any filter."
            )
        size = first.vector.size
    if not 0 < size <= MAX_SLOTS:
        raise IgsparkError(f"A vector needs 1 to {MAX_SLOTS:,} slots, not {size:,}. Hash to fewer.")
    slots = (slot for own in _attributes(column).values() for slot in own)
    return Slots(column.name, size, {own["idx"]: own["name"] for own in slots if "name" in own})


def _attributes(vector: SourceColumn) -> dict[str, list[dict[str, Any]]]:
    return vector.metadata.get("ml_attr", {}).get("attrs", {})


def _roles(columns: list[SourceColumn], names: Names, options: Options) -> dict[int, SourceColumn]:
    wanted = {LABEL: ("Label", options.label)}
    wanted |= {WEIGHT: ("Weight", options.weight_col)} if options.weight_col else {}
    wanted |= {COUNT: ("Count", options.count_col)} if options.count_col else {}
    wanted |= {ENTITY: ("Entity", options.entity_col)} if options.entity_col else {}
    wanted |= {FIRST_SEGMENT - i: ("Segment", name) for i, name in enumerate(options.segment_by)}
    roles: dict[int, SourceColumn] = {}
    for number, (role, name) in wanted.items():
        column = columns[names.find(name, f"{role} column")]
        if any(column is other for other in roles.values()):
            raise IgsparkError(f"{column.name!r} is given two roles. Give it one.")
        if number in (WEIGHT, COUNT) and not _attribute(column).type.is_number:
            raise IgsparkError(
                f"{role} column {name!r} is of type {column.data_type.simpleString()}. "
                "Cast it to a number."
            )
        roles[number] = column
    return roles


def _attribute(column: SourceColumn) -> Attribute:
    """A label or segment of a type that can't be scored is counted by its text."""
    return Attribute(column.name, column.value_type or STRING)
