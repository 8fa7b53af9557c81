"""Where networks run, and in what precision."""

import functools
import warnings
from contextlib import AbstractContextManager
from typing import Any

import torch

from covey.ops.driver import report_unusable_gpu
from covey.ops.errors import first_line


@functools.cache
def device() -> torch.device:
    """A GPU only if it really computes: PyTorch also finds those that are too old for it."""
    with warnings.catch_warnings(record=True, action="always") as complaints:
        try:
            if torch.cuda.is_available():
                torch.ones(1, device="cuda").add(1).item()
                return torch.device("cuda")
            causes: list[Any] = [each.message for each in complaints]  # Of a faulty driver.
        except Exception as error:  # Its late start-up wraps errors in a type of its own.
            causes = [error]
    if causes:
        report_unusable_gpu("PyTorch", first_line(causes[0]))
    return torch.device("cpu")


def mixed_precision(enabled: bool = True) -> AbstractContextManager[object]:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device().type, torch.bfloat16, enabled=enabled and native)
