"""Result rows as CSV or JSON."""

import csv
import json
from io import StringIO
from typing import Any

import pandas as pd

from igspark.text import FORMULA_STARTS, plain


def to_json(rows: pd.DataFrame) -> str:
    records = [
        {name: plain(value) for name, value in row.items()} for row in rows.to_dict("records")
    ]
    return json.dumps(records, ensure_ascii=False, indent=1)


def to_csv(rows: pd.DataFrame) -> str:
    written = StringIO()
    writer = csv.writer(written, lineterminator="\r\n")
    writer.writerow(map(_cell, rows.columns))
    writer.writerows(map(_cell, row.values()) for row in rows.to_dict("records"))
    return written.getvalue().removesuffix("\n")


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps(plain(value), ensure_ascii=False)
    return (
        f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else plain(value)
    )
