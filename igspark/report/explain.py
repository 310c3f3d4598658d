"""One feature's calculation, set out as a textbook does."""

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType
from rich.text import Text

from igspark.measures import entropy
from igspark.measures.arrays import Array, ratio
from igspark.report.content import FLAG_WORDS, Working
from igspark.report.held_out import held_out_steps
from igspark.report.terminal import as_text, grid
from igspark.text import clipped, segment_name

LISTED_VALUES, LISTED_CLASSES, SPELLED_TERMS = 20, 12, 4


def folded(working: Working) -> pd.DataFrame:
    """The table to show, with rare values in one row. An identifier shows none of its values."""
    table, row = working.table, working.row
    listed = 0 if working.hides_values else min(working.listed, LISTED_VALUES)
    known = table.iloc[: len(table) - bool(row["missing"])]
    names, rows = [clipped(name) for name in known.index[:listed]], list(known.to_numpy()[:listed])
    if row["levels"] > listed:
        noun = "bins" if row["kind"] == "numeric" else "values"
        names.append(f"({row['levels'] - listed:,} {'other ' * bool(listed)}{noun})")
        rows.append(known.to_numpy()[listed:].sum(axis=0))
    if row["missing"]:
        names.append("(missing)")
        rows.append(table.to_numpy()[-1])
    return pd.DataFrame(rows, names, [clipped(name) for name in table.columns])


def commonest_classes(table: pd.DataFrame, most: int) -> pd.DataFrame:
    if table.shape[1] <= most:
        return table
    order = np.argsort(-table.sum().to_numpy(), kind="stable")
    kept = table.iloc[:, np.sort(order[: most - 1])]
    return kept.assign(
        **{f"({table.shape[1] - most + 1} others)": table.iloc[:, order[most - 1 :]].sum(axis=1)}
    )


def explain(working: Working) -> str:
    row, table = working.row, folded(working)
    name, label = clipped(row["feature"]), clipped(working.table.columns.name)
    where = f" where {segment_name(working.segment)}" if working.segment else ""
    title = f"What {name} (A) tells about {label} (D){where}: {row['rows']:,} rows, in bits\n"
    parts: list[RenderableType] = [Text(title), *held_out_steps(working)]
    parts.append(
        Text("\nINFORMATION GAIN: what it tells about these very rows, as Weka counts it.\n")
    )
    is_spread = working.spreads_missing and 0 < row["missing"] < row["rows"]
    if is_spread:
        parts.append(_table(name, table, working, entropies=False))
        parts.append(
            Text("\nThe missing rows are shared out in proportion to each value's rows:\n")
        )
        known, missing = table.iloc[:-1], table.to_numpy()[-1]
        totals = known.to_numpy().sum(axis=1)
        table = known + np.outer(ratio(totals, totals.sum()), missing)
    parts.append(_table(name, table, working, entropies=True))

    steps = _steps(table.to_numpy(dtype=float), working, not (is_spread or working.is_weighted))
    lines = [f"{step:<18} {text}" for step, text in steps.items()]
    lines += [f"Flagged {flag}. {FLAG_WORDS[flag]}" for flag in row["flags"]]
    return as_text(Group(*parts, Text("\n" + "\n".join(lines))))


def _steps(counts: Array, working: Working, is_plain: bool) -> dict[str, str]:
    measures = ("label_entropy", "conditional_entropy", "info_gain", "split_info", "gain_ratio")
    before, after, gain, split, gain_ratio = (f"{working.row[name]:.4f}" for name in measures)
    shares, weights = (ratio(counts.sum(axis=axis), counts.sum()) for axis in (0, 1))

    label_terms, value_terms = "- Σ p log2 p over the classes", "Σ weight × entropy"
    if 0 < np.count_nonzero(shares) <= SPELLED_TERMS:
        label_terms = " ".join(f"- {share:.4f} log2 {share:.4f}" for share in shares if share)
    if len(weights) <= SPELLED_TERMS:
        products = zip(weights, _entropies(counts, working), strict=True)
        value_terms = " + ".join(f"{weight:.4f} × {bits:.4f}" for weight, bits in products)
    chance = f"{working.chance:.4f}, the mean gain were the labels shuffled"
    adjustment = f"max(0, {gain} - {working.chance:.4f})"
    if not is_plain:
        chance += " (on plain row counts)"
        adjustment = "gain × the share of it that chance leaves on plain row counts"
    division = f"gain / H(A) = {gain} / {split} = {gain_ratio}"
    return {
        "H(D)": f"{label_terms} = {before}",
        "H(D|A)": f"{value_terms} = {after}",
        "Information gain": f"H(D) - H(D|A) = {before} - {after} = {gain}",
        "Split information": f"H(A) = - Σ weight log2 weight over every value = {split}",
        "Gain ratio": division if working.row["split_info"] else "0, as H(A) is 0",
        "Gain by chance": chance,
        "Adjusted gain": f"{adjustment} = {working.row['adjusted_gain']:.4f}",
    }


def _entropies(counts: Array, working: Working) -> Array:
    """Each row's entropy. The row of folded values gets their mean, so that the sum is H(D|A)."""
    entropies, weights = (
        np.array([entropy(own) for own in counts]),
        ratio(counts.sum(axis=1), counts.sum()),
    )
    listed = 0 if working.hides_values else min(working.listed, LISTED_VALUES)
    if working.row["levels"] > listed and weights[listed] > 0:
        entropies[listed] = 0
        entropies[listed] = (
            max(0, working.row["conditional_entropy"] - weights @ entropies) / weights[listed]
        )
    return entropies


def _table(name: str, table: pd.DataFrame, working: Working, entropies: bool) -> RenderableType:
    def amounts(values: Array) -> list[str]:
        return [
            f"{value:,.0f}" if value == round(value) else f"{value:,.2f}"
            for value in (*values, values.sum())
        ]

    counts, narrow = table.to_numpy(dtype=float), commonest_classes(table, LISTED_CLASSES)
    headings = [name, *narrow.columns, "total"]
    rows = [
        [value, *amounts(own)]
        for value, own in zip(narrow.index, narrow.to_numpy(dtype=float), strict=True)
    ]
    rows.append(["all", *amounts(narrow.to_numpy(dtype=float).sum(axis=0))])
    if entropies:
        headings += ["weight", "entropy"]
        weights = [*ratio(counts.sum(axis=1), counts.sum()), 1]
        for own, weight, bits in zip(
            rows, weights, [*_entropies(counts, working), working.row["label_entropy"]], strict=True
        ):
            own += [f"{weight:.4f}", f"{bits:.4f}"]
    return grid(headings, rows, left={0})
