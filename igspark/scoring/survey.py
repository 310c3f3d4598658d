"""On the driver: the executors' digests, put together as one table per feature and segment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from igspark.counting.exchange import Share
from igspark.counting.histogram import with_edges
from igspark.counting.request import Request, Totals
from igspark.counting.tally import Tally, unify
from igspark.counting.values import ValueType
from igspark.measures.arrays import Array, renumber, spans, stable_order
from igspark.measures.gain import measure
from igspark.measures.sums import Sums, add_sums, missing_rates
from igspark.scoring.digest import CROWDED, FACT, Recipe, digest
from igspark.scoring.kinds import EVEN_REPEATS, MANY_VALUES

Reduce = Callable[[Request, Callable[[Share], Any]], tuple[Totals, list[Any]]]
LEAK_SHARE, LEAK_ROWS = 0.95, 30


class Contingency(NamedTuple):
    """One table, with classes along the last axis. `rest` sums the values that are not listed."""

    values: list[Any]  # commonest first; for a numeric feature, the cuts between its bins
    counts: Array
    rest: Array
    missing: Array


@dataclass
class Survey:
    """Tables are in order of feature, then segment."""

    request: Request
    recipe: Recipe
    totals: Totals
    feature: Array
    segment: Array
    sums: Sums
    facts: Array
    shown: Tally  # whose segments and classes are the survey's
    digests: list[dict[str, Any]]

    @property
    def segments(self) -> list[Any]:
        return self.shown.segments

    @property
    def classes(self) -> list[Any]:
        return self.shown.classes

    @cached_property
    def measures(self) -> dict[str, Array]:
        return measure(self.sums, self.recipe.spreads_missing)

    @cached_property
    def plain_measures(self) -> dict[str, Array]:
        """Without adjusted gain, which costs more than all the others."""
        return measure(self.sums, self.recipe.spreads_missing, adjust=False)

    @cached_property
    def identifier(self) -> Array:
        margins, values = self.sums.margins, self.sums.tables["values"]
        rows = np.bincount(margins["table"], margins["rows"], len(values))
        known = rows - np.bincount(margins["table"], margins["missing_rows"], len(values))
        mostly_unique = (values >= 10) & (2 * values >= rows)
        even = (values > MANY_VALUES) & (self.sums.commonest * values <= EVEN_REPEATS * known)
        may_be = ~self.facts["numeric"] & ~np.isin(self.feature, list(self.recipe.kinds.named))
        flagged: Array = (may_be & (mostly_unique | even)) | self.facts["scattered"]
        return flagged

    @cached_property
    def flags(self) -> dict[str, Array]:
        measures, numeric = self.measures, self.facts["numeric"]
        values = np.where(numeric, self.facts["distinct"], measures["levels"])
        constant = values + (measures["missing"] > 0) <= 1
        explains_all = measures["adjusted_gain"] >= LEAK_SHARE * measures["label_entropy"]
        leak = (explains_all & (measures["label_entropy"] > 0)) | self._gives_rare_class_away()
        no_cut = numeric & (measures["levels"] <= 1) & (self.recipe.binning.method == "mdl")
        return {
            "constant": constant,
            "identifier": self.identifier,
            "leak": leak & ~self.identifier,
            "no_cut": no_cut & ~constant,
        }

    def type_of(self, table: int) -> ValueType:
        return self.request.type_of(int(self.feature[table]))

    def cuts(self, table: int) -> list[Any]:
        bins, kind = self.shown.levels.take(self._levels_of(table)), self.type_of(table)
        between = zip(bins["high"][:-1].tolist(), bins["low"][1:].tolist(), strict=True)
        return [kind.cut_between(below, above) for below, above in between]

    def contingency(self, table: int, field: str = "weight") -> Contingency:
        if self.facts["numeric"][table]:
            return Contingency(self.cuts(table), *self.counts(table, field))
        levels = self._listed(table)
        values = self.type_of(table).to_python(
            self.shown.levels["low"][levels], self.shown.text.take(levels)
        )
        counts, rest, missing = self.counts(table, field)
        sizes = counts.sum(axis=1).tolist()
        order = sorted(range(len(values)), key=lambda row: (-sizes[row], values[row]))
        return Contingency([values[row] for row in order], counts[order], rest, missing)

    def counts(self, table: int, field: str) -> tuple[Array, Array, Array]:
        """The `rows` or `weight` by class: of each listed level, of the others, and of missing."""
        levels, first = self._listed(table), self._first_cell
        sizes = first[levels + 1] - first[levels]
        cells = self.shown.cells.take(spans(first[levels], sizes))
        counts = np.zeros((len(levels), len(self.classes)))
        counts[np.repeat(np.arange(len(levels)), sizes), cells["label"]] = cells[field]
        margins = self.sums.margins[slice(*self._first_margin[table : table + 2])]
        total, missing = np.zeros((2, len(self.classes)))
        total[margins["label"]], missing[margins["label"]] = (
            margins[field],
            margins[f"missing_{field}"],
        )
        has_rest = len(levels) < self.sums.tables["values"][table]
        return counts, np.maximum(total - missing - counts.sum(axis=0), 0) * has_rest, missing

    def _listed(self, table: int) -> Array:
        """A table's bins, or its commonest values, of which several shares may have sent more."""
        levels = self._levels_of(table)
        if self.facts["numeric"][table] or len(levels) <= self.recipe.shown_values:
            return levels
        return levels[
            np.argsort(-self._level_weights[levels], kind="stable")[: self.recipe.shown_values]
        ]

    @cached_property
    def _level_weights(self) -> Array:
        return self.shown.per_level("weight")

    def _levels_of(self, table: int) -> Array:
        order, firsts = self._level_index
        return order[firsts[table] : firsts[table + 1]]

    @cached_property
    def _level_index(self) -> tuple[Array, Array]:
        known = np.flatnonzero(~self.shown.levels["missing"])
        keys = self.feature * len(self.segments) + self.segment
        table = np.searchsorted(keys, self.shown.table_keys()[known])
        return known[stable_order(table)], _firsts(table, len(keys))

    @cached_property
    def _first_cell(self) -> Array:
        return _firsts(self.shown.cells["level"], len(self.shown.levels))

    @cached_property
    def _first_margin(self) -> Array:
        return _firsts(self.sums.margins["table"], len(self.feature))

    def _gives_rare_class_away(self) -> Array:
        margins, size = self.sums.margins, len(self.feature)
        table, rows, pure = margins["table"], margins["rows"], margins["pure_rows"]
        is_rarer = 2 * rows <= np.bincount(table, rows, size)[table]
        telling = is_rarer & (2 * pure >= rows) & (pure >= LEAK_ROWS)
        gives: Array = (np.bincount(table, telling, size) > 0) & (
            np.bincount(table, minlength=size) == 2
        )
        return gives


