"""A Ray cluster on loopback."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

NODE = {"num_cpus": 1, "object_store_memory": 100 * 2**20, "node_ip_address": "127.0.0.1"}


@contextmanager
def local_cluster():
    """A head with no CPU to offer, so that any node that works can be lost, and two that do."""
    # Not under pytest's folder, whose name is too long for a socket's.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # Without this file, the head asks the clouds' metadata addresses where it is.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            "HOME": folder,
            "RAY_TMPDIR": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        for name, value in variables.items():
            patch.setenv(name, value)
        before = dict(os.environ)
        pytest.importorskip("ray")
        from ray.cluster_utils import Cluster

        head = {**NODE, "num_cpus": 0, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            for _ in range(2):
                cluster.add_node(**NODE)
            yield cluster
        finally:
            cluster.shutdown()
            for name in os.environ.keys() - before.keys():  # Ray's switches for its token.
                del os.environ[name]
