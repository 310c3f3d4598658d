"""A selector's scores as JSON holds them, without the tables behind them."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pandas as pd
import pyarrow as pa

from igspark.counting.schema import FLOAT, Attribute, CountSchema, Slots
from igspark.scoring.scores import Scores

CUT_TYPES: dict[str, Callable[[str], Any]] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "Decimal": Decimal,
}


def scores_to_plain(scores: Scores) -> dict[str, Any]:
    """The rows go as Parquet, since a million of them as Python's lists would fill the driver."""
    cuts = [
        json.dumps(list(map(_cut_to_plain, own))) if own else "[]" for own in scores.rows["cuts"]
    ]
    rows = scores.rows.assign(cuts=cuts).to_parquet(compression="zstd", index=False)
    plain = {"label": scores.schema.label_name, "rank_by": scores.rank_by}
    if isinstance(slots := scores.schema.features, Slots):
        plain["slots"] = json.dumps([slots.vector, slots.size, list(slots.named.items())])
    return plain | {"rows": b64encode(rows).decode()}


def scores_from_plain(plain: Mapping[str, Any]) -> Scores:
    if "columns" in plain:  # version 1
        rows = pd.DataFrame(plain["columns"]).sort_values("rank")
    else:
        rows = pd.read_parquet(pa.BufferReader(b64decode(plain["rows"])))
        rows = rows.assign(cuts=rows["cuts"].map(json.loads), flags=rows["flags"].map(list))
    rows["cuts"] = [list(map(_cut_from_plain, own)) for own in rows["cuts"]]
    features: Any = [Attribute(name, FLOAT) for name in rows["feature"]]
    if "slots" in plain:
        vector, size, named = json.loads(plain["slots"])
        features = Slots(vector, size, dict(named))
    return Scores(rows, CountSchema(features, Attribute(plain["label"], FLOAT)), plain["rank_by"])


def _cut_to_plain(cut: Any) -> Any:
    return [type(cut).__name__, str(cut)] if type(cut).__name__ in CUT_TYPES else cut


def _cut_from_plain(cut: Any) -> Any:
    return CUT_TYPES[cut[0]](cut[1]) if isinstance(cut, list) else cut
