"""MLflow over HTTP: a tracking server that homes share, and the model's own server."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

import covey
from covey.assets.mlflow_client import connect, tracking_uri
from tests.samples import vector_table, write_photos, write_vectors
from tests.servers import mlflow_server, mlflow_serving


@pytest.mark.slow
def test_prune_deletes_only_this_homes_models(home, empty_home, tmp_path, monkeypatch):
    source = write_vectors(tmp_path / "v.parquet", vector_table([30, 20, 10]))
    (folder := tmp_path / "server").mkdir()
    with mlflow_server(folder, empty_home, local_artifacts=False) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        with monkeypatch.context() as patch:
            patch.setenv("COVEY_HOME", str(empty_home.copy(tmp_path / "other")))
            covey.run(source, 3)
        (theirs,) = connect().search_model_versions()
        for k in (3, 2):
            covey.run(source, k)
        covey.Curator("v").rename(0, "corrected")

        covey.Curator("v").prune(keep=1)

        left = {
            model.version: model.tags["covey.version"]
            for model in connect().search_model_versions()
        }
        assert left.pop(theirs.version) == "1" and set(left.values()) == {"2"}
    for model_id in (theirs.tags["covey.logged_model"], *theirs.tags["covey.parts"].split()):
        assert list(folder.glob(f"artifacts/**/{model_id}/artifacts/*"))
    assert len(list(folder.glob("artifacts/**/model.safetensors"))) == 2


@pytest.mark.slow
@pytest.mark.parametrize("health", [503, 200])
def test_a_server_that_fails_does_not_hold_up_a_correction(cli, tmp_path, monkeypatch, health):
    covey.run(write_vectors(tmp_path / "v.parquet", vector_table([20, 20])), 2)
    asked = []

    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(health if self.path == "/health" else 503)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        printed = cli("rename", "v", 0, "kept", status=1)
        server.shutdown()

    assert "The change is saved" in printed.err and len(asked) <= 4
    assert "kept" in set(covey.Curator("v").assignments["cluster_name"])


@pytest.mark.slow
def test_the_served_model_takes_base64_and_answers_in_json(home, encoder, tmp_path, monkeypatch):
    photos = write_photos(tmp_path / "photos", each=8)
    red = covey.run(photos, 3, encoder=encoder).assignments.set_index("path")["cluster"][
        "red/0.png"
    ]
    covey.Curator("photos").rename(red, "reds")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    files = [(photos / "red/0.png").read_bytes(), (photos / "blue/0.png").read_bytes(), b"no image"]
    images = [base64.b64encode(data).decode() for data in files]
    bodies = [
        {"dataframe_records": [{"image": image} for image in images]},
        {"dataframe_split": {"columns": ["image"], "data": [[image] for image in images]}},
        {"inputs": [{"image": image} for image in images]},
        {"inputs": {"image": images}},
        {"instances": [{"image": image} for image in images]},
    ]
    model = ["-m", "models:/covey-photos@champion", "--env-manager", "local"]

    with mlflow_serving(tmp_path, "models", "serve", *model) as address:
        answers = [requests.post(f"{address}/invocations", json=body).text for body in bodies]

    for answer in answers:
        rows = json.loads(answer, parse_constant=pytest.fail).get("predictions") or pytest.fail(
            answer
        )
        assert [(row["status"], row["cluster_name"]) for row in rows] == [
            ("clustered", "reds"),
            ("clustered", None),
            ("unreadable", None),
        ]
    requirements = next(home.glob("artifacts/**/requirements.txt")).read_text()
    assert "covey @ file://" in requirements
