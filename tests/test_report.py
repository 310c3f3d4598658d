import re
import shutil

import numpy as np
import pytest

import igspark
from tests.support import LOANS, stored

SCRIPT = "<script>document.title='run'</script>"


def test_the_working_of_the_loan_table(spark):
    scores = igspark.score(igspark.read(spark, LOANS), "approved")
    text = scores.explain("credit")
    assert re.search(r"good +2 +4 +6 +0.4000 +0.9183", text)
    for step in (
        "0.9710 - 0.6080 = 0.3630",
        "0.3630 / 1.5656 = 0.2319",
        "max(0, 0.3630 - 0.1176) = 0.2454",
        "(3 + 2 × 0.357) / (4 + 2) = 61.9%",
        "0.1898 ± 0.1724",
    ):
        assert step in text
    assert "owns_house" in scores._repr_html_() and "█" in repr(scores)


@pytest.fixture(scope="module")
def df(spark, tmp_path_factory):
    rng, rows = np.random.default_rng(0), 3000
    y = rng.random(rows) < 0.4
    columns = {
        "email": [f"person{n}@example.com" for n in range(rows)],
        "城市": np.where(
            rng.random(rows) < 0.3 + 0.3 * y, "北京", rng.zipf(1.5, rows).clip(0, 60).astype(str)
        ),
        SCRIPT: np.where(rng.random(rows) < 0.3 + 0.1 * y, SCRIPT, None),
        "part": np.where(np.arange(rows) < 5, "tiny", "rest"),
    }
    return stored(spark, tmp_path_factory.mktemp("report") / "t", columns | {"y": y})


@pytest.mark.parametrize("missing", ["value", "merge"])
def test_folded_tables_still_add_up(df, missing):
    scores = igspark.score(df, "y", missing=missing)
    for row in scores.to_pandas().itertuples():
        *values, _ = re.findall(r"(\d\.\d{4}) +(\d\.\d{4})$", scores.explain(row.feature), re.M)
        assert len(values) <= 22
        assert sum(float(weight) * float(bits) for weight, bits in values) == pytest.approx(
            row.conditional_entropy, abs=1e-3
        )


def test_no_report_lists_an_identifiers_values(df):
    scores = igspark.score(df, "y", segment_by="part", rank_by="info_gain")
    for text in (scores.to_html(), scores.explain("email")):
        assert "email" in text and "example.com" not in text
    assert SCRIPT not in scores.to_html() + scores._repr_html_()


def test_the_report_says_what_matters_and_groups_near_copies(spark, tmp_path, cli):
    rng, rows = np.random.default_rng(0), 30_000
    debt, y = rng.normal(size=rows), rng.random(rows)
    y = y < 0.02 * np.exp(0.8 * debt - 0.32)
    columns = {f"debt{n}": debt + n * rng.normal(size=rows) / 50 for n in range(12)}
    columns |= {
        "chased": y & (rng.random(rows) < 0.6),
        "id": np.arange(rows),
        "dice": rng.random(rows),
    }
    stored(spark, tmp_path / "t.parquet", columns | {"y": y})
    for command in ("score", "select", "pairs"):
        assert not cli(
            command, tmp_path / "t.parquet", "--label", "y", "--report", tmp_path / "r.html"
        ).status
        page = (tmp_path / "r.html").read_text()
        opening = re.sub(r"<.*?>", "", page[page.index("<h1>") : page.index("<h2>")])
        assert f"30,000 rows.\n{y.mean():.1%} of them" in opening
        for words in ("chased nearly gives", "id looks like an ID", "dice does no better"):
            assert words in opening
        assert not re.search("entropy|bits|gain", opening)
        assert page.count('class="card"') == (10 if command == "select" else 2)


@pytest.mark.slow
def test_the_page_in_a_browser(spark, df, tmp_path):
    from playwright.sync_api import sync_playwright

    rng = np.random.default_rng(1)
    wide = stored(spark, tmp_path / "t", {f"x{i}": rng.integers(0, 30, 300) for i in range(2001)})
    (tmp_path / "wide.html").write_text(igspark.score(wide, "x0").to_html())
    (tmp_path / "page.html").write_text(igspark.score(df, "y").to_html())
    assert (tmp_path / "wide.html").stat().st_size < 5_000_000

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=quiet
        ).new_page(viewport={"width": 1000, "height": 800})
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)

        page.goto((tmp_path / "page.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 1000
        page.locator(".more summary").click()
        names = page.locator(".all tbody td:nth-child(2)")
        assert names.all_inner_texts()[:2] == ["城市", SCRIPT] and page.title() != "run"
        page.get_by_role("button", name="gain", exact=True).click()
        assert names.first.inner_text() == "email"

        page.goto((tmp_path / "wide.html").as_uri())
        page.locator(".more summary").click()
        page.get_by_role("button", name="rank").click()
        assert (names.count(), page.locator("tbody td").first.inner_text()) == (2000, "2000")
        assert len(requests) == 2 and not errors
