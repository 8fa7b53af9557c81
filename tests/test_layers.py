"""The front doors stay light. import-linter checks the layers."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "code, absent",
    [
        ("from covey import Clusterer", {"dagster", "mlflow"}),
        (
            "import covey, numpy; covey.Clusterer(2).fit(numpy.random.rand(99, 16))",
            {"torch._dynamo", "torchvision", "timm", "ray"},
        ),
        (
            "from covey.ops.stages import answers, candidate, classifier, clusters, report",
            {"torch", "sklearn", "scipy.stats", "ray"},
        ),
        ("import covey.pipelines.definitions", {"torch", "mlflow", "faiss", "pandas"}),
        ("import covey.cli; covey.cli.parser().format_help()", {"numpy", "pydantic", "dagster"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, absent):
    listing = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    )

    assert not absent & set(listing.decode().split())
