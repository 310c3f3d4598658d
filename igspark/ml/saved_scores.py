"""A selector's picks and scores as JSON holds them, with the bins of the best features."""

import io
import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from igspark.counting.schema import FLOAT, Attribute, CountSchema, Slots
from igspark.scoring.bins import Bins
from igspark.scoring.header import attribute_from_plain, attribute_to_plain
from igspark.scoring.scores import Scores
from igspark.selection.greedy import Picks
from igspark.selection.picks import Selection

GROUP_ROWS = 1 << 16
KEPT_BINS = 200  # features, beside the picks

CUT_TYPES: dict[str, Callable[[str], Any]] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "Decimal": Decimal,
}


def selection_to_text(picked: Selection) -> str:
    """All but the ranking, as one text, which Spark's Params pass on as it is."""
    scores, schema = picked.scores, picked.scores.schema
    numbers = list(dict.fromkeys([*picked.picks.criteria, *scores.rows.index[:KEPT_BINS]]))
    plain = {
        "rank_by": scores.rank_by,
        "label": schema.label and attribute_to_plain(schema.label),
        "label_cuts": schema.label_cuts and list(map(_cut_to_plain, schema.label_cuts)),
        "folds_label_case": schema.folds_label_case,
        "weight_col": schema.weight_col,
        "count_col": schema.count_col,
        "time_zone": schema.time_zone,
        "classes": schema.class_type.python_to_text([*scores.classes]),
        "class_weights": [*scores.classes.values()],
        "positive": [*scores.classes].index(scores.positive),
        "criteria": [[int(table), float(own)] for table, own in picked.picks.criteria.items()],
        "redundant_with": [[table, pick] for table, pick in picked.picks.redundant_with.items()],
        "bins": [_bins_to_plain(table, own) for table, own in scores.bins_of(numbers).items()],
    }
    if isinstance(slots := schema.features, Slots):
        plain["slots"] = [slots.vector, slots.size, list(slots.named.items())]
    return json.dumps(plain, ensure_ascii=False)


def with_ranking(about: str, rows: pd.DataFrame) -> dict[str, str]:
    """The rows go as Parquet, since a million of them as Python's lists would fill the driver."""
    return {"about": about, "rows": b64encode(_as_parquet(rows)).decode()}


def selection_from_plain(saved: Mapping[str, Any]) -> Selection:
    if "columns" in saved:  # version 1 kept the ranking alone
        rows = pd.DataFrame(saved["columns"]).sort_values("rank")
        rows["cuts"] = [list(map(_cut_from_plain, own)) for own in rows["cuts"]]
        schema = CountSchema(
            [Attribute(n, FLOAT) for n in rows["feature"]], Attribute(saved["label"], FLOAT)
        )
        return Selection(Scores(rows, schema, saved["rank_by"]), Picks({}, {}))

    plain, rows = (
        json.loads(saved["about"]),
        pd.read_parquet(pa.BufferReader(b64decode(saved["rows"]))),
    )
    rows = rows.set_index("table").rename_axis(None)
    for name in ("cuts", "flags"):
        lists = {text: list(map(_cut_from_plain, json.loads(text))) for text in rows[name].unique()}
        rows[name] = rows[name].map(lists)
    features: Any = (
        None if "slots" in plain else [Attribute(name, FLOAT) for name in rows["feature"]]
    )
    schema = CountSchema(
        features or Slots(plain["slots"][0], plain["slots"][1], dict(plain["slots"][2])),
        attribute_from_plain(plain["label"]),
        label_cuts=plain["label_cuts"] and list(map(_cut_from_plain, plain["label_cuts"])),
        **{own: plain[own] for own in ("folds_label_case", "weight_col", "count_col", "time_zone")},
    )
    classes = schema.class_type.text_to_python(plain["classes"])
    weights = dict(zip(classes, plain["class_weights"], strict=True))
    bins = dict(map(_bins_from_plain, plain["bins"]))
    scores = Scores(
        rows, schema, plain["rank_by"], weights, classes[plain["positive"]], kept_bins=bins
    )
    return Selection(scores, Picks(dict(plain["criteria"]), dict(plain["redundant_with"])))


def _as_parquet(rows: pd.DataFrame) -> memoryview:
    def part(start: int) -> pa.Table:
        some = rows.iloc[start : start + GROUP_ROWS]
        return pa.table({"table": some.index} | {n: _column(n, own) for n, own in some.items()})

    first = part(0)
    with pq.ParquetWriter(written := io.BytesIO(), first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for start in range(GROUP_ROWS, len(rows), GROUP_ROWS):
            writer.write_table(part(start))
    return written.getbuffer()


def _column(name: Any, values: pd.Series) -> pa.Array:
    if name not in ("cuts", "flags"):
        return pa.array(values, pa.string() if name == "trend" else None)  # which may be all null
    texts = {id(own): own for own in values}  # most rows share their list
    as_json = {key: json.dumps(list(map(_cut_to_plain, own))) for key, own in texts.items()}
    return pa.array(as_json[id(own)] for own in values)


def _bins_to_plain(table: int, bins: Bins) -> dict[str, Any]:
    return {
        "table": int(table),
        "feature": attribute_to_plain(bins.feature),
        "form": bins.form,
        "cuts": list(map(_cut_to_plain, bins.cuts)),
        "listed": bins.kind.python_to_text(bins.listed),
        "specials": bins.specials,
        "rows": bins.rows.astype(np.int64).tolist(),
        "weight": None if np.array_equal(bins.rows, bins.weight) else bins.weight.tolist(),
        "alpha": bins.alpha,
    }


def _bins_from_plain(plain: Mapping[str, Any]) -> tuple[int, Bins]:
    feature, form = attribute_from_plain(plain["feature"]), plain["form"]
    kind, cuts = (
        CountSchema([feature], None).type_of(0, form),
        list(map(_cut_from_plain, plain["cuts"])),
    )
    rows, weight = (
        np.array(own, float) for own in (plain["rows"], plain["weight"] or plain["rows"])
    )
    listed = kind.text_to_python(plain["listed"])
    return plain["table"], Bins(
        feature, form, kind, cuts, listed, plain["specials"], rows, weight, plain["alpha"]
    )


def _cut_to_plain(cut: Any) -> Any:
    return [type(cut).__name__, str(cut)] if type(cut).__name__ in CUT_TYPES else cut


def _cut_from_plain(cut: Any) -> Any:
    return CUT_TYPES[cut[0]](cut[1]) if isinstance(cut, list) else cut
