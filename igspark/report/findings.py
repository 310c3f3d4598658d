"""What a ranking comes to, in a few sentences for a reader who has never heard of entropy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from markupsafe import Markup

from igspark.report.content import Ranking
from igspark.text import clipped, percent

Finding = tuple[str, Markup]  # its tone, and its words


def near_copies(ranking: Ranking, rows: pd.DataFrame) -> dict[str, str]:
    """For each column that mostly repeats a better one, the column that leads its group."""
    if ranking.pairs is None:
        return {}
    close, alike = ranking.pairs[ranking.pairs["is_copy"]], dict[str, set[str]]()
    for first, second in zip(close["first"], close["second"], strict=True):
        alike.setdefault(first, set()).add(second)
        alike.setdefault(second, set()).add(first)
    picks, leaders, lead_of = ranking.picks or (), list[str](), {}
    is_real = [not {"chance", "leak"} & set(flags) for flags in rows["flags"]]
    for name in sorted(rows["feature"][is_real], key=lambda name: name not in picks):
        lead = next((own for own in leaders if own in alike.get(name, ())), None)
        if lead is None or name in picks:
            leaders.append(name)
        else:
            lead_of[name] = lead
    return lead_of


def findings(ranking: Ranking, rows: pd.DataFrame, lead_of: Mapping[str, str]) -> Iterator[Finding]:
    def flagged(flag: str, among: pd.DataFrame = rows) -> list[str]:
        return [
            name for name, own in zip(among["feature"], among["flags"], strict=True) if flag in own
        ]

    if ranking.picks is not None:
        yield (
            "",
            Markup("{} of the {:,} columns {} picked{}").format(
                len(ranking.picks) or "None",
                len(rows),
                "was" if len(ranking.picks) == 1 else "were",
                Markup(": {}.").format(_names(ranking.picks, 12)) if ranking.picks else ".",
            ),
        )
    if leaks := flagged("leak"):
        yield (
            "warning",
            _about(
                leaks,
                "{} nearly gives the answer away. Check that it is known before the outcome is.",
                "{} nearly give the answer away. Check that they are known before the outcome is.",
            ),
        )
    is_sound = rows["flags"].map(lambda flags: set(flags) <= {"no_cut"})
    real = rows[is_sound & ~rows["feature"].isin(lead_of)]
    for place, (table, name) in enumerate(real["feature"][:3].items()):
        opening = ("{} tells the most" + ", leaks aside" * bool(leaks), "Next is {}", "Then {}")[
            place
        ]
        yield "", Markup(opening + "{}.").format(_names([name]), _contrast(ranking, table))
    if not len(real):
        yield "", Markup("No {}column tells more than chance would.").format("other " * bool(leaks))
    if lead_of:
        lead = max(lead_of.values(), key=list(lead_of.values()).count)
        copies = [name for name in lead_of if lead_of[name] == lead]
        more = f" In all, {len(lead_of)} columns are grouped under one that they repeat." * (
            len(lead_of) > len(copies)
        )
        yield (
            "",
            _about(copies, "{} says", "{} say")
            + Markup(" much the same as {}.{}").format(_names([lead]), more),
        )
    if ranking.pairs is not None and ranking.pairs["is_real"].any():
        best = ranking.pairs[ranking.pairs["is_real"]].iloc[0]
        yield (
            "",
            Markup("{} tell more together than apart.").format(
                _names([best["first"], best["second"]])
            ),
        )
    if ranking.validation is not None:
        broken = dict.fromkeys(
            name for flag in ("reversed", "faded") for name in flagged(flag, ranking.validation)
        )
        if broken:
            yield (
                "warning",
                _about(
                    [*broken],
                    "{} does not hold up on the later rows.",
                    "{} do not hold up on the later rows.",
                ),
            )
        elif len(real):
            yield "", Markup("The columns that matter hold up on the later rows.")
    if identifiers := flagged("identifier"):
        yield (
            "",
            _about(
                identifiers,
                "{} looks like an ID, which won't help with new rows.",
                "{} look like IDs, which won't help with new rows.",
            ),
        )
    if noise := [
        name for name in flagged("chance") + flagged("constant") if name not in identifiers
    ]:
        yield (
            "",
            _about(
                noise,
                "{} does no better than random noise, on its own.",
                "{} do no better than random noise, each on its own.",
            ),
        )


def _contrast(ranking: Ranking, table: Any) -> Markup:
    """The lowest and highest rates among a column's bins, leaving aside the tiny ones."""
    bins = ranking.bins(table)
    if bins is None or len(bins := bins[(bins["share"] >= 0.02) | (bins["rows"] >= 200)]) < 2:
        return Markup()
    rates = bins[[name for name in bins if name.startswith("rate")]]
    widest = (rates.max() - rates.min()).argmax()
    name, rate = (
        ranking.positive if "rate" in bins else [*ranking.classes][widest],
        rates.iloc[:, widest],
    )
    (low, least), (high, most) = (
        (clipped(rate.index[at]), percent(rate.iloc[at])) for at in (rate.argmin(), rate.argmax())
    )
    words = Markup(
        ": the share of “{}” runs from {} where it is <i>{}</i> to {} where it is <i>{}</i>"
    )
    return words.format(clipped(name), least, low, most, high)


def _about(names: Sequence[str], one: str, several: str) -> Markup:
    return Markup(one if len(names) == 1 else several).format(_names(names))


def _names(names: Sequence[str], most: int = 4) -> Markup:
    bold = [Markup("<b>{}</b>").format(clipped(name)) for name in names[:most]]
    *others, last = bold + [Markup(f"{len(names) - most:,} more")] * (len(names) > most)
    return Markup(", ").join(others) + " and " + last if others else last
