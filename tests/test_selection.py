from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_mutual_info_score

import igspark
from tests.support import DATASETS, by_feature, customers, gain_of, jobs_of, stored, through_jvm


@pytest.mark.parametrize("method", ["mrmr", "jmi", "cmim"])
@pytest.mark.slow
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
    hint = (y + rng.normal(size=rows)).round(1)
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


@pytest.mark.parametrize("change", [lambda df: df, through_jvm])
def test_jmi_finds_the_other_half_of_an_xor(df, in_tasks, change):
    picked = igspark.select(change(df), "y", 2, "jmi", ["left"], rank_by="adjusted_gain")
    assert picked.features == ["left", "right"]
    assert picked.to_pandas()["criterion"][1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("method", ["jmi", "cmim"])
def test_two_numbers_that_matter_only_together(spark, tmp_path, method):
    rng, rows = np.random.default_rng(1), 5000
    columns = {f"x{n}": rng.normal(size=rows) for n in range(22)}
    y = (columns["x3"] * columns["x17"] > 0) ^ (rng.random(rows) < 0.2)
    columns |= {
        "like_x3": columns["x3"] + rng.normal(size=rows) / 3,
        "hint": rng.normal(size=rows) + y / 2,
    }
    df = stored(spark, tmp_path / "t", columns | {"y": y})
    for k in ("auto", 10):
        assert set(igspark.select(df, "y", k, method).features) == {"x3", "x17", "hint"}
    assert igspark.select(df, "y", 1, method).features == ["hint"]


@pytest.mark.parametrize("rank_by", ["heldout_gain", "adjusted_gain"])
@pytest.mark.parametrize("method", ["mrmr", "jmi", "cmim"])
def test_no_copy_identifier_or_constant_is_picked(df, method, rank_by):
    picked = igspark.select(df, "y", 7, method, exclude=["left", "right"], rank_by=rank_by)
    assert picked.features == ["hint", "weak"]
    assert picked.passed_over()[["feature", "redundant_with"]].values.tolist() == [["twin", "hint"]]
    reasons = ("2 of the 7", "identifiers", "constant", "add nothing")
    assert all(reason in picked.notices[-1] for reason in reasons)


def test_shared_gaps_do_not_make_mrmr_prefer_noise(spark, tmp_path):
    rng, rows = np.random.default_rng(0), 20_000
    real, gap = rng.normal(size=(3, rows)), rng.random(rows) < 0.06
    columns = {f"real{n}": pa.array(own, mask=gap) for n, own in enumerate(real)}
    columns |= {f"noise{n}": rng.normal(size=rows) for n in range(5)}
    df = stored(
        spark, tmp_path / "t", columns | {"y": real.sum(axis=0) + 3 * rng.normal(size=rows) > 0}
    )
    assert sorted(igspark.select(df, "y", 4, "mrmr").features) == ["real0", "real1", "real2"]


@pytest.mark.parametrize("method", ["top", "cmim"])
def test_auto_stops_at_noise_and_at_more_of_the_same(spark, tmp_path, method):
    rng, rows = np.random.default_rng(0), 20_000
    causes = rng.normal(size=(4, rows))
    y = np.array([1, 0.6, 0.4, 0.2]) @ causes + rng.logistic(size=rows) > 1
    columns = {
        f"cause{n}_{m}": causes[n] + m * rng.normal(size=rows) / 20
        for n in range(4)
        for m in range(5)
    }
    columns |= {f"noise{n}": rng.normal(size=rows) for n in range(60)}
    picked = igspark.select(stored(spark, tmp_path / "t", columns | {"y": y}), "y", "auto", method)
    families = [name.partition("_")[0] for name in picked.features]
    assert families == [f"cause{n}" for n in range(4) for _ in range(5 if method == "top" else 1)]
    assert all(a[:6] == b[:6] for a, _, b in picked.passed_over().values)
    assert len(picked.passed_over()) == 20 - len(families)


@pytest.mark.parametrize("options", [{}, {"count_col": "n"}])
def test_pairs_equal_plain_calculations(spark, tmp_path, in_tasks, options):
    rng, rows = np.random.default_rng(2), 3000
    a, b, c = (rng.integers(0, size, rows) for size in (2, 5, 7))
    y, n = (a + b + (rng.random(rows) < 0.3)) % 3, rng.integers(1, 3, rows) ** len(options)
    columns = {
        "a": a,
        "b": b.astype(str),
        "c": np.where(c == 0, None, c + b // 3),
        "twin": 9 - b,
        "d": a ^ (c % 2),
    }
    df = stored(
        spark,
        tmp_path / "t",
        columns | {"y": y} | dict.fromkeys(options.values(), n),
        row_group_size=700,
    )
    found = igspark.pairs(df, "y", **options).to_pandas()
    assert list(found.columns) == ["first", "second", "overlap", "synergy"] and len(found) == 10
    assert {*found.iloc[0, :2]} in ({"a", "b"}, {"a", "twin"})

    codes = {name: np.repeat(pd.factorize(own)[0] + 1, n) for name, own in columns.items()}
    texts = {
        f"{one} {other}": (10 * codes[one] + codes[other]).astype(str)
        for one in codes
        for other in codes
    }
    joint = by_feature(
        igspark.score(
            stored(spark, tmp_path / "u", texts | {"y": np.repeat(y, n)}), "y", categorical="*"
        )
    )
    for first, second, overlap, synergy in found.values:
        gains = joint.loc[
            [f"{first} {second}", f"{first} {first}", f"{second} {second}"], "heldout_gain"
        ]
        assert synergy == pytest.approx(gains @ [1, -1, -1], abs=1e-9)
        assert overlap == pytest.approx(
            max(0, adjusted_mutual_info_score(codes[first], codes[second])), abs=1e-6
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


def test_one_pass_for_all_pairs_or_one_for_each_pick(df, in_tasks):
    one_pass = jobs_of(df.sparkSession, lambda: igspark.score(df, "y"))
    for passes, rank_by in ((2, "heldout_gain"), (3, "info_gain")):
        picking = partial(igspark.select, df, "y", 3, "cmim", rank_by=rank_by)
        assert jobs_of(df.sparkSession, picking) == passes * one_pass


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
