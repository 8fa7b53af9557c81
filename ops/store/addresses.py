"""Where `covey ui` serves each page, so that one tool's records can link to another's."""

from dataclasses import asdict, dataclass

from covey.ops.store.files import Damaged, read_json, write_json
from covey.ops.store.home import home

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Ports:
    review: int = 8470
    dagster: int = 3000
    mlflow: int = 5000

    @classmethod
    def last_used(cls) -> Ports:
        try:
            return cls(**read_json(home() / "ports.json", {}))
        except Damaged, TypeError:  # The next `covey ui` writes it again.
            return cls()

    def remember(self) -> None:
        write_json(home() / "ports.json", asdict(self))


def address(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


def dagster_run_url(run_id: str) -> str:
    return f"{address(Ports.last_used().dagster)}/runs/{run_id}"
