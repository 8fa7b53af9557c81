"""Real servers on loopback, and waiting for what they do."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import requests

PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def eventually(look, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.3)
    return found


@contextmanager
def mlflow_serving(folder, *arguments, health="health"):
    """The address of `mlflow ARGUMENTS`."""
    (port,) = free_ports(1)
    address = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", *map(str, arguments), "--port", str(port)]
    environment = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": PATH}

    def answers():
        assert server.poll() is None, (folder / "server.log").read_text()
        with suppress(requests.ConnectionError):
            return requests.get(f"{address}/{health}").ok

    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--workers", "1"],
            cwd=folder,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            eventually(answers)
            yield address
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def mlflow_server(folder, empty_home, *, local_artifacts):
    (empty_home / "mlflow.db").copy_into(folder)
    artifacts = ["--artifacts-destination", folder / "artifacts"]
    if local_artifacts:
        artifacts = ["--no-serve-artifacts", "--default-artifact-root", folder / "artifacts"]
    store = ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    return mlflow_serving(folder, "server", *store, *artifacts)


class Ui:
    """`covey ui`, on free ports."""

    def __init__(self):
        pages = zip(("review", "dagster", "mlflow"), free_ports(3), strict=True)
        ports = [f"--{page}-port={port}" for page, port in pages]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "covey", "ui", *ports], stdout=subprocess.PIPE, text=True
        )
        printed = ""
        while "Ctrl-C" not in printed and self.process.poll() is None:
            printed += self.process.stdout.readline()
        self.addresses = dict(re.findall(r"(\w+) +(http://127.0.0.1:\d+)", printed))
        assert self.addresses, printed

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            self.process.communicate()
        assert self.process.returncode == 0

    def ask(self, query, **variables):
        """Dagster's GraphQL, through which its own pages do everything."""
        url = f"{self.addresses['Dagster']}/graphql"
        answer = requests.post(url, json={"query": query, "variables": variables}).json()
        assert "errors" not in answer, answer
        (data,) = answer["data"].values()
        return data
