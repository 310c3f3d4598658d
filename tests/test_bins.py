"""Bins, weights of evidence and validation."""

import json
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import igspark
from tests.support import by_feature, customers, gain_of, stored


@pytest.fixture(scope="module")
def df(spark, tmp_path_factory):
    return stored(spark, tmp_path_factory.mktemp("bins") / "t", customers(6000))


def test_rates_and_weights_of_evidence(spark, tmp_path):
    x, y = (
        ["b"] * 100 + ["a"] * 100 + ["c"] * 50 + [None] * 48 + ["r1", "r2"],
        [1] * 60 + [0] * 40 + [1] * 10 + [0] * 140 + [1] * 10 + [0] * 40,
    )
    scores = igspark.score(stored(spark, tmp_path / "t", {"x": x, "y": y}), "y")
    bins, ones, zeros = (
        scores.bins("x"),
        np.array([10, 60, 0.5, 0.5, 10]),
        np.array([90, 40, 50.5, 2.5, 38]),
    )
    assert list(bins.index) == ["a", "b", "c", "(other)", "(missing)"]
    assert list(bins["rows"]) == [100, 100, 50, 2, 48] and bins["share"].sum() == pytest.approx(1)
    assert list(bins.loc["b", ["rate", "lift"]]) == pytest.approx([0.6, 0.6 / (80 / 300)])
    assert list(bins["woe"]) == pytest.approx(list(np.log(ones / 80 / (zeros / 220))))
    assert scores.to_pandas()["information_value"][0] == pytest.approx(bins["iv"].sum())


@pytest.mark.parametrize(
    "options", [{}, {"weight_col": "noise"}, {"binning": "monotone", "special_values": [0]}]
)
def test_information_value_is_the_sum_over_the_bins(df, options):
    df = df.selectExpr(
        "*", "timestamp_seconds(86400 * noise + 3600 * calls) AS moment", "age % 3 AS weak"
    )
    scores = igspark.score(df, "churned", rank_by="information_value", **options)
    rows = by_feature(scores)
    assert (
        rows["information_value"].is_monotonic_decreasing
        and rows.loc["moment", "reading"] == "hour"
    )
    for name, value in rows["information_value"].items():
        assert scores.bins(name)["iv"].sum() == pytest.approx(value, abs=1e-12), name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "label", "special"),
    [("as-published/heloc_dataset_v1", "RiskPerformance", [-9, -8, -7]), ("credit-g", "class", [])],
)
def test_optbinnings_numbers(spark, reference, name, label, special):
    from optbinning import OptimalBinning

    path = reference("adult")[0].replace("adult", name)
    rows, checked = pd.read_csv(path), 0
    numbers = rows.select_dtypes("number")
    cuts = {
        c: sorted(set(x[x >= 0].quantile([0.2, 0.5, 0.8], "lower") + 0.5))
        for c, x in numbers.items()
    }
    cuts = {name: [cut for cut in own if cut < rows[name].max()] for name, own in cuts.items()}
    scores = igspark.score(
        igspark.read(spark, path), label, cuts=cuts, special_values=special, positive="bad"
    )
    for feature, own in filter(lambda item: item[1], cuts.items()):
        codes = {str(value): value for value in special} or None
        fixed = {"user_splits": own, "user_splits_fixed": [True] * len(own)}
        peer = OptimalBinning(monotonic_trend=None, special_codes=codes, **fixed)
        theirs = peer.fit(rows[feature], rows[label].str.lower() == "bad").binning_table.build()[
            :-1
        ]
        theirs = theirs[theirs["Count"] > 0]
        if (theirs[["Event", "Non-event"]] > 0).all(axis=None):  # optbinning gives 0 otherwise
            assert list(scores.bins(feature)["woe"]) == pytest.approx(
                list(-theirs["WoE"]), abs=1e-9
            )
            assert by_feature(scores).loc[feature, "information_value"] == pytest.approx(
                theirs["IV"].sum(), abs=1e-9
            )
            checked += 1
    assert checked >= 0.7 * numbers.shape[1]


def test_cuts_and_special_values_are_exact_among_many_values(spark, tmp_path):
    rng, rows = np.random.default_rng(0), 90_000
    balance = np.where(rng.random(rows) < 0.002, -999, rng.normal(0, 2000, rows))
    y = rng.random(rows) < np.where(balance == -999, 0.6, 0.1)
    df = stored(
        spark,
        tmp_path / "t",
        {"balance": balance, "other": balance, "y": y, "s": np.arange(rows) % 2},
    )
    options = {
        "special_values": {"balance": [-999]},
        "cuts": {"balance": [1234.5678, -1000, 10**6]},
    }
    ordinary = np.searchsorted([-1000, 1234.5678, 10**6], balance[balance != -999])
    expected = [*np.bincount(ordinary, minlength=4), (balance == -999).sum()]
    for scores in (igspark.score(df, "y", **options), igspark.count(df, "y", **options).score()):
        assert list(scores.bins("balance")["rows"]) == expected
        assert scores.bins("balance").index[-1] == -999 and -999 not in scores.bins("other").index
        assert by_feature(scores).loc["balance", "cuts"] == [-1000, 1234.5678, 10**6]
    halves = igspark.score(df, "y", segment_by="s", **options)
    assert list(sum(halves.bins("balance", segment=s)["rows"] for s in (0, 1))) == expected


