"""Training on pixels with Ray Train. Every worker runs the one loop: see `training.sharing`."""

import logging
import tempfile
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from covey.ops.devices import device
from covey.ops.distributed.connection import connected, require_shared
from covey.ops.errors import Fault, InputError, first_line
from covey.ops.settings import Settings
from covey.ops.store.files import PARTIAL, read_json, write_json
from covey.ops.training.checkpoints import Curves, plain_tensors
from covey.ops.training.loop import Diverged, Method, Schedule, train
from covey.ops.training.sharing import is_leader
from covey.ops.training.views import Views

RESTARTS = 3
RESULT_FILE, STATE_FILE = "result.json", "state.safetensors"


def train_anywhere(
    settings: Settings,
    method: Method,
    views: Views,
    schedule: Schedule,
    seed: int,
    checkpoint: Path | None = None,
) -> Curves:
    """`train`, on the settings' cluster if they name one. Cached vectors take only seconds here."""
    if not (settings.ray_address and views.on_pixels and checkpoint):
        return train(method, views, schedule, seed, checkpoint)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=checkpoint.parent) as name:
        _fit(settings, Path(name), (method.cpu(), views, schedule, seed, checkpoint))
        result = read_json(Path(name, RESULT_FILE))
        if "diverged" in result:
            raise Diverged(result["diverged"])
        method.load_state_dict(load_file(Path(name, STATE_FILE)))
    method.to(device()).eval()
    return result["curves"]


def _fit(settings: Settings, folder: Path, arguments: tuple[Any, ...]) -> None:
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
            trainer.fit()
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
