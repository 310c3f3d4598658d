"""The example job, and its results."""

from datetime import date
from pathlib import Path

import pandas as pd

from tests.support import ROOT

DAILY = (ROOT / "conf" / "daily.toml").read_text()
PLAIN = DAILY.replace('segment_by = ["country"]', "")
INPUT, OUTPUT = Path("warehouse/customers"), Path("warehouse/churn_scores")
HISTORY = Path("warehouse/churn_counts/churn")


def results(day=None):
    rows = pd.read_parquet(OUTPUT)
    return (
        rows if day is None else rows[rows["run_date"] == date(2027, 1, day)].set_index("feature")
    )
