"""Imports point one way, and the front doors stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["ops", "assets", "pipelines"]


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    own = {name.split(".")[1] for _, name in imports(layer) if name.startswith("covey.")}

    assert own and own <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_ops_never_import_dagster_or_mlflow():
    assert not {name.split(".")[0] for _, name in imports("ops")} & {"dagster", "mlflow"}


def test_only_the_evaluation_can_score_against_true_labels():
    scorers = {path.name for path, name in imports("ops") if "clustering.metrics" in name}

    assert scorers == {"evaluation.py"}


@pytest.mark.parametrize(
    "code, absent",
    [
        ("from covey import Clusterer", {"dagster", "mlflow"}),
        (
            "import covey, numpy; covey.Clusterer(2).fit(numpy.random.rand(99, 16))",
            {"torch._dynamo", "torchvision", "timm", "ray"},
        ),
        (
            "from covey.ops.stages import assignments, classifier, clusters, encoder, report",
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
