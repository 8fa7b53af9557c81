"""Reaching MLflow: SQLite in the home, unless MLFLOW_TRACKING_URI names something else."""

import logging
import os
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import FileLock

from covey.ops.errors import Fault
from covey.ops.store.addresses import Ports, address
from covey.ops.store.home import home

if TYPE_CHECKING:
    from mlflow import MlflowClient

REACH_SECONDS = 5


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"


def is_server() -> bool:
    return tracking_uri().startswith(("http://", "https://"))


def ui_address() -> str:
    """Without any password that the URI holds: this goes into links and messages."""
    if not is_server():
        return address(Ports.last_used().mlflow)
    parts = urlsplit(tracking_uri())
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")


def run_url(experiment: str, run_id: str) -> str:
    return f"{ui_address()}/#/experiments/{experiment}/runs/{run_id}"


def connect() -> MlflowClient:
    if is_server():
        _require_answer()
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("alembic").setLevel(logging.ERROR)
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        _create_database()
    return MlflowClient(tracking_uri(), os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri())


def experiment_id(client: MlflowClient, collection: str) -> str:
    name = f"covey/{collection}"
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":  # Its name stays taken.
            client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id
    # Left to itself, a database store puts artifacts in the working folder.
    artifacts = None if is_server() else (home() / "artifacts" / collection).as_uri()
    kind = {"mlflow.experimentKind": "custom_model_development"}  # Or its UI assumes GenAI.
    return client.create_experiment(name, artifacts, kind)


def _create_database() -> None:
    """Once, and under another name: MLflow cannot finish a database that was left half made."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine, event

    from covey.ops.store.files import replacing

    path = home() / "mlflow.db"
    with FileLock(home() / "locks" / "mlflow"):
        if path.exists():
            return
        with replacing(path) as partial:
            engine = create_engine(f"sqlite:///{partial}")
            # Syncing after each of its hundreds of steps is most of the time taken.
            event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
            _initialize_tables(engine)
            engine.dispose()


def _require_answer() -> None:
    """MLflow's client would retry for about four minutes."""
    import requests

    try:
        requests.get(f"{ui_address()}/health", timeout=REACH_SECONDS, allow_redirects=False)
    except requests.exceptions.SSLError:
        pass  # It answers, and MLflow has its own certificate settings.
    except requests.RequestException as error:
        cause = "no answer" if isinstance(error, requests.Timeout) else "no connection"
        raise Fault(
            f"Cannot reach the MLflow server at {ui_address()} ({cause}). "
            "Start it, or unset MLFLOW_TRACKING_URI."
        ) from error