def take_survey(
    reduce: Reduce,
    request: Request,
    recipe: Recipe,
    check: Callable[[Totals], None],
    refine: bool = True,
) -> Survey:
    """Count once, and again only for the features that turn out to need it."""
    totals, digests = reduce(request, partial(digest, request, recipe))
    check(totals)

    def recount(features: set[int]) -> list[dict[str, Any]]:
        again = replace(request, features=sorted(features))
        for made in digests:
            made["stale"] = made.get("stale", set()) | features
        fresh: list[dict[str, Any]] = reduce(again, partial(digest, again, recipe))[1]
        digests.extend(fresh)
        return fresh

    newest = digests
    for _ in CROWDED if refine else ():
        crowded = {owner: edges for made in newest for owner, edges in made["zones"].items()}
        if not crowded:
            break
        request = replace(request, zones=with_edges(request.zones, crowded))
        recipe = replace(recipe, crowded_share=CROWDED[1])
        newest = recount({feature for feature, _ in crowded})

    survey, shares = _assemble(request, recipe, totals, digests)
    if recipe.spreads_missing:
        rates = missing_rates(survey.sums.margins, len(shares), len(survey.classes))
        divided = np.isin(survey.feature, survey.feature[(shares > 1) & rates.any(axis=1)])
        if divided.any():
            by_table = {
                (int(survey.feature[t]), survey.segments[survey.segment[t]]): dict(
                    zip(survey.classes, rates[t], strict=True)
                )
                for t in np.flatnonzero(divided)
            }
            recipe = replace(recipe, missing_rates=by_table)
            recount({feature for feature, _ in by_table})
            survey, _ = _assemble(request, recipe, totals, digests)
    return survey


def combine(
    parts: Sequence[tuple[Sums, Array, Array, list[Any], list[Any]]],
) -> tuple[Sums, Array, Array, list[Array]]:
    """Add (sums, features, segment numbers, segments, classes) from several shares.

    Returns the sums, each table's feature and segment, and the new numbers of each part's tables.
    """
    segments, segment_numbers, first_segment = unify([part[3] for part in parts])
    _, class_numbers, first_class = unify([part[4] for part in parts])
    keys = [
        part[1] * len(segments) + segment_numbers[first + part[2]]
        for part, first in zip(parts, first_segment, strict=True)
    ]
    distinct, table = renumber(np.concatenate(keys))
    tables = np.split(table, np.cumsum([len(own) for own in keys])[:-1])
    renumbered = zip(parts, tables, first_class, strict=True)
    sums = add_sums(
        [(part[0], own, class_numbers[first:]) for part, own, first in renumbered], len(distinct)
    )
    return sums, *np.divmod(distinct, max(1, len(segments))), tables


def _assemble(
    request: Request, recipe: Recipe, totals: Totals, digests: list[dict[str, Any]]
) -> tuple[Survey, Array]:
    """The survey, and the number of shares that each of its tables came from."""
    parts, facts, shown = [], [], []
    for made in digests:
        stale = list(made.get("stale", ()))
        fresh, tally = ~np.isin(made["feature"], stale), Tally(**made["shown"])
        sums = Sums(*made["sums"]).where(fresh)
        parts.append(
            (sums, made["feature"][fresh], made["segment"][fresh], tally.segments, tally.classes)
        )
        facts.append(made["facts"][fresh])
        shown.append(tally.where(~np.isin(tally.levels["feature"], stale)))
    sums, feature, segment, tables = combine(parts)
    all_facts = np.zeros(len(feature), FACT)
    for own, own_facts in zip(tables, facts, strict=True):
        all_facts[own] = own_facts
    survey = Survey(
        request, recipe, totals, feature, segment, sums, all_facts, Tally.join(shown), digests
    )
    return survey, np.bincount(np.concatenate(tables), minlength=len(feature))


def _firsts(codes: Array, size: int) -> Array:
    return np.append(0, np.cumsum(np.bincount(codes, minlength=size)))
