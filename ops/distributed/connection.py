"""Joining a Ray cluster that the user has started."""

import importlib.util
import logging
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from covey.ops.errors import Fault, InputError, first_line
from covey.ops.settings import OperatingSettings

ANSWER_SECONDS = 5


@contextmanager
def connected(settings: OperatingSettings) -> Iterator[list[int]]:
    """Yields the CPUs of each node that has any. A connection of the caller's own stays open."""
    if not importlib.util.find_spec("ray"):
        raise InputError("ray_address needs Ray. In covey's folder, run: pip install '.[ray]'")
    import ray

    is_ours = not ray.is_initialized()
    if is_ours:
        _connect(settings)
    try:
        nodes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        if not any(nodes):
            raise Fault(f"Ray at {settings.ray_address} has no node with a CPU. Start one.")
        yield [cpus for cpus in nodes if cpus]
    finally:
        if is_ours:
            ray.shutdown()


def require_shared(*paths: Path) -> None:
    """For a worker to call. Without a mount, it would take every image for a deleted one."""
    for path in paths:
        if not path.exists():
            raise InputError(
                f"The Ray node {socket.gethostname()} cannot see {path}. "
                "Mount the source and COVEY_HOME at the same paths on every node."
            )


@contextmanager
def own_signals() -> Iterator[None]:
    """Ray installs handlers for good, which exit where the caller's would tidy up."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                if handler is not None:  # One from outside Python cannot be put back.
                    signal.signal(number, handler)


def _connect(settings: OperatingSettings) -> None:
    import ray

    host, _, port = str(settings.ray_address).rpartition(":")
    # Workers that reserve no GPU would still find their node's, and all crowd onto it.
    variables = {} if settings.ray_gpus else {"CUDA_VISIBLE_DEVICES": ""}
    try:
        # Ray itself would keep trying for minutes.
        socket.create_connection((host.strip("[]"), int(port)), ANSWER_SECONDS).close()
        with own_signals():
            ray.init(
                settings.ray_address,
                runtime_env={"env_vars": variables},
                logging_level=logging.ERROR,
                log_to_driver=False,  # Mostly Ray's own chatter. It stays in the nodes' logs.
            )
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot join Ray at {settings.ray_address} ({first_line(error)}). "
            "Check the address, and that this machine is one of the cluster's nodes."
        ) from error
