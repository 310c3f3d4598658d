"""Self-contained HTML pages: no network, and users' text is always escaped."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from igspark.measures.catalogue import CATALOGUE
from igspark.report.content import (
    FLAG_WORDS,
    VALIDATION_WORDS,
    Branch,
    Ranking,
    shown_flags,
    trend_words,
)
from igspark.report.explain import explain
from igspark.report.findings import findings, near_copies
from igspark.text import clipped, percent, segment_name

# These bound the page's size, however many features and segments there are.
TABLE_ROWS, SEGMENTS, BARS, CARDS, ALL_CARDS = 5000, 50, 40, 24, 100
CHART_VALUES, CHART_CLASSES, LISTED_PAIRS = 16, 8, 12
TABLE_MEASURES = ("heldout_gain", "heldout_error", "info_gain", "gain_ratio", "information_value")

templates = Environment(
    loader=PackageLoader("igspark.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals |= {"shown_flags": shown_flags, "trend_words": trend_words}
templates.filters |= {"shown": clipped, "percent": percent, "thousands": "{:,.0f}".format}


def ranking_page(ranking: Ranking, template: str = "ranking.html", **more: Any) -> str:
    segments = ranking.by_segment()
    by_size = sorted(range(len(segments)), key=lambda place: -segments[place][1]["rows"].max())
    largest, total = sorted(by_size[:SEGMENTS]), sum(ranking.classes.values())
    raised = {flag for own in ranking.rows["flags"] for flag in shown_flags(own, ranking.rank_by)}
    commonest = sorted(ranking.classes, key=lambda name: -ranking.classes[name])
    measures = dict.fromkeys([*TABLE_MEASURES, ranking.rank_by])
    pairs = ranking.pairs
    return templates.get_template(template).render(
        ranking=ranking,
        rows=sum(own["rows"].max() for _, own in segments),
        classes=[(name, ranking.classes[name] / total) for name in commonest],
        measures={
            name: CATALOGUE[name]
            for name in measures
            if name in ranking.rows and ranking.rows[name].notna().any()
        },
        sections=[
            _section(ranking, *segments[place], len(largest), commonest) for place in largest
        ],
        segments=len(segments),
        flag_words={flag: words for flag, words in FLAG_WORDS.items() if flag in raised},
        validation_words=VALIDATION_WORDS,
        synergies=[]
        if pairs is None
        else pairs[pairs["is_real"]][:LISTED_PAIRS].to_dict("records"),
        **more,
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
    return templates.get_template("notebook.html").render(
        ranking=ranking, sections=sections, heading=CATALOGUE[ranking.rank_by].heading
    )


def tree_page(label: str, branches: Sequence[Branch], confusion: pd.DataFrame | None) -> str:
    # After each node, close as many lists as lie between it and the next.
    closes = [
        branch.depth - after.depth
        for branch, after in zip(branches, [*branches[1:], branches[0]], strict=True)
    ]
    return templates.get_template("tree.html").render(
        label=label, nodes=list(zip(branches, closes, strict=True)), confusion=confusion
    )


def _section(
    ranking: Ranking,
    segment: dict[str, Any],
    own: pd.DataFrame,
    sections: int,
    commonest: list[Any],
) -> dict[str, Any]:
    lead_of, passed_over = near_copies(ranking, own), ranking.passed_over
    beside = {} if passed_over is None else dict(passed_over[["feature", "redundant_with"]].values)
    listed = own.head(TABLE_ROWS // sections).replace({np.nan: None})
    later = (
        {}
        if ranking.validation is None
        else {r["feature"]: r for r in ranking.validation.to_dict("records")}
    )
    picks = {name: order for order, name in enumerate(ranking.picks or (), 1)}
    rows = {
        row["feature"]: row
        | {
            "table": table,
            "share": row.get("heldout_gain", row["info_gain"]) / (row["label_entropy"] or 1),
            "flags": shown_flags(row["flags"], ranking.rank_by),
            "later": later.get(row["feature"]),
            "pick": picks.get(row["feature"]),
            "beside": beside.get(row["feature"]),
            "copies": [],
        }
        for table, row in zip(listed.index, listed.to_dict("records"), strict=True)
    }
    for name, row in rows.items():
        if lead_of.get(name) in rows:
            rows[lead_of[name]]["copies"].append(row)
    leaders = [row for name, row in rows.items() if lead_of.get(name) not in rows]
    leaders.sort(key=lambda row: row["pick"] or np.inf)
    telling = [
        row for row in leaders if not {"identifier", "constant", "chance"} & set(row["flags"])
    ]
    cards = (
        _card(ranking, row, commonest)
        for row in telling[: min(CARDS, max(2, ALL_CARDS // sections))]
    )
    return {
        "name": segment_name(segment),
        "rows": list(rows.values()),
        "features": len(own),
        "findings": list(findings(ranking, own, lead_of)),
        "bars": leaders[:BARS],
        "unlisted": len(own) - sum(1 + len(row["copies"]) for row in leaders[:BARS]),
        # An identifier's gain might dwarf the others.
        "longest": max(row["share"] * ("identifier" not in row["flags"]) for row in leaders) or 1,
        "cards": list(filter(None, cards)),
    }


def _card(ranking: Ranking, row: Mapping[str, Any], commonest: list[Any]) -> dict[str, Any] | None:
    bins = ranking.bins(row["table"])
    if bins is None:
        return None
    if "rate" in bins:
        rates = bins[["rate"]]
    else:
        rates = bins.filter(like="rate_").set_axis(
            pd.Index([*ranking.classes], dtype=object), axis=1
        )
        rates = rates.iloc[:, [[*ranking.classes].index(name) for name in commonest]]
    weights = rates.fillna(0).mul(bins["share"], axis=0)
    table = pd.concat([bins[["rows", "share"]], weights], axis=1).to_numpy(float)
    names, is_apart = list(bins.index), bins.index.isin(["(other)", "(missing)"])
    if row["kind"] == "categorical" and not row.get("trend"):  # the commonest, by their rates
        by_size = np.flatnonzero(~is_apart)[np.argsort(-table[~is_apart, 0], kind="stable")]
        shown = by_size[:CHART_VALUES][
            np.argsort(-rates.to_numpy()[by_size[:CHART_VALUES], 0], kind="stable")
        ]
        rest = [*by_size[CHART_VALUES:], *np.flatnonzero(bins.index == "(other)")]
        groups = {names[place]: [place] for place in shown} | {"(other)": rest}
        groups["(missing)"] = list(np.flatnonzero(bins.index == "(missing)"))
        names = [name for name in groups if groups[name]]
        table = np.array([table[groups[name]].sum(axis=0) for name in names])
    shares = table[:, 2:] / np.maximum(table[:, 1:2], 1e-300)
    overall = table[:, 2:].sum(axis=0)
    # What stands out in a bin is the class whose share there is furthest above its usual one.
    standing_out = (shares - overall).argmax(axis=1)
    return {
        "row": row,
        "overall": overall[0],
        "scale": max(shares[:, 0].max(), overall[0]) or 1,
        "bins": [
            {
                "name": name,
                "rows": rows,
                "rate": own[0],
                "shares": [*own[: CHART_CLASSES - 1], own[CHART_CLASSES - 1 :].sum()],
                "most": (commonest[best], own[best]),
            }
            for name, rows, own, best in zip(names, table[:, 0], shares, standing_out, strict=True)
        ],
        "text": ranking.working and explain(ranking.working(row["table"])),
    }
