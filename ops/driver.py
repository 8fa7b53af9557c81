"""Whether this machine may have a GPU, found without the seconds that importing PyTorch takes."""

import ctypes
import logging
import os
import sys

AMD_DEVICE = "/dev/kfd"
NVIDIA_DRIVER = "libcuda.so.1"


def has_gpu_driver() -> bool:
    if sys.platform != "linux" or os.path.exists(AMD_DEVICE):
        return True
    try:
        ctypes.CDLL(NVIDIA_DRIVER)
    except OSError:
        return False
    return True


def report_unusable_gpu(library: str, cause: str) -> None:
    logging.getLogger(__name__).warning(
        "%s cannot use the GPU (%s), so covey uses the CPU in its place.", library, cause
    )
