"""`covey ui`: the review page, Dagster with its daemon, and MLflow, until Ctrl-C."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import asdict

from filelock import FileLock, Timeout

from covey.assets.mlflow_client import connect, is_server, tracking_uri, ui_address
from covey.ops.curation.schedules import stored_schedules
from covey.ops.errors import Fault, InputError
from covey.ops.store.addresses import LOOPBACK, Ports, address
from covey.ops.store.home import home
from covey.pipelines import daemon
from covey.pipelines.instance import dagster_home

START_SECONDS = 180
STOP_SECONDS = 20
SAVE_SECONDS = 600  # As it stops, the review server puts the last edits in the report and MLflow.
Servers = dict[str, subprocess.Popen[bytes]]


def ui_command(**chosen: int) -> None:
    try:
        # A second daemon on the same instance would fire every schedule twice.
        lock = FileLock(home() / "locks" / "ui").acquire(timeout=0)
    except Timeout:
        where = address(Ports.last_used().dagster)
        raise InputError(f"`covey ui` is already running, at {where}. Use that one.") from None
    servers: Servers = {}
    with lock, contextlib.suppress(KeyboardInterrupt):
        try:
            signal.signal(getattr(signal, "SIGHUP", signal.SIGTERM), signal.default_int_handler)
            _serve(_free_ports(chosen), servers)
        finally:
            _stop(servers)


def _serve(ports: Ports, servers: Servers) -> None:
    print("Starting...", flush=True)
    connect()  # Creates MLflow's database, which the server and a run must not both try.
    daemon.use_ports(ports)
    daemon.close_stranded_runs()
    schedules = stored_schedules()
    (home() / "logs").mkdir(exist_ok=True)
    environment = {
        **os.environ,
        "COVEY_HOME": str(home()),
        "DAGSTER_HOME": str(dagster_home()),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")]),
    }
    for name, arguments in _commands().items():
        port = str(getattr(ports, name))
        with (home() / "logs" / f"{name}.log").open("wb") as log:
            servers[name] = subprocess.Popen(
                [sys.executable, "-m", *arguments, "--host", LOOPBACK, "--port", port],
                env=environment,
                cwd=home(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # So that each can be stopped with all its children.
            )
    deadline = time.monotonic() + START_SECONDS
    while not all(_is_listening(getattr(ports, name)) for name in servers):
        if time.monotonic() > deadline:
            raise Fault(f"The servers did not start in time. See the logs in {home() / 'logs'}.")
        _watch(servers)
    print(f"Review   {address(ports.review)}")
    print(f"Dagster  {address(ports.dagster)}")
    print(f"MLflow   {ui_address()}")
    print("Press Ctrl-C to stop.", flush=True)
    for turn in itertools.count():
        _watch(servers)
        if turn % 10 == 0 and schedules != (schedules := stored_schedules()):
            daemon.reload_definitions(ports.dagster)


def _commands() -> dict[str, list[str]]:
    commands = {
        "review": ["covey.review"],
        "dagster": ["dagster", "dev", "--module-name", daemon.LOCATION],
    }
    if not is_server():
        store = ["--backend-store-uri", tracking_uri()]
        artifacts = ["--artifacts-destination", str(home() / "artifacts")]
        commands["mlflow"] = ["mlflow", "server", "--workers", "1", *store, *artifacts]
    return commands


def _free_ports(chosen: dict[str, int]) -> Ports:
    ports = dict(chosen)
    for name, port in chosen.items():
        if not _is_free(port) or list(chosen.values()).count(port) > 1:
            raise InputError(f"Port {port} cannot be used. Choose another with --{name}-port.")
    for name, port in asdict(Ports()).items():
        while name not in ports:
            if port not in ports.values() and _is_free(port):
                ports[name] = port
            port += 1
    return Ports(**ports)


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError, OverflowError:
        return False
    return port > 0


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _watch(servers: Servers) -> None:
    time.sleep(0.3)
    for name, server in servers.items():
        if server.poll() is not None:
            raise Fault(f"The {name} server stopped. See {home() / 'logs' / name}.log.")


def _stop(servers: Servers) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C would leave them running.
    try:
        if servers:
            print("Stopping, once the last edits are in the report...", file=sys.stderr)
            daemon.cancel_runs(STOP_SECONDS)
    finally:
        _end(servers)
    daemon.close_stranded_runs()


def _end(servers: Servers) -> None:
    for server in servers.values():
        server.terminate()
    for name, server in servers.items():
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(SAVE_SECONDS if name == "review" else STOP_SECONDS)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
