"""The working of held-out gain, in words."""

from collections.abc import Generator, Iterator
from textwrap import fill

import numpy as np
import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from igspark.measures.heldout import log_ratio
from igspark.report.content import Working
from igspark.report.terminal import grid
from igspark.text import clipped

LISTED_VALUES, LISTED_CLASSES = 20, 8
SAME = {"values": "value", "bins": "bin", "day": "day of the month"}


def held_out_steps(working: Working) -> Iterator[RenderableType]:
    row, held = working.row, working.held_out
    same, rows = SAME.get(row["reading"], row["reading"]), row["rows"]
    how = f"Hide one row's label, and guess it from the other rows with the same {same}."
    if held.entity:
        how = (
            f"Deal the values of {clipped(held.entity)} into five groups. Hide one group's labels, "
            f"and guess each from the other groups' rows with the same {same}."
        )
    how += f" Each of the {held.days} days is guessed from itself alone." * bool(held.days)
    yield Text("HELD-OUT GAIN: what it tells about rows that it has not seen.\n")
    result = Text(f"{'Held-out gain':<18} {row['heldout_gain']:.4f} ± {row['heldout_error']:.4f}")
    if held.by_weight:
        yield _paragraph(
            "It matters where the rows are heavy, which counting rows does not show. So this is "
            "its weighted gain, from below, less a generous allowance for luck."
        )
        yield result
        return
    yield _paragraph(
        f"{how} A few rows are a poor guide, so {held.alpha:,.0f} imaginary "
        f"row{'s' * (held.alpha != 1)} at the overall rates join{'s' * (held.alpha == 1)} them, "
        "which is the number that guesses best here. A row saves bits if that guess makes its "
        "true class likelier than the overall rate does, and loses bits if not."
    )
    mean = held.saving
    if held.table is not None and not working.hides_values and held.table[1]:
        mean = yield from _by_value(working, *held.table)

    charge = np.log2(max(held.readings, 1)) / 2 / rows
    steps = [f"The mean row saves {mean:.4f} bits."]
    if mean - held.saving > 1e-9:
        steps.append(f"Choosing the cuts by looking at the label costs {mean - held.saving:.4f}.")
    if held.readings > 1:
        steps.append(
            f"This was the best of {held.readings} ways to read the column, and "
            + (
                "luck in that choice is taken off."
                if held.entity
                else f"luck in that choice could bring {charge:.4f}, which is taken off."
            )
        )
    if held.scale != 1:
        steps.append(f"Weights or merged missing rows scale the gain by {held.scale:.3f}.")
    steps.append("A loss counts as 0." * bool(row["heldout_gain"] == 0))
    yield _paragraph(" ".join(steps))
    yield result


def _by_value(
    working: Working, table: pd.DataFrame, listed: int
) -> Generator[RenderableType, None, float]:
    """An example, and each value's savings. Returns the mean over all the rows."""
    counts, alpha, rows = table.to_numpy(float), working.held_out.alpha, working.row["rows"]
    prior = np.maximum(counts.sum(axis=0) - 1, 0.5) / max(rows - 1, 1)
    totals = counts.sum(axis=1, keepdims=True)
    bits = log_ratio(np.maximum(counts - 1, 0), np.maximum(totals - 1, 0), prior, alpha)
    saved = (counts * bits).sum(axis=1)
    if "(other)" in table.index[listed:]:  # its values were each guessed on their own
        saved[listed] = 0
        saved[listed] = working.held_out.saving * rows - saved.sum()

    value, label = np.unravel_index((counts * bits)[:listed].argmax(), counts[:listed].shape)
    alike, others, name = (
        counts[value, label] - 1,
        totals[value, 0] - 1,
        clipped(table.columns[label]),
    )
    if alike >= 0:
        guess, rate = prior[label] * 2 ** bits[value, label], prior[label]
        yield _paragraph(
            f"For example, take a row of class {name} at {clipped(table.index[value])}. "
            "Of the other "
            f"{others:,.0f} rows there, {alike:,.0f} are {name}, against {rate:.1%} of all other "
            f"rows. The guess is ({alike:,.0f} + {alpha:,.0f} × {rate:.3f}) / ({others:,.0f} + "
            f"{alpha:,.0f}) = {guess:.1%}, so the row saves log2({guess:.1%} / {rate:.1%}) = "
            f"{bits[value, label]:.3f} bits."
        )
    classes = range(counts.shape[1] if counts.shape[1] <= LISTED_CLASSES else 0)
    groups = {clipped(table.index[n]): [n] for n in range(min(listed, LISTED_VALUES))}
    groups["(the rest)"] = list(
        range(min(listed, LISTED_VALUES), len(table) - bool(working.row["missing"]))
    )
    groups["(missing)"] = [len(table) - 1] * bool(working.row["missing"])
    groups["all"] = list(range(len(table)))
    lines = (
        [
            own,
            *(f"{counts[at, c].sum():,.0f}" for c in classes),
            f"{totals[at].sum():,.0f}",
            f"{saved[at].sum():,.2f}",
        ]
        for own, at in groups.items()
        if at
    )
    headings = [
        clipped(table.index.name),
        *(clipped(table.columns[c]) for c in classes),
        "rows",
        "bits saved",
    ]
    yield grid(headings, lines, left={0})
    yield Text()
    return saved.sum() / rows


def _paragraph(text: str) -> Text:
    return Text(fill(text, 96) + "\n")
