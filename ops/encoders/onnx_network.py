"""Running an exported network."""

from pathlib import Path

import numpy as np

INPUT = "pixels"


class OnnxNetwork:
    """One image a call: 8-bit activations are scaled by batch, so batch mates would matter."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        # One single-threaded call on each core is faster than sharing the cores in one call.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # Its fused sum and normalization takes twice as long as the two apart.
        self.session = onnxruntime.InferenceSession(
            path, options, disabled_optimizers=["SkipLayerNormFusion"]
        )

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """The vector of uint8 pixels of shape (side, side, 3)."""
        batch = pixels.transpose(2, 0, 1)[None].astype(np.float32, order="C") / 255
        return self.session.run(None, {INPUT: batch})[0][0]
