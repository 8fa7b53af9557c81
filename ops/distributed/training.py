"""Training on pixels with Ray Train. Every worker runs the one loop: see `training.sharing`."""

import logging
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from covey.ops.devices import device
from covey.ops.distributed.connection import connected, own_signals, require_shared
from covey.ops.errors import Fault, InputError, first_line
from covey.ops.progress import progress_bar
from covey.ops.settings import OperatingSettings
from covey.ops.store.files import PARTIAL, read_json, write_json
from covey.ops.training.checkpoints import Curves, plain_tensors, saved_curves
from covey.ops.training.loop import Diverged, Method, Schedule, train
from covey.ops.training.sharing import is_leader
from covey.ops.training.views import Views

RESTARTS = 3
PROGRESS_SECONDS = 2
RESULT_FILE, STATE_FILE = "result.json", "state.safetensors"


def train_on_cluster(
    settings: OperatingSettings,
    method: Method,
    views: Views,
    schedule: Schedule,
    seed: int,
    checkpoint: Path,
) -> Curves:
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=checkpoint.parent) as name:
        with _showing_progress(type(method).__name__, schedule.epochs, checkpoint):
            _fit(settings, Path(name), (method.cpu(), views, schedule, seed, checkpoint))
        result = read_json(Path(name, RESULT_FILE))
        if "diverged" in result:
            raise Diverged(result["diverged"])
        method.load_state_dict(load_file(Path(name, STATE_FILE)))
    method.to(device()).eval()
    return result["curves"]


@contextmanager
def _showing_progress(name: str, epochs: int, checkpoint: Path) -> Iterator[None]:
    """The workers have no terminal, so the bar follows their checkpoint."""
    ended = threading.Event()

    def follow() -> None:
        with progress_bar(name, epochs, "epoch", done := _epochs_saved(checkpoint)) as bar:
            while not ended.wait(PROGRESS_SECONDS):
                before, done = done, max(done, _epochs_saved(checkpoint))
                bar.update(done - before)

    (thread := threading.Thread(target=follow)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _epochs_saved(checkpoint: Path) -> int:
    return len(saved_curves(checkpoint).get("loss", []))


def _fit(settings: OperatingSettings, folder: Path, arguments: tuple[Any, ...]) -> None:
    with connected(settings) as nodes:
        import ray
        from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
        from ray.train.torch import TorchTrainer

        logging.getLogger("ray.train").setLevel(logging.ERROR)
        gpus = settings.ray_gpus
        scaling = ScalingConfig(
            # The batch is the same for any number of workers, so it can go on with fewer.
            num_workers=(1, gpus or len(nodes)),  # type: ignore[arg-type]
            use_gpu=bool(gpus),
            resources_per_worker={"GPU": 1} if gpus else {"CPU": min(nodes)},
            placement_strategy="PACK" if gpus else "SPREAD",
        )
        # A restarted group resumes from the loop's own checkpoint.
        run = RunConfig(storage_path=str(folder), failure_config=FailureConfig(RESTARTS))
        config = {"folder": folder, "arguments": ray.put(arguments)}
        trainer = TorchTrainer(
            _work, train_loop_config=config, scaling_config=scaling, run_config=run
        )
        try:
            with own_signals():
                if threading.current_thread() is threading.main_thread():
                    # Ray stops only for SIGINT, and ignores what another handler raises.
                    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
                trainer.fit()
        except SystemExit:  # Ray answers Ctrl-C by stopping its workers and exiting in silence.
            signal.raise_signal(signal.SIGINT)
            raise KeyboardInterrupt from None
        except TrainingFailedError as error:
            cause = next(iter(getattr(error, "worker_failures", {}).values()), error)
            if isinstance(cause, InputError):
                raise cause from None
            raise Fault(
                f"Training on Ray failed {RESTARTS + 1} times ({first_line(cause)}). "
                "Run again to resume it."
            ) from error


def _work(config: dict[str, Any]) -> None:
    import ray

    require_shared(folder := config["folder"])
    method, *others = ray.get(config["arguments"])
    result: dict[str, Any]
    try:
        result = {"curves": train(method, *others)}
    except Diverged as error:  # Raised, it would have Ray try again.
        result = {"diverged": str(error)}
    if is_leader():
        save_file(plain_tensors(method.state_dict()), folder / STATE_FILE)
        write_json(folder / RESULT_FILE, result)
