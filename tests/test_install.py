"""Installed outside the checkout, the command runs."""

import subprocess
import sys
import sysconfig

import pytest

from tests.support import LOANS, ROOT, in_new_process


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_command(tmp_path, source):
    def call(*command):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", "built", ROOT)
        (package,) = (tmp_path / "built").glob("*.whl")
    call(sys.executable, "-m", "venv", "env")
    call("env/bin/pip", "install", "--no-deps", package)
    # The dependencies are borrowed: a path entry does not run the hook that finds the checkout.
    (site,) = (tmp_path / "env").glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run = in_new_process(
        "score",
        LOANS,
        "--label",
        "approved",
        "--report",
        "page.html",
        program=[tmp_path / "env/bin/igspark"],
        cwd=tmp_path,
    )
    assert (
        run.status == 0
        and "owns_house" in run.out
        and "owns_house" in (tmp_path / "page.html").read_text()
    )
