"""One feature's calculation, set out as a textbook does."""

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType
from rich.text import Text

from igspark.measures import entropy
from igspark.measures.arrays import Array, ratio
from igspark.report.content import FLAG_WORDS, Working
from igspark.report.terminal import as_text, grid
from igspark.report.text import segment_name, shown

LISTED_VALUES, LISTED_CLASSES = 20, 12


def folded(working: Working) -> pd.DataFrame:
    """The table to show, with rare values in one row. An identifier shows none of its values."""
    table, row = working.table, working.row
    listed = 0 if working.hides_values else min(working.listed, LISTED_VALUES)
    known = table.iloc[: len(table) - bool(row["missing"])]
    names, rows = [shown(name) for name in known.index[:listed]], list(known.to_numpy()[:listed])
    if row["levels"] > listed:
        noun = "bins" if row["kind"] == "numeric" else "values"
        names.append(f"({row['levels'] - listed:,} {'other ' * bool(listed)}{noun})")
        rows.append(known.to_numpy()[listed:].sum(axis=0))
    if row["missing"]:
        names.append("(missing)")
        rows.append(table.to_numpy()[-1])
    return pd.DataFrame(rows, names, [shown(name) for name in table.columns])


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
    name, label = shown(row["feature"]), shown(working.table.columns.name)
    counts = table.to_numpy(dtype=float)
    totals = counts.sum(axis=0)
    where = f" where {segment_name(working.segment)}" if working.segment else ""
    parts: list[RenderableType] = [
        Text(f"What {name} (A) tells about {label} (D){where}: {row['rows']:,} rows, in bits\n"),
        _table(name, table, working, entropies=False)
        if working.spreads_missing and row["missing"]
        else "",
    ]
    if working.spreads_missing and row["missing"]:
        known = counts[:-1]
        counts = known + ratio(known.sum(axis=1), known.sum())[:, None] * counts[-1]
        table = pd.DataFrame(counts, table.index[:-1], table.columns)
        parts.append(
            Text("\nThe missing rows are shared out in proportion to each value's rows:\n")
        )
    weights, entropies = ratio(counts.sum(axis=1), totals.sum()), _entropies(counts, working)
    parts.append(_table(name, table, working, entropies=True))

    shares = " ".join(
        f"- {share:.4f} log2 {share:.4f}" for share in ratio(totals, totals.sum()) if share
    )
    terms = " + ".join(f"{w:.4f} × {h:.4f}" for w, h in zip(weights, entropies, strict=True))
    gain, adjusted = row["info_gain"], row["adjusted_gain"]
    is_plain = not working.is_weighted and not (working.spreads_missing and row["missing"])
    steps = {
        "H(D)": f"{shares if len(totals) <= 4 and shares else '- Σ p log2 p over the classes'} = {row['label_entropy']:.4f}",
        "H(D|A)": f"{terms if 0 < len(weights) <= 5 else 'Σ weight × entropy'} = {row['conditional_entropy']:.4f}",
        "Information gain": f"H(D) - H(D|A) = {row['label_entropy']:.4f} - {row['conditional_entropy']:.4f} = {gain:.4f}",
        "Split information": f"H(A) = - Σ weight log2 weight over every value = {row['split_info']:.4f}",
        "Gain ratio": f"gain / H(A) = {gain:.4f} / {row['split_info']:.4f} = {row['gain_ratio']:.4f}"
        if row["split_info"]
        else "0, as H(A) is 0",
        "Gain by chance": f"{working.chance:.4f}, the mean gain were the labels shuffled"
        + " (on plain row counts)" * (not is_plain),
        "Adjusted gain": (
            f"max(0, {gain:.4f} - {working.chance:.4f})"
            if is_plain
            else "gain × the share of it that chance leaves on plain row counts"
        )
        + f" = {adjusted:.4f}",
    }
    lines = [f"{step:<18} {text}" for step, text in steps.items()]
    lines += [f"Flagged {flag}. {FLAG_WORDS[flag]}" for flag in row["flags"]]
    return as_text(Group(*filter(None, parts), Text("\n" + "\n".join(lines))))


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
