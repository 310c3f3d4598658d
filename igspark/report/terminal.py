"""Tables for a terminal. rich measures wide characters, so Chinese names line up."""

from collections.abc import Collection, Iterable, Sequence
from io import StringIO

import pandas as pd
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from igspark.measures.catalogue import CATALOGUE, CHANCE_AWARE
from igspark.report.content import (
    FLAG_WORDS,
    VALIDATION_WORDS,
    Ranking,
    shown_flags,
    trend_words,
)
from igspark.text import segment_name, shown

BAR_WIDTH = 16


def grid(headings: Sequence[str], rows: Iterable[Sequence[str]], left: Collection[int]) -> Table:
    # Cells are Text, so that a name such as [red] is not taken for markup.
    table = Table(box=None, pad_edge=False)
    for place, heading in enumerate(headings):
        table.add_column(Text(heading), justify="left" if place in left else "right")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def as_text(renderable: RenderableType) -> str:
    written = StringIO()
    Console(file=written, width=10_000, color_system=None, force_jupyter=False).print(renderable)
    return "\n".join(line.rstrip() for line in written.getvalue().splitlines())


def ranking_text(ranking: Ranking, top: int | None = None, most_segments: int | None = None) -> str:
    measures = [
        ranking.rank_by,
        "heldout_error" if ranking.rank_by == "heldout_gain" else "heldout_gain",
    ]
    measures = [name for name in measures if name in ranking.rows]  # a model of version 1 has less
    headings = [
        "rank",
        "feature",
        *(CATALOGUE[name].heading for name in measures),
        "",
        "trend",
        "flags",
    ]
    parts: list[RenderableType] = [Text(ranking.title)]
    flags: set[str] = set()
    for segment, own in ranking.by_segment()[:most_segments]:
        best, rows = own.head(top), []
        for row in best.to_dict("records"):
            is_last = "identifier" in row["flags"] and ranking.rank_by in CHANCE_AWARE
            bar = "" if is_last else _bar(row[ranking.rank_by], own[ranking.rank_by].iloc[0])
            numbers = [f"{row[name]:.4f}" for name in measures]
            own_flags = shown_flags(row["flags"], ranking.rank_by)
            words = [trend_words(row), " ".join(own_flags)]
            rows.append([str(row["rank"]), shown(row["feature"]), *numbers, bar, *words])
            flags.update(own_flags)
        fullest = own.iloc[own["rows"].argmax()]
        about = f"{fullest['rows']:,} rows, label entropy {fullest['label_entropy']:.4f} bits"
        if ranking.positive is not None and "trend" in own and own["trend"].any():
            about += f"; trends are in the rate of {shown(ranking.positive)!r}"
        parts.append(Text(f"\n{segment_name(segment)}: {about}\n" if segment else f"{about}\n"))
        parts.append(grid(headings, rows, left={1, *range(len(headings) - 3, len(headings))}))
        if len(best) < len(own):
            parts.append(Text(f"and {len(own) - len(best):,} more"))
    if flags:
        parts.append(Text("".join(f"\n{flag}: {FLAG_WORDS[flag]}" for flag in sorted(flags))))
    return as_text(Group(*parts))


def picks_text(picks: pd.DataFrame, title: str) -> str:
    rows = (
        [
            str(p.pick_order),
            shown(p.feature),
            p.kind,
            f"{p.heldout_gain:.4f}",
            f"{p.criterion:.4f}",
            " ".join(shown_flags(p.flags, "")),
        ]
        for p in picks.itertuples()
    )
    headings = ["pick", "feature", "kind", "held-out", "criterion", "flags"]
    return as_text(Group(Text(f"{title}\n"), grid(headings, rows, left={1, 2, 5})))


def passed_over_text(rows: pd.DataFrame, most: int = 20) -> str:
    lines = ([shown(own.feature), shown(own.redundant_with)] for own in rows[:most].itertuples())
    more = Text(f"and {len(rows) - most:,} more" * (len(rows) > most))
    return as_text(
        Group(grid(["passed over", "adds little beside"], lines, {0, 1}), more)
    ).rstrip() * bool(len(rows))


def pairs_text(rows: pd.DataFrame, label: str, top: int = 15) -> str:
    copies = rows[rows["is_copy"]].sort_values("overlap", ascending=False, kind="stable")
    parts: list[RenderableType] = []
    for title, own in {
        "Near-copies (an overlap of 1 is the same column)": copies,
        f"Pairs that tell more about {label!r} together than apart (bits)": rows[rows["is_real"]],
    }.items():
        lines = (
            [shown(p.first), shown(p.second), f"{p.overlap:.2f}", f"{p.synergy:.4f}"]
            for p in own[:top].itertuples()
        )
        table = grid(["first", "second", "overlap", "synergy"], lines, {0, 1})
        parts += [
            Text(f"{title}\n"),
            table if len(own) else Text(f"None, among {len(rows):,} pairs."),
        ]
        parts.append(Text(f"and {len(own) - top:,} more\n" * (len(own) > top)))
    return as_text(Group(*parts)).rstrip()


def validation_text(rows: pd.DataFrame) -> str:
    lines = (
        [
            shown(own.feature),
            f"{own.heldout_gain:.4f}",
            f"{round(own.later_gain, 4) + 0.0:.4f}",
            f"{own.psi:.3f}",
            " ".join(own.flags),
        ]
        for own in rows.itertuples()
    )
    raised = {flag for own in rows["flags"] for flag in own}
    words = "".join(
        f"\n{flag}: {text}" for flag, text in VALIDATION_WORDS.items() if flag in raised
    )
    table = grid(["feature", "held-out", "later", "PSI", "flags"], lines, {0, 4})
    return as_text(
        Group(Text("The same bins and rates on the other rows\n"), table, Text(words))
    ).rstrip()


def confusion_text(matrix: pd.DataFrame) -> str:
    right, rows = int(matrix.to_numpy().trace()), int(matrix.to_numpy().sum())
    cells = (
        [shown(name), *(f"{n:,}" for n in own)]
        for name, own in zip(matrix.index, matrix.to_numpy(), strict=True)
    )
    table = grid(["actual \\ predicted", *map(shown, matrix.columns)], cells, left={0})
    return as_text(
        Group(Text(f"Held-out accuracy: {right / rows:.1%} ({right:,} of {rows:,} rows)\n"), table)
    )


def _bar(value: float, most: float) -> str:
    whole, eighths = divmod(round(8 * BAR_WIDTH * value / most) if most > 0 else 0, 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
