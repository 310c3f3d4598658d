"""The ways to read a column, and which of them predicts best."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from igspark.counting.partial import BEST, HOUR, SPECIAL, PartialCounts
from igspark.counting.views import CYCLES
from igspark.measures.arrays import (
    Array,
    join_records,
    pair,
    ratio,
    records,
    renumber,
    run_starts,
)
from igspark.measures.binning import quantile_of
from igspark.measures.heldout import CURVE, GUESS, curves_of, guesses_of, standard_error

HALVINGS = 8  # up to 256 quantiles
# Readings go by number. QUANTILES + k is 2^k quantiles; SPIKED + k has a bin for each spike too.
AS_VALUES, QUANTILES, SPIKED, OPTION_BINS, FIRST_CYCLE = 0, 1, 10, 19, 20
READING_NAMES = ("values", *["bins"] * (FIRST_CYCLE - 1), *CYCLES.values())
SPIKE_SHARE, SPIKE_ROWS, SPIKE_HEIGHT = 0.01, 5, 5

# One reading of one table. `copies` is set if an earlier reading makes the same groups of rows.
READING = np.dtype(
    [("table", "i8"), ("reading", "i1"), ("copies", "?"), ("is_coarse", "?"), ("curve", CURVE)]
)
# What the readings of a table come to. Savings are in bits over all its rows.
CHOICE = np.dtype(
    [
        *(("saving", "f8"), ("error", "f8"), ("values_saving", "f4"), ("coarse_saving", "f4")),
        *(("reading", "i1"), ("alpha", "i1"), ("readings", "i1"), ("gives_away", "?")),
    ]
)
LEAK_SHARE, LEAK_ROWS = 0.3, 20


class NumberReadings(NamedTuple):
    readings: Array
    atom: Array  # for each level: levels that every reading keeps together are one atom
    heads: Array  # readings × atoms: the first atom of the bin that each is in
    is_spike: Array  # by atom

    def best(self, numbers: PartialCounts, table: Array, reading: Array) -> PartialCounts:
        """The histograms in the bins of each table's chosen reading."""
        reading = np.minimum(reading, OPTION_BINS)[table]
        used, target = renumber(self.heads[reading, self.atom])
        firsts = np.flatnonzero(run_starts(self.atom))[used]
        levels = numbers.levels.take(firsts)
        np.maximum.at(levels["high"], target, numbers.levels["high"])
        is_spiked = (reading >= SPIKED) & (reading < OPTION_BINS)
        levels["role"][self.is_spike[used] & is_spiked[firsts]], levels["form"] = SPECIAL, BEST
        return numbers.regrouped(target, levels)


def read_numbers(
    numbers: PartialCounts,
    folds: int,
    option_bin: Array,
    cut_cost: Array,
    has_values: Array,
    is_text: Array,
) -> NumberReadings:
    """Every reading of each histogram.

    `option_bin` is each level's bin under the `binning` option, and `cut_cost` is the bits that
    each table pays for one of those cuts. `has_values` says where each value may be a bin.
    """
    (size, table, _, cells), known = numbers.tables()[0], numbers.known
    rows = numbers.per_level("rows")
    is_spike = _spikes(table, rows * known, np.bincount(table, rows, size))
    is_spike &= numbers.levels["low"] == numbers.levels["high"]
    plain, spiked = (
        quantile_of(table, rows * own, 2**HALVINGS, by_middle=True)
        for own in (known, known & ~is_spike)
    )
    starts = run_starts(table, plain, spiked, option_bin, is_spike) | is_spike | ~known
    starts |= has_values[table]
    atom, firsts = np.cumsum(starts) - 1, np.flatnonzero(starts)
    owner, is_loose, is_spike = table[firsts], ~known[firsts], is_spike[firsts]
    cell_atom, label, amount = _summed(atom[cells["level"]], cells["label"], cells["rows"])

    def ways() -> Iterator[tuple[Array, Array]]:
        yield np.arange(len(firsts)), is_loose
        for quantile, loose in ((plain[firsts], is_loose), (spiked[firsts], is_loose | is_spike)):
            yield from ((quantile >> HALVINGS - k, loose) for k in range(HALVINGS + 1))
        yield option_bin[firsts], is_loose

    heads = np.array([_heads(owner, *way) for way in ways()]).reshape(FIRST_CYCLE, len(firsts))
    # Readings that make the same groups get the same mark, and only the first is worked out.
    dice = np.random.default_rng(0).random((2, len(firsts)))
    marks = np.array([np.bincount(owner, dice[0] * dice[1][own], size) for own in heads])
    bins = np.array([np.bincount(owner, own == heads[0], size) for own in heads])
    values = np.bincount(table, known, size)
    marks[AS_VALUES, ~has_values] = np.nan
    marks[OPTION_BINS, ~np.isfinite(cut_cost)] = np.nan
    first_alike = np.array([(marks[: n + 1] == own).argmax(axis=0) for n, own in enumerate(marks)])
    is_new = (first_alike == np.arange(FIRST_CYCLE)[:, None]) & ~np.isnan(marks)

    curve_of, guesses = np.cumsum(is_new).reshape(is_new.shape) - 1, [np.zeros(0, GUESS)]
    for way in np.flatnonzero(is_new.any(axis=1)):
        at = is_new[way][owner][cell_atom]
        summed = _summed(heads[way][cell_atom[at]], label[at], amount[at])
        guesses.append(guesses_of(curve_of[way][owner], *summed, folds))
    curves = curves_of(join_records(guesses), int(is_new.sum()), folds)
    cuts = bins[OPTION_BINS] - np.bincount(owner, is_loose, size) - 1
    paying = np.flatnonzero(is_new[OPTION_BINS])
    cost = np.zeros(len(curves))
    cost[curve_of[OPTION_BINS, paying]] = (cuts * np.nan_to_num(cut_cost, posinf=0))[paying]

    reading, of_table = np.nonzero(~np.isnan(marks))
    place = curve_of[first_alike[reading, of_table], of_table]
    made = records(READING, len(place), table=of_table, reading=reading)
    # One bin tells nothing, and the values of a text are read from the text itself.
    own_bins = bins[reading, of_table]
    is_values = own_bins == np.bincount(table, minlength=size)[of_table]
    made["copies"] = ~is_new[reading, of_table] | (own_bins <= 1) | (is_values & is_text[of_table])
    made["is_coarse"] = own_bins <= values[of_table] / 4 + 1
    return NumberReadings(_with_curves(made, curves, cost, place), atom, heads, is_spike)


