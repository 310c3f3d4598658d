"""Against textbooks, Weka, praznik and scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import hypergeom

import igspark
from tests.support import DATASETS, by_feature, stored

TEXTBOOK = Path(__file__).parent / "textbook"


@pytest.mark.parametrize("name", ["loans", "marine", "perfect-split", "play", "tennis"])
def test_textbook(spark, name):
    expected = json.loads((TEXTBOOK / f"{name}.json").read_text())
    scores = by_feature(
        igspark.score(igspark.read(spark, TEXTBOOK / f"{name}.csv"), expected["label"])
    )
    assert set(scores.index) == set(expected["features"])
    for feature, measures in expected["features"].items():
        for measure, value in measures.items():
            assert scores.loc[feature, measure] == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("missing", ["value", "merge"])
@pytest.mark.parametrize(
    ("name", "answers"),
    [*((n, n) for n in DATASETS), ("as-published/bank", None), ("as-published/titanic", "titanic")],
)
def test_weka(spark, reference, name, answers, missing):
    path, expected = reference(name, answers)
    kinds = {kind: expected[kind] for kind in ("categorical", "numeric")}
    scores = by_feature(
        igspark.score(igspark.read(spark, path), expected["label"], missing=missing, **kinds)
    )
    for feature, known in expected["features"].items():
        row, weka = scores.loc[feature], known["merge"] if missing == "merge" else known
        assert row["rows"] == expected["rows"]
        if feature == "fnlwgt":  # the one column with over 4,096 values
            assert row["info_gain"] == pytest.approx(weka["info_gain"], abs=1e-3)
            continue
        for measure in ("info_gain", "gain_ratio", "symmetric_uncertainty"):
            assert row[measure] == pytest.approx(weka[measure], abs=1e-9), (feature, measure)
        assert row["cuts"] == pytest.approx(known.get("cuts", []), abs=1e-9)
        if missing == "value" and "expected_gain" in known:
            assert row["gini_gain"] == pytest.approx(known["gini_gain"], abs=1e-9)
            adjusted = max(0, known["info_gain"] - known["expected_gain"])
            assert row["adjusted_gain"] == pytest.approx(adjusted, abs=1e-6)


@pytest.mark.parametrize(("values", "rare"), [(3, 0.5), (120, 0.5), (110, 0.01), (2000, 0.2)])
def test_chance_is_the_hypergeometric_expectation(spark, tmp_path, values, rare):
    rng, rows = np.random.default_rng(values), 20_000
    x = rng.integers(0, values, rows)
    y = rng.random(rows) < rare * (0.2 + 1.6 * (x % 2))
    row = (
        igspark.score(stored(spark, tmp_path / "t", {"x": x, "y": y}), "y", categorical="x")
        .to_pandas()
        .iloc[0]
    )
    chance = 0
    for a, times in zip(*np.unique(np.bincount(x), return_counts=True), strict=True):
        for b in np.bincount(y):
            n = np.arange(1, min(a, b) + 1)
            chance += (
                times * (hypergeom.pmf(n, rows, b, a) * n / rows * np.log2(rows * n / a / b)).sum()
            )
    assert row["adjusted_gain"] > 0
    assert row["info_gain"] - row["adjusted_gain"] == pytest.approx(chance, abs=5e-7)


def test_entropy_and_gini():
    assert igspark.measures.entropy([9, 6]) == pytest.approx(0.9709505944546688)
    assert igspark.measures.gini([0.6, 0.4]) == pytest.approx(0.48)
    assert igspark.measures.entropy([5, 0]) == 0
    with pytest.raises(igspark.IgsparkError, match="negative"):
        igspark.measures.entropy([1, -1])


def test_public_names():
    assert igspark.__all__ == [
        *("Counts", "IgsparkError", "InfoGainSelector", "InfoGainSelectorModel", "InfoGainTree"),
        *(
            "InfoGainTreeModel",
            "Pairs",
            "Scores",
            "Selection",
            "count",
            "measures",
            "pairs",
            "read",
            "score",
            "select",
        ),
    ]
    assert all(getattr(igspark, name) for name in igspark.__all__)