def test_monotone_bins_are_the_best_that_keep_the_rules(spark, tmp_path):
    rng = np.random.default_rng(3)
    x = np.repeat(np.arange(10) + 0.5, 400)
    y = (
        rng.random(4000)
        < np.array([0.5, 0.3, 0.45, 0.3, 0.35, 0.1, 0.25, 0.2, 0.05, 0.3])[x.astype(int)]
    )
    df = stored(spark, tmp_path / "t", {"x": x, "y": y})
    scores = igspark.score(df, "y", binning="monotone", bins=4, min_bin_share=0.15)

    def merit(cuts):
        bins = np.searchsorted(cuts, x)
        rates, sizes = pd.Series(y).groupby(bins).mean(), np.bincount(bins)
        is_sound = sizes.min() >= 600 and len({a < b for a, b in pairwise(rates)}) == 1
        return is_sound * (gain_of(bins, y) * 4000 - len(cuts))

    best = max((cuts for size in (1, 2, 3) for cuts in combinations(range(1, 10), size)), key=merit)
    assert scores.to_pandas()["cuts"][0] == list(best) and scores.to_pandas()["trend"][0] == "falls"


def test_the_positive_class(df):
    rarer, other = (igspark.score(df, "churned", **own) for own in ({}, {"positive": "FALSE"}))
    assert list(rarer.bins("age")["woe"]) == pytest.approx(list(-other.bins("age")["woe"]))
    assert [by_feature(own).loc["age", "trend"] for own in (rarer, other)] == ["rises", "falls"]
    many = igspark.score(df, "plan")
    assert list(many.bins("churned").columns) == [
        "rows",
        "share",
        "rate_basic",
        "rate_plus",
        "rate_pro",
    ]
    assert many.to_pandas()["information_value"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "maybe"}, "not a class"),
        ({"cuts": {"agee": [1]}}, "Did you mean 'age'"),
        ({"cuts": {"age": ["old"]}}, "not values of 'age'"),
        ({"cuts": {"plan": [1]}}, "holds text"),
        ({"special_values": [None]}, "can't hold None"),
        ({"label": "plan", "binning": "monotone"}, "two classes"),
        ({"label": "plan", "rank_by": "information_value"}, "two classes"),
    ],
)
def test_bad_options(df, options, message):
    with pytest.raises(igspark.IgsparkError, match=message):
        igspark.score(df, **{"label": "churned"} | options)


def period(seed, is_later, rows=20_000):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < (0.3 if is_later else 0.1)
    return {
        "steady": rng.normal(size=rows) + 0.6 * y,
        "city": pa.array(rng.integers(0, 40, rows) + 3 * y, mask=rng.random(rows) < 0.1).cast(
            pa.string()
        ),
        "moved": rng.normal(size=rows) + 0.6 * y + is_later,
        "faded": rng.normal(size=rows) + (0.6 - 0.35 * is_later) * y,
        "turned": rng.random(rows) < 0.4 + 0.2 * (y != is_later),
        "noise": rng.normal(size=rows),
        "y": y,
    }


def test_validation(spark, tmp_path, cli):
    train, later = (stored(spark, tmp_path / f"{n}.parquet", period(n, bool(n))) for n in (0, 1))
    checked = igspark.score(train, "y").validate(later)
    flags = dict(zip(checked["feature"], checked["flags"], strict=True))
    assert flags == {
        "steady": [],
        "city": [],
        "moved": ["shifted"],
        "faded": ["faded"],
        "turned": ["faded", "reversed"],
        "noise": [],
    }
    ceiling = by_feature(igspark.score(later, "y"))["heldout_gain"]
    assert checked.set_index("feature")["later_gain"]["steady"] == pytest.approx(
        ceiling["steady"], rel=0.12
    )
    shares = [np.bincount(period(n, bool(n))["turned"]) / 20_000 for n in (0, 1)]
    psi = ((shares[0] - shares[1]) * np.log(shares[0] / shares[1])).sum()
    assert checked.set_index("feature")["psi"]["turned"] == pytest.approx(psi)

    model = igspark.InfoGainSelector(
        inputCols=train.columns[:-1], labelCol="y", numTopFeatures=1
    ).fit(train)
    model.save(str(tmp_path / "m"))
    pd.testing.assert_frame_equal(
        igspark.InfoGainSelectorModel.load(str(tmp_path / "m")).scores.validate(later), checked
    )

    both = train.withColumn("t", F.lit(None)).union(later.withColumn("t", F.lit(1)))
    both.write.parquet(str(tmp_path / "both"))
    for arguments in (
        (tmp_path / "0.parquet", "--validate", tmp_path / "1.parquet"),
        (tmp_path / "both", "--exclude", "t", "--validate-where", "t = 1"),
    ):
        rows = json.loads(cli("score", *arguments, "--label", "y", "--format", "json").out)
        assert [row["later_gain"] for row in rows] == pytest.approx(list(checked["later_gain"]))
    assert "reversed: What it said" in cli("score", *arguments, "--label", "y").out
    with pytest.raises(igspark.IgsparkError, match="'noise' not found"):
        model.scores.validate(later.drop("noise"))


def test_a_new_overall_rate_costs_nothing(df):
    """With each positive row three times over, the bins are exactly right for the new rate."""
    more = df.union(df.where("churned")).union(df.where("churned"))
    checked = igspark.score(df, "churned", features="plan").validate(more)
    assert checked["later_gain"][0] == pytest.approx(
        by_feature(igspark.score(more, "churned")).loc["plan", "info_gain"], rel=1e-3
    )
