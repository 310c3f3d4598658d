"""Tables for a terminal. rich measures wide characters, so Chinese names line up."""

from collections.abc import Collection, Iterable, Sequence
from io import StringIO

import pandas as pd
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from igspark.measures.catalogue import CATALOGUE, CHANCE_AWARE
from igspark.report.content import FLAG_WORDS, Ranking, shown_flags, trend_words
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
        about += f"; trends are in the rate of {ranking.positive!r}" * bool(ranking.positive)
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
