"""The examples in the README and docs run as written."""

import re
import runpy
import shlex

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    return [
        pytest.param(block, id=page.name)
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


@pytest.fixture(autouse=True)
def beside_the_examples(spark, tmp_path, monkeypatch):
    """Examples run in a scratch folder that has the example data."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    runpy.run_path("examples/customers.py")


@pytest.mark.parametrize(
    "page", [own for own in PAGES if "```python" in own.read_text()], ids=lambda page: page.name
)
def test_python(spark, tmp_path, capsys, page):
    """A page's examples build on each other. Each asserts something, or shows what it prints."""
    known = {"spark": spark}
    blocks = r"```python\n(.*?)```\s*(?:```output\n(.*?)```)?"
    for code, shown in re.findall(blocks, page.read_text(), re.S):
        assert shown or "assert " in code
        # The JVM keeps its own working directory, so the names of outputs are made absolute.
        exec(code.replace('"loan_', f'"{tmp_path}/loan_'), known)
        assert " ".join(shown.split()) in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("session", examples("console"))
def test_commands(cli, session):
    for step in session.split("$ ")[1:]:
        command, _, shown = step.partition("\n")
        run = cli(*shlex.split(command)[1:])
        assert run.status == 0
        for part in shown.split("...\n"):
            assert part.rstrip() in run.out


def test_the_demo_gives_the_textbooks_gains(cli):
    run = cli(*re.search(r"igspark (score .*)", (ROOT / "Makefile").read_text())[1].split())
    assert re.findall(r"\d  \w+ +(0\.\d+)", run.out) == ["0.4200", "0.3630", "0.3237", "0.0830"]


@pytest.mark.parametrize("page", [ROOT / "CHANGELOG.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert f"#-{anchor}\n" in target.read_text().lower().replace(" ", "-")
