"""A real S3 server on loopback, behind a gate that counts, delays and spoils requests."""

import http.client
import json
import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pytest

from tests.servers import eventually, free_ports

KEY, SECRET = "AKIACOVEYTESTKEY", "covey-test-secret-4f7a"


class Seaweed:
    """SeaweedFS. It can be stopped, and started again with what it held."""

    def __init__(self, folder):
        self.folder, self.ports = folder, free_ports(8)
        self.port = self.ports[0]
        identity = {"name": "test", "actions": ["Admin", "Read", "Write", "List"]}
        identity["credentials"] = [{"accessKey": KEY, "secretKey": SECRET}]
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self):
        parts = ("s3", "master", "volume", "filer")
        names = [f"{part}.port{kind}" for kind in ("", ".grpc") for part in parts]
        options = dict(zip(names, self.ports, strict=True)) | {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "s3.config": self.folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
        }
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        self.files = fsspec.filesystem(
            "s3", endpoint_url=f"http://127.0.0.1:{self.port}", use_listings_cache=False
        )
        eventually(self._works)

    def stop(self):
        self.process.kill()
        self.process.wait()
        for port in self.ports:
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink(missing_ok=True)

    def _works(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(Exception):
            self.files.makedirs("bucket", exist_ok=True)
            # It fails uploads that come together while it is still making its volumes.
            self.files.pipe({f"bucket/.ready/{number}": b"yes" * 1000 for number in range(16)})
            return self.files.cat_file("bucket/.ready/0")


class Gate(ThreadingHTTPServer):
    """`before` sees each request's method and path, and may answer it with a status."""

    request_queue_size = 128

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Passing)
        self.server, self.files = server, server.files
        self.reset()

    def reset(self):
        self.requests, self.delay, self.before = [], 0, lambda method, path: None

    def handle_error(self, request, client_address):
        """The client sees its connection close, as it would if the server had gone."""

    @property
    def fetched(self):
        return [path for method, path in self.requests if method == "GET" and "?" not in path]

    def put(self, local, prefix):
        self.files.put(str(local), f"bucket/{prefix}", local.is_dir(), batch_size=1)
        return f"s3://bucket/{prefix}"


class _Passing(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def setup(self):
        super().setup()
        self.behind = http.client.HTTPConnection("127.0.0.1", self.server.server.port)

    def finish(self):
        self.behind.close()
        super().finish()

    def pass_on(self):
        gate, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        gate.requests.append((self.command, self.path))
        time.sleep(gate.delay)
        headers, data = [("Content-Length", "0")], b""
        if not (status := gate.before(self.command, self.path)):
            self.behind.request(self.command, self.path, body, dict(self.headers))
            answer = self.behind.getresponse()
            status, headers, data = answer.status, answer.getheaders(), answer.read()
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() == "transfer-encoding":
                name, value = "Content-Length", len(data)
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = pass_on


@contextmanager
def local_bucket(folder):
    """Within it, s3://bucket is reached through the gate that it yields, and nothing else is."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's weed is not on the PATH")
    kind = pytest.importorskip("s3fs").S3FileSystem
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        variables = {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
        }
        for name, value in variables.items():
            patch.setenv(name, value)
        server = Seaweed(folder)
        try:
            server.start()
            with Gate(server) as gate:
                patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{gate.server_port}")
                kind.clear_instance_cache()
                threading.Thread(target=gate.serve_forever, daemon=True).start()
                try:
                    yield gate
                finally:
                    gate.shutdown()
        finally:
            server.stop()
            kind.clear_instance_cache()
