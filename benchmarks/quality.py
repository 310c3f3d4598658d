"""How well a ranking puts real columns above noise, against adjusted gain and scikit-learn."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.feature_selection import mutual_info_classif
from sklearn.metrics import roc_auc_score

import igspark
from benchmarks.harness import session

ROWS, RATES = (1000, 5000, 40_000), (0.03, 0.1, 0.3)
# A planted column differs between the classes by a chi-square that lies this many of chance's
# standard deviations above chance's mean. For one degree of freedom z is 4 to 7, or about 3.
STRENGTHS = {"weak": (12, 18, 24, 36), "faint": (4.5, 6, 9)}
Maker = Callable[[np.random.Generator, np.ndarray, float], tuple[np.ndarray, float]]


def _effect(y: np.ndarray, strength: float, freedom: int = 1) -> float:
    """The standardised difference between the classes that has this strength."""
    return float(np.sqrt(strength * np.sqrt(2 * freedom) / (len(y) * y.var())))


def _shifted(rng, y, strength):
    return rng.normal(size=len(y)) + (effect := _effect(y, strength)) * y, effect


def _skewed(rng, y, strength):
    values, effect = _shifted(rng, y, strength)
    return np.round(np.exp(values + 10)).astype(int), effect


def _spread(rng, y, strength):
    return rng.normal(size=len(y)) * np.exp((effect := _effect(y, strength)) / 2**0.5 * y), effect


def _spike(rng, y, strength):
    is_zero = rng.random(len(y)) < 0.1 + 0.3 * (effect := _effect(y, strength)) * y
    return rng.normal(size=len(y)) * ~is_zero, effect


def _categories(values, as_type, rng, y, strength):
    effect = min(1.0, _effect(y, strength, values - 1))
    side = np.where(y, rng.random(len(y)) < (1 + effect) / 2, rng.random(len(y)) < 0.5)
    codes = rng.permutation(values)[rng.integers(0, values // 2, len(y)) * 2 + side]
    return np.char.add("v", codes.astype(str)) if as_type is str else codes.astype(as_type), effect


TYPES: Mapping[str, Maker] = {
    "shifted": _shifted,
    "skewed whole": _skewed,
    "spread": _spread,
    "spike": _spike,
    **{f"{n} categories": partial(_categories, n, str) for n in (2, 10, 100, 900)},
    "6 whole codes": partial(_categories, 6, int),
    "200 codes as doubles": partial(_categories, 200, float),
}


def _scored(rows: pd.DataFrame, **options: object) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        rows.to_parquet(f"{folder}/rows")
        scores = igspark.score(session().read.parquet(f"{folder}/rows"), "y", **options)
    return scores.to_pandas().set_index("feature").loc[rows.columns.drop("y")]


def _contenders(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    ours, features = _scored(rows), rows.drop(columns="y")
    is_text = [kind == "object" or kind == "bool" for kind in features.dtypes]
    coded = [
        pd.factorize(own)[0] if text else own.fillna(own.median())
        for (_, own), text in zip(features.items(), is_text, strict=True)
    ]
    peer = mutual_info_classif(
        np.column_stack(coded), rows["y"], discrete_features=is_text, random_state=0
    )
    is_identifier = ours["flags"].map(lambda flags: "identifier" in flags)
    return {
        "igspark": ours["heldout_gain"].to_numpy(),
        "with identifiers put last": (ours["heldout_gain"] * ~is_identifier).to_numpy(),
        "adjusted gain": ours["adjusted_gain"].to_numpy(),
        "scikit-learn": peer,
    }


def _report(name: str, trials: Iterator[tuple[pd.DataFrame, np.ndarray]], has_order: bool) -> None:
    """Each trial is a table, and the true worth of each of its columns: 0 for noise."""
    results: dict[str, list[tuple[float, float]]] = {}
    for rows, truth in trials:
        for contender, own in _contenders(rows).items():
            order = (
                spearmanr(own[truth > 0], truth[truth > 0]).statistic if own[truth > 0].any() else 0
            )
            results.setdefault(contender, []).append((roc_auc_score(truth > 0, own), order))
    form = "AUC {:.3f}, order {:.2f}" if has_order else "AUC {:.3f}"
    cells = {own: form.format(*np.mean(results[own], axis=0)) for own in results}
    peers = "; ".join(f"{own} {cells[own]}" for own in list(cells)[1:])
    print(f"| {name} | {cells['igspark']} | {peers} |", flush=True)


def planted_signals() -> None:
    def trials(strengths: tuple[float, ...]) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        for seed, (size, rate, _) in enumerate(product(ROWS, RATES, range(2))):
            rng = np.random.default_rng(seed)
            y, columns, truth = rng.random(size) < rate, {}, []
            for (name, make), strength in product(TYPES.items(), strengths):
                for role, own in (("real", strength), ("noise", 0)):
                    columns[f"{role} {name} {strength}"], effect = make(rng, y, own)
                    truth.append(effect)
            yield pd.DataFrame(columns | {"y": y}), np.array(truth)

    for name, strengths in STRENGTHS.items():
        _report(f"{name} planted signals", trials(strengths), has_order=False)


def public_tables() -> None:
    """A column's true worth is its adjusted gain on the whole table, in ten quantiles."""
    folder = Path(os.environ.get("IGSPARK_REFERENCE_DATA", "none"))
    labels = {"as-published/heloc_dataset_v1": "RiskPerformance", "as-published/bank": "y"}

    def trials() -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        for name in ("adult", "mushroom"):
            labels[name] = json.loads((folder / f"{name}.json").read_text())["label"]
        for name, label in labels.items():
            whole = igspark.read(session(), folder / f"{name}.csv").toPandas()
            whole = whole.rename(columns={label: "y"})
            truth = _scored(whole, binning="quantile")["adjusted_gain"].to_numpy()
            for seed, size in enumerate([500, 2000] * 4):
                rows = whole.sample(size, random_state=seed, ignore_index=True)
                real = rows.drop(columns="y")
                noise = real.apply(np.random.default_rng(seed).permutation).add_suffix(" shuffled")
                table = pd.concat(
                    [real, noise.astype(dict(zip(noise, real.dtypes, strict=True))), rows["y"]],
                    axis=1,
                )
                yield table, np.append(np.maximum(truth, 1e-9), 0 * truth)

    if folder.exists():
        _report("samples of public tables", trials(), has_order=True)


def noise() -> None:
    def moments(rng, y, _):
        return pd.to_datetime(rng.integers(0, 10**8, len(y)) + 16 * 10**8, unit="s").as_unit(
            "us"
        ), 0

    shares = {}
    for name, make in {**TYPES, "timestamps": moments}.items():
        flags = []
        for seed, (size, rate) in enumerate(product(ROWS, RATES)):
            rng = np.random.default_rng(seed)
            y = rng.random(size) < rate
            columns = {f"x{n}": make(rng, y, 0)[0] for n in range(100)}
            flags += list(_scored(pd.DataFrame(columns | {"y": y}))["flags"])
        shares[name] = np.mean(["chance" in own for own in flags])
    each = "; ".join(f"{name} {share:.1%}" for name, share in shares.items())
    span = f"{min(shares.values()):.1%} to {max(shares.values()):.1%}"
    print(f"| noise flagged `chance` | {span} | {each} |")
