"""A built package runs the main job outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.samples import write_photos

ROOT = Path(__file__).parent.parent
PACKAGED = ["pyproject.toml", "README.md", "src", "ops", "assets", "pipelines"]
RUN = "import sys, covey.cli, covey.ops; print(covey.ops.__file__); sys.exit(covey.cli.main())"


@pytest.mark.slow
@pytest.mark.parametrize("through", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(home, encoder, tmp_path, through):
    (copy := tmp_path / "copy").mkdir()
    for name in PACKAGED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, True, shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, copy)

    def call(*command, **options):
        return subprocess.check_output(
            list(map(str, command)), text=True, **{"cwd": copy, **options}
        )

    if through == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation")
        (package,) = (copy / "dist").glob("*.whl")
    else:
        call("git", "init", "--quiet")
        call("git", "add", ".")
        call(
            "git",
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.org",
            "commit",
            "-qm",
            "Copy",
        )
        package = f"git+{copy.as_uri()}"
    site = tmp_path / "site"
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        site,
        package,
    )
    shutil.rmtree(copy)

    arguments = ["run", write_photos(tmp_path / "photos"), "-k", 3, "--encoder", encoder]
    printed = call(
        sys.executable,
        "-c",
        RUN,
        *arguments,
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
    )

    assert printed.startswith(str(site)) and "60 images in 3 clusters" in printed
