"""The examples in the README and docs run as written."""

import re
import shlex

import pytest

from tests.support import ROOT

PAGES = {
    page.name: page.read_text()
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
}


def examples(language):
    return [
        pytest.param(block, id=name)
        for name, text in PAGES.items()
        for block in re.findall(rf"```{language}\n(.*?)```", text, re.S)
    ]


@pytest.fixture(autouse=True)
def beside_the_examples(spark, tmp_path, monkeypatch):
    """Examples run in a scratch folder that has the example data."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", examples("python"))
def test_python(spark, tmp_path, code):
    assert "assert " in code
    # The JVM keeps its own working directory, so the names of outputs are made absolute.
    exec(code.replace('"loan_', f'"{tmp_path}/loan_'), {"spark": spark})


@pytest.mark.parametrize("session", examples("console"))
def test_commands(cli, session):
    for step in session.split("$ ")[1:]:
        command, _, shown = step.partition("\n")
        if command == "make demo":
            command = re.search(r"igspark score .*", (ROOT / "Makefile").read_text())[0]
        run = cli(*shlex.split(command)[1:])
        assert run.status == 0 and shown.strip() in run.out
