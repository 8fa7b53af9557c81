"""Reaching MLflow: SQLite in the home, unless MLFLOW_TRACKING_URI names something else."""

import logging
import os
import socket
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from covey.ops.errors import Fault, first_line
from covey.ops.store.addresses import Ports, address
from covey.ops.store.cache import through_cache
from covey.ops.store.files import fingerprint, replacing
from covey.ops.store.home import home, home_id, lock
from covey.ops.store.outputs import Facts

if TYPE_CHECKING:
    from mlflow import MlflowClient

DATABASE = "mlflow.db"
REACH_SECONDS = 5
RETRIES = 2  # MLflow's own 7, with their growing waits, take over four minutes.
HOME_TAG = "covey.home"
LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _own_database()


def is_server() -> bool:
    return tracking_uri().startswith(("http://", "https://"))


def ui_address() -> str:
    """Without any password that the URI holds: this goes into links and messages."""
    if not is_server():
        return address(Ports.last_used().mlflow)
    parts = urlsplit(tracking_uri())
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")


def run_path(experiment: str, run_id: str) -> str:
    """For a link inside MLflow, which then holds at any address."""
    return f"#/experiments/{experiment}/runs/{run_id}"


def run_url(experiment: str, run_id: str) -> str:
    return f"{ui_address()}/{run_path(experiment, run_id)}"


def is_ours(tags: Mapping[str, str]) -> bool:
    """Whether this home made a record. Other homes may share its server."""
    if tracking_uri() == _own_database():
        return True
    in_format_1 = fingerprint(socket.gethostname(), str(home()))
    return tags.get(HOME_TAG) in (home_id(), in_format_1)


def every_page(search: Callable[..., Any], *arguments: Any) -> list[Any]:
    found = list(page := search(*arguments))
    while page.token:
        found += (page := search(*arguments, page_token=page.token))
    return found


@contextmanager
def plain_errors() -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        raise Fault(f"MLflow at {ui_address()} failed ({first_line(error)}).") from error


def connect() -> MlflowClient:
    if is_server():
        _require_answer()
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", str(RETRIES))
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("alembic").setLevel(logging.ERROR)
    if tracking_uri() == _own_database():
        _create_database()
        _follow_home()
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


def _own_database() -> str:
    return f"sqlite:///{home() / DATABASE}"


def _follow_home() -> None:
    """MLflow holds absolute paths. In a copy of a home they would lead to the original's files."""
    here = (home() / "artifacts").as_uri()
    with closing(sqlite3.connect(home() / DATABASE, timeout=60)) as database, database:
        found = database.execute("SELECT name, artifact_location FROM experiments").fetchall()
        for name, location in found:
            old, _, folder = location.rpartition("/")
            if name == f"covey/{folder}" and old.endswith("/artifacts") and old != here:
                for table, column in LOCATIONS:
                    database.execute(
                        f"UPDATE {table} SET {column} = replace({column}, ?, ?)",
                        (location, f"{here}/{folder}"),
                    )


def _create_database() -> None:
    """Once, and under another name: MLflow cannot finish a database that was left half made."""
    path = home() / DATABASE
    with lock("mlflow"):
        if not path.exists():
            with replacing(path) as partial, tempfile.TemporaryDirectory() as scratch:
                place = Path("databases", fingerprint("mlflow", version("mlflow")))
                through_cache(place, _empty_database, Path(scratch))
                Path(scratch, DATABASE).copy(partial)


def _empty_database(folder: Path) -> Facts:
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine, event

    engine = create_engine(f"sqlite:///{folder / DATABASE}")
    # Syncing after each of its hundreds of steps is most of the time taken.
    event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
    _initialize_tables(engine)
    engine.dispose()
    return {}


def _require_answer() -> None:
    import requests

    try:
        status = requests.get(
            f"{ui_address()}/health", timeout=REACH_SECONDS, allow_redirects=False
        ).status_code
        cause = f"it answers {status}" if status >= 500 else ""
    except requests.exceptions.SSLError:
        return  # It answers, and MLflow has its own certificate settings.
    except requests.RequestException as error:
        cause = "no answer" if isinstance(error, requests.Timeout) else "no connection"
    if cause:
        raise Fault(
            f"Cannot reach the MLflow server at {ui_address()} ({cause}). "
            "Start it, or unset MLFLOW_TRACKING_URI."
        )
