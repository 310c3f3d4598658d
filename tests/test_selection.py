import numpy as np
import pytest

import igspark
from tests.support import DATASETS, customers, gain_of, jobs_of, stored


@pytest.mark.parametrize("method", ["mrmr", "jmi", "cmim"])
def test_picks_equal_prazniks(spark, reference, method):
    checked = 0
    for path, expected in map(reference, DATASETS):
        if "selection" in expected:
            df = igspark.read(spark, path)
            picked = igspark.select(
                df, expected["label"], 10, method, rank_by="info_gain", categorical="*"
            )
            assert picked.features == expected["selection"][method]
            assert list(picked.to_pandas()["criterion"]) == pytest.approx(
                expected["selection_scores"][method], abs=1e-9
            )
            checked += 1
    assert checked >= 3


@pytest.fixture(scope="module")
def columns():
    rng, rows = np.random.default_rng(0), 4000
    left, right = rng.integers(0, 2, rows), rng.choice(["u", "v"], rows)
    y = left ^ (right == "u")
    hint = y + rng.normal(size=rows).round(1)
    weak = np.where(rng.random(rows) < 0.2, y, rng.integers(0, 2, rows))
    return {
        "left": left,
        "right": right,
        "hint": hint,
        "twin": hint * 2,
        "weak": weak,
        "id": np.arange(rows).astype(str),
        "same": np.ones(rows, int),
        "y": y,
    }


@pytest.fixture(scope="module")
def df(spark, tmp_path_factory, columns):
    return stored(spark, tmp_path_factory.mktemp("selection") / "t", columns)


@pytest.mark.parametrize("change", [lambda df: df, lambda df: df.coalesce(1)])
def test_jmi_finds_the_other_half_of_an_xor(df, in_tasks, change):
    picked = igspark.select(change(df), "y", k=2, method="jmi", keep=["left"])
    assert picked.features == ["left", "right"]
    assert picked.to_pandas()["criterion"][1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("method", ["mrmr", "jmi", "cmim"])
def test_no_copy_identifier_or_constant_is_picked(df, method):
    picked = igspark.select(df, "y", k=7, method=method)
    assert picked.features[0] == "hint" and set(picked.features) == {
        "hint",
        "weak",
        "left",
        "right",
    }
    assert all(
        reason in picked.notices[-1]
        for reason in ("4 of the 7", "identifiers", "constant", "copies")
    )


def test_numeric_features_are_binned_as_in_scoring(df, columns):
    picked = igspark.select(
        df, "y", k=2, method="mrmr", rank_by="info_gain", features=["hint", "weak"]
    )
    bins = np.searchsorted(picked.scores.to_pandas()["cuts"][0], columns["hint"])
    expected = gain_of(columns["weak"], columns["y"]) - gain_of(columns["weak"], bins)
    assert picked.to_pandas()["criterion"][1] == pytest.approx(expected, abs=1e-9)


def test_top_picks_nothing_that_scores_zero(df):
    picked = igspark.select(df, "y", k=7, exclude=["left", "right"], keep="same")
    assert picked.features == ["same", "hint", "twin", "weak"]
    assert igspark.select(df, "y", k=1, rank_by="info_gain").features == ["id"]


def test_one_pass_per_pick(df, in_tasks):
    one_pass = jobs_of(df.sparkSession, lambda: igspark.score(df, "y"))
    assert (
        jobs_of(df.sparkSession, lambda: igspark.select(df, "y", k=3, method="cmim"))
        == 3 * one_pass
    )


def test_a_leak_warns_by_name(spark, tmp_path):
    df = stored(spark, tmp_path / "t", customers(500)).selectExpr("*", "NOT churned AS stayed")
    with pytest.warns(UserWarning, match="'stayed'"):
        igspark.select(df, "churned", k=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "jmi", "rank_by": "gain_ratio"}, "rank_by must be"),
        ({"k": 0}, "at least 1"),
        ({"keep": ["lefd"]}, "Did you mean 'left'"),
        ({"k": 1, "keep": ["left", "right"]}, "more than"),
        ({"segment_by": "left"}, "segment_by"),
    ],
)
def test_bad_input(df, options, message):
    with pytest.raises(igspark.IgsparkError, match=message):
        igspark.select(df, "y", **options)


@pytest.mark.parametrize("method", ["jmi", "mrmr"])
def test_pairs_with_an_id(df, columns, in_tasks, method):
    picked = igspark.select(df, "y", 2, method, rank_by="info_gain", features=["id", "weak"])
    whole, weak = gain_of(columns["y"], columns["y"]), columns["weak"]
    expected = whole if method == "jmi" else gain_of(weak, columns["y"]) - gain_of(weak, weak)
    assert picked.to_pandas()["criterion"][1] == pytest.approx(expected, abs=1e-9)
