"""Held-out gain against literal loops, and the rankings that it is there to get right."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import igspark
from tests.oracle import ALPHAS, leave_one_out
from tests.support import assert_same_scores, by_feature, customers, gain_of, setting, stored


def flagged(scores, flag):
    return {name for name, own in by_feature(scores)["flags"].items() if flag in own}


@pytest.mark.parametrize("seed", range(6))
def test_it_equals_a_leave_one_out_loop(spark, tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows, classes = [15, 60, 300][seed % 3], 2 + seed // 2
    y = np.append(rng.integers(0, classes, rows - 1), classes * (seed % 2))  # maybe a lone class
    columns = {
        f"x{values}": pa.array(
            np.char.add(
                "v", np.where(rng.random(rows) < 0.5, y, rng.integers(0, values, rows)).astype(str)
            ),
            mask=rng.random(rows) < 0.1,
        )
        for values in (2, 7, 40)
    }
    df = stored(spark, tmp_path / "t", columns | {"y": y})
    with (
        setting(spark, "spark.igspark.driverRows", 50_000 * (seed % 2)),
        setting(spark, "spark.sql.adaptive.enabled", "false"),  # values in many shares
    ):
        scores = by_feature(igspark.score(df, "y", categorical="*"))
    for name, values in columns.items():
        bits = leave_one_out(values.to_pylist(), y)
        bits = bits[:, bits.mean(axis=0).argmax()]
        assert scores.loc[name, "heldout_gain"] == pytest.approx(max(bits.mean(), 0), abs=1e-9)
        assert scores.loc[name, "heldout_error"] == pytest.approx(
            bits.std(ddof=1) / rows**0.5, abs=1e-9
        )


def test_a_number_gets_its_best_reading_less_the_price_of_choosing(spark, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.permutation(np.arange(256) + 0.5)
    y = rng.random(256) < np.where(x // 64 == 2, 0.8, 0.2)
    scores = igspark.score(
        stored(spark, tmp_path / "t", {"x": x, "y": y}), "y", binning="quantile", bins=2
    )
    best = max(leave_one_out(x // width, y).mean(axis=0).max() for width in 2 ** np.arange(8))
    (row,) = scores.to_pandas().itertuples()
    assert (row.heldout_gain, row.reading) == (
        pytest.approx(best - np.log2(8) / 2 / 256),
        "bins",
    )


def test_fresh_rows_save_what_it_says_within_two_errors(spark, tmp_path):
    rng, rows, rates = np.random.default_rng(0), 2000, np.linspace(0.1, 0.5, 8)
    x = rng.integers(0, 8, (200, rows))
    y = rng.random(x.shape) < rates[x]
    columns = {"trial": np.repeat(np.arange(200), rows), "x": x.ravel().astype(str), "y": y.ravel()}
    scores = igspark.score(
        stored(spark, tmp_path / "t", columns), "y", segment_by="trial", categorical="x"
    )
    within = []
    for row, own, labels in zip(scores.to_pandas().itertuples(), x, y, strict=True):
        rate = labels.mean()
        fitted = (np.bincount(own, labels) + 8 * rate) / (np.bincount(own) + 8)
        saves = rates * np.log2(fitted / rate) + (1 - rates) * np.log2((1 - fitted) / (1 - rate))
        within.append(abs(saves.mean() - row.heldout_gain) <= 2 * row.heldout_error)
    assert np.mean(within) >= 0.9


def test_weak_numbers_lead_noise_with_many_values(spark, tmp_path):
    rng, rows = np.random.default_rng(0), 1000
    y = rng.random(rows) < 0.3
    real = {f"real{n}": rng.normal(size=rows) + 0.35 * y for n in range(20)}
    noise = {f"noise{n}": rng.integers(0, 5 + 20 * n, rows).astype(str) for n in range(10)}
    scores = igspark.score(stored(spark, tmp_path / "t", real | noise | {"y": y}), "y")
    assert set(scores.top(12)) <= set(real) and len(flagged(scores, "chance") & set(noise)) >= 9
    assert set(by_feature(scores).loc[scores.top(10), "trend"]) == {"rises"}


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_flag_leads_noise_of_900_values(spark, tmp_path, seed):
    rng, rows = np.random.default_rng(seed), 5000
    y = rng.random(rows) < 0.2
    columns = {f"n{n}": np.char.add("v", rng.integers(0, 900, rows).astype(str)) for n in range(10)}
    df = stored(spark, tmp_path / "t", columns | {"flag": rng.random(rows) < 0.4 + 0.1 * y, "y": y})
    picked = igspark.select(df, "y", k=5)
    assert picked.features == ["flag"] and len(flagged(picked.scores, "chance")) >= 8


def test_a_column_is_read_the_same_however_it_is_stored(spark, tmp_path):
    rng, rows = np.random.default_rng(0), 110_000
    branch, is_zero = rng.integers(0, 300, rows), rng.random(rows) < 0.05
    income = rng.lognormal(10, 0.5, rows).round(2)
    hour = rng.integers(0, 24, rows)
    odds = (
        0.35 * rng.normal(size=300)[branch] + 1.4 * is_zero - np.log(income / 22_000) + (hour < 5)
    )
    moment = (
        16 * 10**8
        + 86_400 * rng.integers(0, 700, rows)
        - 44_800
        + 3600 * hour
        + rng.integers(0, 3600, rows)
    )
    columns = {
        "branch": branch,
        "branch_double": pa.array(1.0 * branch),
        "branch_digits": branch.astype(str),
        "branch_text": np.char.add("b", branch.astype(str)),
        "amount": rng.normal(size=rows) * ~is_zero,
        "is_zero": is_zero,
        "income": income,
        "income_text": np.where(np.arange(rows) == 7, "N/A", income.astype(str)),
        "moment": pa.array(moment, pa.timestamp("s", "UTC")).cast(pa.timestamp("us", "UTC")),
        "hour": np.char.add("h", hour.astype(str)),
        "y": rng.random(rows) < 1 / (1 + np.exp(4.4 - odds)),
    }
    df = stored(spark, tmp_path / "t", columns)
    with setting(spark, "spark.sql.session.timeZone", "GMT+5:30"):
        shifted = df.withColumn("moment", F.expr("moment - INTERVAL 330 MINUTES"))
        igspark.count(shifted, "y").write(tmp_path / "c")
        rankings = igspark.score(shifted, "y"), igspark.Counts.read(spark, tmp_path / "c").score()
    for rows in map(by_feature, rankings):
        assert not any("identifier" in own or "chance" in own for own in rows["flags"])
        for name, plain in [("amount", "is_zero"), ("income_text", "income"), ("moment", "hour")]:
            assert rows.loc[name, "heldout_gain"] == pytest.approx(
                rows.loc[plain, "heldout_gain"], rel=0.06
            )
        branches = rows.filter(like="branch", axis=0)
        assert set(branches["kind"]) == {"categorical"} and branches["info_gain"].std() < 1e-12
        assert list(branches["heldout_gain"]) == pytest.approx(
            [branches["heldout_gain"].max()] * 4, rel=0.03
        )
        assert rows.loc["income_text", ["kind", "trend", "missing"]].tolist() == [
            "numeric",
            "falls",
            1,
        ]
        assert rows.loc["moment", "reading"] == "hour"
    assert by_feature(igspark.score(df, "y", numeric="moment")).loc["moment", "reading"] == "bins"


def test_a_steady_weak_effect_is_steady_in_every_segment(spark, tmp_path):
    rng, rows = np.random.default_rng(0), 160_000
    y = rng.random(rows) < 0.1
    columns = {"x": rng.normal(size=rows) + 0.16 * y, "quarter": np.arange(rows) % 8, "y": y}
    rows = igspark.score(
        stored(spark, tmp_path / "t", columns), "y", segment_by="quarter"
    ).to_pandas()
    assert (
        abs(rows["heldout_gain"] - rows["heldout_gain"].mean()) < 3 * rows["heldout_error"]
    ).all()
    assert (rows["heldout_gain"] > 0.0003).all()


@pytest.fixture(scope="module")
def snapshots():
    rng, people = np.random.default_rng(0), 5000
    driver, who = rng.normal(size=people), np.tile(np.arange(people), 28)
    return who, {
        "random": rng.random(people)[who],
        "city": np.char.add("c", rng.integers(0, 400, people).astype(str))[who],
        "driver": (driver > 0)[who],
        "income": np.exp(11 + driver / 9 + rng.normal(size=people) / 5).astype(int)[who],
        "y": (rng.random(people) < 0.2 + 0.15 * (driver > 0))[who],
    }


@pytest.mark.parametrize("key", ["text", "serial", "sparse", "named"])
@pytest.mark.slow
def test_snapshots_of_one_customer_are_not_new_rows(spark, tmp_path, snapshots, key):
    who, columns = snapshots
    keys = {"serial": who, "sparse": np.random.default_rng(1).integers(0, 10**12, 5000)[who]}
    df = stored(
        spark, tmp_path / "t", columns | {"key": keys.get(key, np.char.add("k", who.astype(str)))}
    )
    scores = igspark.score(df, "y", **{"entity_col": "key"} if key == "named" else {})
    assert scores.top(2) == ["driver", "income"] and not flagged(scores, "leak")
    assert flagged(scores, "chance") >= {"random", "city"}
    assert flagged(scores, "identifier") == (set() if key == "named" else {"key"})
    one_day = by_feature(igspark.score(df.limit(5000), "y")).loc["driver"]
    assert by_feature(scores).loc["driver", "heldout_error"] == pytest.approx(
        one_day["heldout_error"], rel=0.2
    )
    if key == "named":
        igspark.count(df, "y", entity_col="key").write(tmp_path / "c")
        again = by_feature(igspark.Counts.read(spark, tmp_path / "c").score()).loc[
            ["driver", "city"]
        ]
        assert_same_scores(again, by_feature(scores).loc[["driver", "city"]].drop(columns="rank"))
    else:
        assert "'key' share their label" in scores.notices[0]


def test_an_entitys_rows_are_predicted_from_the_other_folds(spark, tmp_path):
    rng = np.random.default_rng(0)
    who = rng.integers(0, 60, 400)
    x, y = (who % 3).astype(str), rng.random(400) < 0.2 + 0.25 * (who % 3)
    df = stored(spark, tmp_path / "t", {"who": who, "twin": who, "x": x, "y": y})
    options = {"entity_col": "who", "categorical": ["x", "twin"]}
    cells = igspark.count(df, "y", **options).to_spark().where("feature = 'twin'").collect()
    fold = pd.Series({int(row.value): row.fold for row in cells})[who].to_numpy()
    bits = []
    for row in range(400):
        others = fold != fold[row]
        prior, alike = (y[others] == y[row]).mean(), y[others & (x == x[row])]
        bits.append(
            np.log2(((alike == y[row]).sum() + ALPHAS * prior) / (len(alike) + ALPHAS) / prior)
        )
    gains = by_feature(igspark.score(df, "y", **options))["heldout_gain"]
    assert dict(gains) == pytest.approx({"x": np.mean(bits, axis=0).max(), "twin": 0}, abs=1e-9)


@pytest.mark.parametrize("options", [{"weight_col": "noise"}, {"missing": "merge"}])
def test_weights_and_merging_scale_it(spark, tmp_path, options):
    columns = customers(500)
    columns["plan"] = np.where(columns["calls"] == 0, None, columns["plan"])
    df = stored(spark, tmp_path / "t", columns)
    row = by_feature(igspark.score(df, "churned", **options)).loc["plan"]
    share = leave_one_out(columns["plan"], columns["churned"]).mean(axis=0).max() / gain_of(
        columns["plan"], columns["churned"]
    )
    assert row["heldout_gain"] == pytest.approx(row["info_gain"] * share, abs=1e-9)


@pytest.mark.parametrize("rows", [900, 6000, 120_000])
def test_a_row_number_is_an_identifier_and_an_amount_is_not(spark, tmp_path, rows):
    rng = np.random.default_rng(0)
    y = rng.random(rows) < np.where(np.arange(rows) < rows / 2, 0.1, 0.5)
    columns = {
        "row": np.arange(rows),
        "with_gaps": np.cumsum(rng.geometric(0.7, rows)),
        "digits": (np.arange(rows) + 1000).astype(str),
        **{f"amount{n}": rng.lognormal(n + y / 2, 1).astype(int) for n in range(3, 20, 2)},
    }
    picked = igspark.select(stored(spark, tmp_path / "t", columns | {"y": y}), "y", k=20)
    assert flagged(picked.scores, "identifier") == {"row", "with_gaps", "digits"}
    assert all(name.startswith("amount") for name in picked.features)


def test_nobodys_own_value_is_kept_or_shown(spark, tmp_path, caplog):
    rng, rows = np.random.default_rng(0), 20_020
    who = np.append(np.repeat(np.arange(5000), 4), [0] * 20)
    y, is_blank = (rng.random(5000) < 0.3)[who], rng.random(rows) < 0.6
    emails = np.char.add(np.arange(rows).astype(str), "@private.example")
    numbers = {
        "account": rng.choice(9 * 10**8, rows, replace=False) + 10**8,
        "salary": np.where(rng.random(rows) < 0.85, 0, rng.lognormal(11 + y / 4, 0.3).round(2)),
        "wage": np.where(np.arange(rows) < 3000, rng.lognormal(12 + y / 4, 0.3).astype(int), None),
        "spelled": rng.lognormal(11 + y / 4, 0.3).round(2).astype(str),
    }
    texts = {
        "email": np.where(is_blank, "", emails),
        "null_email": np.where(is_blank, None, emails),
        "customer": np.char.add(who.astype(str), "-private"),
        "few": np.where(np.arange(rows) < 200, emails, None),
    }
    df = stored(spark, tmp_path / "t", numbers | texts | {"y": y})
    scores = igspark.score(df, "y")
    assert flagged(scores, "identifier") == {*texts, "account"}

    igspark.count(df, "y").write(tmp_path / "c")
    cells = pd.read_parquet(tmp_path / "c")
    selector = igspark.InfoGainSelector(
        inputCols=df.columns[:-1], labelCol="y", outputCol="v", keep=list(texts)
    )
    model = selector.fit(df)
    said = [
        scores.to_html(),
        *map(scores.explain, texts),
        caplog.text,
        str(model.getOrDefault("fitted")),
    ]
    assert not any("private" in text for text in [*said, *cells["value"].dropna()])
    for name, values in numbers.items():
        own = cells[cells["feature"].str.startswith(name, na=False)]
        edges = set(pd.concat([own["value"], own["value_high"]]).dropna().astype(float))
        assert len(edges & set(pd.Series(values).dropna().astype(float)) - {0}) <= 3, name
    stored_gains = by_feature(igspark.Counts.read(spark, tmp_path / "c").score())["info_gain"]
    expected = by_feature(scores).loc[["salary", "wage", "spelled"], "info_gain"]
    assert dict(stored_gains) == pytest.approx(dict(expected), abs=1e-4)


def test_leaks(spark, tmp_path):
    rng, rows = np.random.default_rng(0), 8000
    y = rng.random(rows) < 0.02
    columns = {
        "case": np.where(y, np.char.add("case", np.arange(rows).astype(str)), None),
        "recovered": rng.lognormal(5, 1, rows) * (y & (rng.random(rows) < 0.4)),
        "reminders": rng.poisson(0.4 + 4.6 * y),
        "honest": rng.normal(size=rows) + 0.6 * y,
        "named": np.arange(rows),
    }
    scores = igspark.score(
        stored(spark, tmp_path / "t", columns | {"y": y}), "y", categorical="named"
    )
    assert flagged(scores, "leak") == {"case", "recovered", "reminders"}
    assert flagged(scores, "identifier") == {"case"}

    df = stored(
        spark,
        tmp_path / "u",
        {
            "count": rng.poisson(np.where(y := rng.random(rows) < 0.3, 7, 2)),
            "next": rng.normal(size=rows) + 0.4 * y,
            "y": y,
        },
    )
    assert flagged(igspark.score(df, "y"), "leak") == {"count"}


def test_no_leak_in_honest_tables(spark, reference):
    folder = reference("adult")[0].removesuffix("adult.csv")
    labels = {
        "adult": "income",
        "credit-g": "class",
        "as-published/bank": "y",
        "as-published/heloc_dataset_v1": "RiskPerformance",
    }
    for name, label in labels.items():
        scores = igspark.score(igspark.read(spark, f"{folder}{name}.csv"), label)
        assert not flagged(scores, "leak") and not flagged(scores, "identifier"), name


def test_labels_that_are_not_classes(spark, tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "price": rng.lognormal(5, 0.5, 800).astype(int) * 1000,
        "share": rng.random(800),
        "x": rng.random(800),
    }
    df = stored(spark, tmp_path / "t", columns)
    for rows, label in ((df, "price"), (df.limit(20), "share")):
        with pytest.raises(igspark.IgsparkError, match="label_bins"):
            igspark.score(rows, label)
    labels = ["high", "high.", "low", "low", "high", "high.", "lone"]
    notices = igspark.score(stored(spark, tmp_path / "u", {"x": [1] * 7, "y": labels}), "y").notices
    assert (
        "'high' and 'high.'" in notices[-2] and "one row" in notices[-1] and "'lone'" in notices[-1]
    )


@pytest.mark.parametrize("kind", ["2", "40", "900", "number", "whole"])
@pytest.mark.slow
def test_most_noise_is_flagged_chance(spark, tmp_path, kind):
    rng, rows = np.random.default_rng(0), 3000
    makers = {"number": lambda: rng.normal(size=rows), "whole": lambda: rng.integers(0, 8, rows)}
    make = makers.get(kind, lambda: np.char.add("v", rng.integers(0, int(kind), rows).astype(str)))
    df = stored(
        spark, tmp_path / "t", {f"x{n}": make() for n in range(400)} | {"y": rng.random(rows) < 0.1}
    )
    assert 0.92 <= len(flagged(igspark.score(df, "y"), "chance")) / 400 <= 0.99


def test_an_amount_in_snapshots_is_no_identifier(spark, tmp_path):
    rng = np.random.default_rng(0)
    size = rng.normal(size=2500)
    columns = {"id": np.arange(2500).astype(str), "salary": np.exp(10.5 + size / 2).round()}
    columns["y"] = rng.random(2500) < 1 / (1 + np.exp(1.5 + size))
    df = stored(spark, tmp_path / "t", {name: own.repeat(12) for name, own in columns.items()})
    assert igspark.select(df, "y", k="auto", entity_col="id").features == ["salary"]


def test_customers_who_repeat_unevenly_are_not_stored(spark, tmp_path):
    rng, rows = np.random.default_rng(0), 30_000
    busyness = rng.lognormal(0, 1.2, 6000)
    customer, y = rng.choice(6000, rows, p=busyness / busyness.sum()), rng.random(rows) < 0.2
    columns = {
        "name": [f"secret{n}" for n in customer],
        "rare": [f"secret{n}@example.com" if n < 8 else None for n in range(rows)],
        "desk": np.where(y ^ (rng.random(rows) < 0.3), "new@example.com", "old@example.com"),
    }
    df = stored(spark, tmp_path / "t", columns | {"y": y})
    assert flagged(igspark.score(df, "y"), "identifier") == {"name", "rare"}
    assert igspark.count(df, "y").to_spark().where("value LIKE 'secret%'").isEmpty()


def test_a_column_that_matters_only_by_weight(spark, tmp_path):
    rng, rows = np.random.default_rng(0), 30_000
    x, is_heavy = rng.random((2, rows)) < 0.5
    columns = {"x": x, "w": 1 + 2 * is_heavy, "y": rng.random(rows) < 0.15 + 0.3 * (x == is_heavy)}
    columns |= {f"noise{n}": rng.integers(0, 2 + n**2, rows).astype(str) for n in range(20)}
    df = stored(spark, tmp_path / "t", columns | {"wild": rng.lognormal(0, 2, rows)})
    picked = igspark.select(df.drop("wild"), "y", weight_col="w")
    row = by_feature(picked.scores).loc["x"]
    assert picked.features == ["x"] and "heavy" in picked.scores.explain("x")
    assert 0.9 * row["info_gain"] < row["heldout_gain"] < row["info_gain"]
    assert igspark.select(df.drop("w"), "y", weight_col="wild").features == []
