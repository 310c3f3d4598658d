"""All pairs of some features, measured in one further pass."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from igspark.counting.groupings import Grouping
from igspark.counting.pairing import MOST_GROUPS
from igspark.counting.partial import BEST, BINS, EIGHTHS, NO_COUNTS, SPECIAL, VALUES, PartialCounts
from igspark.counting.passes import Passes
from igspark.counting.plan import CountPlan
from igspark.measures.arrays import Array, join_records, ratio, records, renumber, total_by
from igspark.measures.gain import measure, row_gain
from igspark.measures.heldout import FOLDS, curves_of, guesses_of
from igspark.measures.sums import SparseTables, summarize
from igspark.scoring.flags import luck_among
from igspark.scoring.kinds import FEW_VALUES
from igspark.scoring.tables import FeatureTables

MAX_PAIRED, MAX_CELLS = 500, 45_000_000
GROUPS = 8
PAIR = np.dtype(
    [
        ("pair", "i4"),
        *((name, "f8") for name in ("gain", "shared", "overlap", "likeness", "covariance")),
    ]
)


class PairTables(NamedTuple):
    """Square matrices over `tables`. On the diagonal, a feature is paired with itself."""

    tables: Array
    gain: Array  # held out, of the two together
    shared: Array  # the bits that one tells about the other, beyond chance
    overlap: Array
    likeness: Array  # the overlap, or if that is less, the overlap where both have a value
    covariance: Array  # of what each one alone says about a row's class

    @property
    def synergy(self) -> Array:
        own = np.diag(self.gain)
        return self.gain - own - own[:, None]


def most_paired(tables: FeatureTables) -> int:
    """How many features' pairs a task has room for."""
    schema = tables.plan.schema
    amounts = (
        len(tables.classes) * (FOLDS if schema.entity else 1) * (2 if schema.weight_col else 1)
    )
    return min(MAX_PAIRED, int((MAX_CELLS / amounts) ** 0.5 / (GROUPS + 1)))


def measure_pairs(passes: Passes, tables: FeatureTables, chosen: Array) -> PairTables:
    matrices = np.zeros((len(PairTables._fields) - 1, len(chosen), len(chosen)))
    if len(chosen):
        features = tables["feature"][chosen].tolist()
        groupings = {
            int(tables["feature"][t]): _grouping(tables, t) for t in tables.in_quick_order(chosen)
        }
        plan = tables.plan.only(features[:1], groupings=groupings, paired=features, refines=False)
        plan = replace(plan, splits_tables=False, max_segments=None, marks=(), zones={})
        found = join_records(passes.count(plan, _measured).rounds[0].results)
        first, second = np.divmod(found["pair"], len(chosen))
        for matrix, name in zip(matrices, PairTables._fields[1:], strict=True):
            matrix[first, second] = matrix[second, first] = found[name]
    return PairTables(chosen, *matrices)


def _grouping(tables: FeatureTables, table: int) -> Grouping:
    """About eight groups, made without regard to the label."""
    own, nothing = tables.measured[table], np.zeros(0, np.int64)
    if own["numeric"] and own["best_form"] > BINS:
        positions = np.sort(tables.counts(table, BEST).levels["low"])
        step = -(-len(positions) // GROUPS)
        return Grouping(int(own["best_form"]), positions[step - 1 : -1 : step], nothing)
    bins = tables.counts(table, EIGHTHS)
    if len(bins.levels) and (own["numeric"] or own["levels"] <= FEW_VALUES):
        special = bins.levels["low"][bins.levels["role"] == SPECIAL]
        return Grouping(
            BINS, bins.levels["high"][bins.known][:-1], special[: MOST_GROUPS - GROUPS - 1]
        )
    values = tables.counts(table, VALUES)
    values = values.where(values.known)
    order = np.lexsort((values.identities, -values.per_level("rows")))
    return Grouping(
        VALUES, nothing, values.identities[order[: max(0, min(GROUPS, own["levels"]) - 1)]]
    )


def _measured(plan: CountPlan, counts: PartialCounts, _: float) -> tuple[Array, PartialCounts]:
    plain, folded, folds = (
        counts.unfolded(),
        counts.by_fold().cells,
        FOLDS if plan.schema.entity else 1,
    )
    joint, heads = plain.tables()
    size, table, cells = joint.size, joint.table, plain.cells
    if not size:
        return np.zeros(0, PAIR), NO_COUNTS
    curves = curves_of(
        guesses_of(table, folded["level"], folded["label"], folded["rows"], folds), size, folds
    )
    gain = np.maximum(curves["saving"].max(axis=1), 0) / curves["rows"]
    if plan.schema.weight_col:
        sums = summarize(joint)
        gain *= ratio(measure(sums, adjust=False)["info_gain"], row_gain(sums, False))

    first, second = np.divmod(plain.levels["low"], MOST_GROUPS)
    level = renumber(table * MOST_GROUPS + first)[1]
    shared, overlap = _overlaps(size, table, first, second, cells)
    # Columns that are missing on the same rows overlap, though their values may have nothing alike.
    ordinary = [
        own.size - len(own.listed) * (own.form == BINS)
        for own in map(plan.groupings.__getitem__, plan.paired)
    ]
    ends = np.array(ordinary)[np.array(np.divmod(plain.levels["feature"], len(ordinary)))]
    is_known = ((first < ends[0]) & (second < ends[1]))[cells["level"]]
    likeness = np.minimum(overlap, _overlaps(size, table, first, second, cells[is_known])[1])

    weight = plain.per_level("weight")
    by_class = np.zeros((len(table), len(plain.classes)))
    by_class[cells["level"], cells["label"]] = cells["weight"]

    def rates(group: Array) -> Array:
        sums = np.zeros((int(group.max()) + 1, by_class.shape[1]))
        np.add.at(sums, group, by_class)
        return ratio(sums, sums.sum(axis=1, keepdims=True))[group]

    overall = rates(table)
    products = (rates(level) - overall) * (
        rates(renumber(table * MOST_GROUPS + second)[1]) - overall
    )
    covariance = ratio(
        np.bincount(table, ratio(products, overall).sum(axis=1) * weight),
        np.bincount(table, weight),
    )
    fields = {
        "gain": gain,
        "shared": shared,
        "overlap": overlap,
        "likeness": likeness,
        "covariance": covariance,
    }
    return records(PAIR, size, pair=heads["feature"], **fields), NO_COUNTS


def _overlaps(
    size: int, table: Array, first: Array, second: Array, cells: Array
) -> tuple[Array, Array]:
    """Shared bits and symmetric uncertainty, beyond chance. The second takes the label's place."""
    keys, level = renumber(table * MOST_GROUPS + first)
    cells = cells.copy()
    cells["level"], cells["label"] = level[cells["level"]], second[cells["level"]]
    tables = SparseTables(
        size, keys // MOST_GROUPS, np.zeros(len(keys), bool), total_by(cells, "level", "label")
    )
    both = measure(summarize(tables))
    shared, by_chance = both["adjusted_gain"], both["info_gain"] - both["adjusted_gain"]
    return shared, np.minimum(
        ratio(2 * shared, both["label_entropy"] + both["split_info"] - 2 * by_chance), 1
    )


def real_synergy(tables: FeatureTables, paired: PairTables) -> Array:
    """Whether each pair's synergy is more than the luckiest of as many noise pairs would show."""
    bits = paired.synergy * tables.totals.rows / tables.design_effect
    return bits > 3.5 + luck_among(len(paired.tables) ** 2 / 2)
