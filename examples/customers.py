"""Writes customers.parquet, the made-up table that the manual uses. What drives churn is known."""

import numpy as np
import pandas as pd

ROWS = 20_000
rng = np.random.default_rng(0)

month = rng.integers(1, 13, ROWS)
plan = rng.choice(["basic", "plus", "pro"], ROWS, p=[0.5, 0.3, 0.2])
tenure_days = rng.gamma(2, 400, ROWS).round()
calls = rng.poisson(1.2, ROWS)
has_record = rng.random(ROWS) > 0.08
campaign, has_app, paperless = rng.random((3, ROWS)) < 0.5

log_odds = (
    -2.6
    + 1.1 * (plan == "basic")
    - tenure_days / 900
    + 0.35 * calls
    + 1.0 * ~has_record
    + 0.9 * (has_app != paperless)  # neither matters alone
    - 1.0 * campaign * (month <= 9)  # it stopped working in October
)
churned = rng.random(ROWS) < 1 / (1 + np.exp(-log_odds))

pd.DataFrame(
    {
        "customer_id": [f"C{number:06}" for number in rng.permutation(ROWS)],
        "month": month,
        "plan": plan,
        "tenure_days": tenure_days,
        "tenure_months": tenure_days // 30,  # a near-copy
        "calls": calls,
        "balance": np.where(has_record, rng.normal(0, 800, ROWS).round(2), -999),
        "campaign": campaign,
        "has_app": has_app,
        "paperless": paperless,
        "postcode": [f"P{number:03}" for number in rng.integers(0, 900, ROWS)],  # noise
        "refund": 25.0 * (churned & (rng.random(ROWS) < 0.6)),  # paid after they left: a leak
        "churned": churned,
    }
).to_parquet("customers.parquet")