def read_tables(guesses: Array, size: int, folds: int, table: Array, form: Array) -> Array:
    """The one reading of each of `size` tables of values or of a cycle, as a reading of `table`."""
    reading = np.where(form >= HOUR, FIRST_CYCLE + form - HOUR, AS_VALUES)
    return records(
        READING, size, table=table, reading=reading, curve=curves_of(guesses, size, folds)
    )


def choose(readings: Array, tables: int) -> Array:
    """A CHOICE for each table. Of readings that save the same, the simplest wins."""
    table, curve = readings["table"], readings["curve"]
    alpha = curve["saving"].argmax(axis=1)
    saving, squares = (curve[own][np.arange(len(alpha)), alpha] for own in ("saving", "squares"))
    order = np.lexsort((readings["reading"], -saving, table))
    best = order[run_starts(table[order])]
    choice = records(CHOICE, tables, readings=np.bincount(table, ~readings["copies"], tables))
    given, rarer = curve["given_away"][best], curve["rarer"][best]
    for name, values in {
        "saving": saving[best],
        "error": standard_error(saving[best], squares[best], curve["rows"][best]),
        "reading": readings["reading"][best],
        "alpha": alpha[best],
        "gives_away": (given >= LEAK_ROWS) & (given >= LEAK_SHARE * rarer),
    }.items():
        choice[name][table[best]] = values
    for name, own in (
        ("values", readings["reading"] == AS_VALUES),
        ("coarse", readings["is_coarse"]),
    ):
        np.maximum.at(choice[f"{name}_saving"], table[own], saving[own])
    return choice


def _with_curves(readings: Array, curves: Array, cost: Array, place: Array) -> Array:
    # Charged to each row alike, a cost leaves the spread of their savings as it was.
    each = ratio(cost, curves["rows"])[:, None]
    curves["squares"] += each * (cost[:, None] - 2 * curves["saving"])
    curves["saving"] -= cost[:, None]
    readings["curve"] = curves.take(place)
    return readings


def _spikes(table: Array, rows: Array, totals: Array) -> Array:
    """Levels with a fair share of the rows, and far more than the levels on either side."""
    is_first = run_starts(table)
    before, after = np.roll(rows, 1) * ~is_first, np.roll(rows * ~is_first, -1)
    is_large = rows >= np.maximum(SPIKE_SHARE * totals[table], SPIKE_ROWS)
    neighbours = np.maximum(before, after)
    return is_large & (rows >= SPIKE_HEIGHT * neighbours) & (neighbours > 0)


def _heads(table: Array, bin_number: Array, is_loose: Array) -> Array:
    """The first atom of each atom's bin. A loose atom is a bin of its own."""
    heads, at = np.arange(len(table), dtype=np.int32), np.flatnonzero(~is_loose)
    heads[at] = np.maximum.accumulate(at * run_starts(table[at], bin_number[at]))
    return heads


def _summed(level: Array, label: Array, rows: Array) -> tuple[Array, Array, Array]:
    keys, position = renumber(pair(level, label))
    return *np.divmod(keys, int(label.max(initial=0)) + 1), np.bincount(position, rows)
