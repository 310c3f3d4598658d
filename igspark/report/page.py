"""Self-contained HTML pages: no network, and users' text is always escaped."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from igspark.measures.arrays import ratio
from igspark.measures.catalogue import CATALOGUE
from igspark.report.content import FLAG_WORDS, Branch, Ranking, Working, shown_flags, trend_words
from igspark.report.explain import commonest_classes, explain, folded
from igspark.text import segment_name, shown

# These bound the page's size, however many features and segments there are.
TABLE_ROWS, SEGMENTS, BARS, WORKINGS, CHART_CLASSES, TREND_LINES = 5000, 50, 25, 60, 8, 8
TOP_WORKINGS = 12

_templates = Environment(
    loader=PackageLoader("igspark.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"shown_flags": shown_flags, "trend_words": trend_words}
_templates.filters["shown"] = lambda value: _clipped(shown(value))


def ranking_page(ranking: Ranking) -> str:
    segments = ranking.by_segment()
    largest = sorted(
        sorted(range(len(segments)), key=lambda s: -segments[s][1]["rows"].max())[:SEGMENTS]
    )
    sections = [_section(ranking, *segments[place], len(largest)) for place in largest]
    raised = {flag for own in ranking.rows["flags"] for flag in own}
    return _templates.get_template("ranking.html").render(
        ranking=ranking,
        measures={
            name: own for name, own in CATALOGUE.items() if own.title or name == "gain_share"
        },
        sections=sections,
        segments=len(segments),
        flag_words={flag: words for flag, words in FLAG_WORDS.items() if flag in raised},
        extras=[
            name
            for name in ("pick_order", "gain_change", "drift")
            if name in ranking.rows and ranking.rows[name].notna().any()
        ],
    )


def notebook_ranking(ranking: Ranking) -> str:
    sections = [
        {
            "name": segment_name(segment),
            "rows": own.head(20).to_dict("records"),
            "features": len(own),
        }
        for segment, own in ranking.by_segment()[:5]
    ]
    return _templates.get_template("notebook.html").render(
        ranking=ranking, sections=sections, heading=CATALOGUE[ranking.rank_by].heading
    )


def tree_page(label: str, branches: Sequence[Branch], confusion: pd.DataFrame | None) -> str:
    # After each node, close as many lists as lie between it and the next.
    closes = [
        branch.depth - after.depth
        for branch, after in zip(branches, [*branches[1:], branches[0]], strict=True)
    ]
    return _templates.get_template("tree.html").render(
        label=label, nodes=list(zip(branches, closes, strict=True)), confusion=confusion
    )


def _section(
    ranking: Ranking, segment: dict[str, Any], own: pd.DataFrame, sections: int
) -> dict[str, Any]:
    rows = own.head(TABLE_ROWS // sections).replace({np.nan: None}).to_dict("records")
    explained = own.index[: min(TOP_WORKINGS, max(1, WORKINGS // sections))]
    return {
        "name": segment_name(segment),
        "rows": rows,
        "features": len(own),
        "bars": rows[:BARS],
        # An identifier's gain would dwarf the others, so its bar may run off the scale.
        "longest": max(row["info_gain"] * ("identifier" not in row["flags"]) for row in rows[:BARS])
        or 1,
        "workings": [_working(ranking.working(table)) for table in explained]
        if ranking.working
        else [],
        "trend": _trend(ranking, segment, [row["feature"] for row in rows[:TREND_LINES]]),
    }


def _working(working: Working) -> dict[str, Any]:
    clipped = working.table.rename(
        index=lambda name: _clipped(shown(name)), columns=lambda name: _clipped(shown(name))
    )
    working = working._replace(table=clipped)
    table = commonest_classes(folded(working), CHART_CLASSES)
    counts = table.to_numpy(dtype=float)
    shares = ratio(counts, counts.sum(axis=1, keepdims=True))
    return {
        "row": working.row,
        "classes": list(table.columns),
        "values": list(zip(table.index, counts.sum(axis=1), shares.tolist(), strict=True)),
        "text": explain(working),
    }


def _trend(ranking: Ranking, segment: dict[str, Any], features: list[str]) -> dict[str, Any] | None:
    """Each top feature's gain by run date, as points in a unit square."""
    if ranking.history is None:
        return None
    rows = ranking.history[ranking.history["feature"].isin(features)]
    for name, value in segment.items():
        rows = rows[rows[name].isna() if value is None else rows[name] == value]
    if rows["run_date"].nunique() < 2:
        return None
    first, last, most = rows["run_date"].min(), rows["run_date"].max(), rows["info_gain"].max() or 1
    lines = {
        feature: [
            ((r.run_date - first) / (last - first), r.info_gain / most)
            for r in rows[rows["feature"] == feature].sort_values("run_date").itertuples()
        ]
        for feature in features
    }
    return {"first": first, "last": last, "most": most, "lines": lines}


def _clipped(text: str, most: int = 120) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
