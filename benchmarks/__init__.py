"""Benchmarks. Run each as a module from the repository root: `python -m benchmarks.accuracy`."""

import os
from pathlib import Path

# Embeddings are cached here, apart from the user's own collections.
os.environ["COVEY_HOME"] = os.environ.get("COVEY_BENCHMARK_HOME") or str(
    Path(__file__).parent.parent / ".benchmarks"
)
