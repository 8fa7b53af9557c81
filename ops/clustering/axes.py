"""The directions in which points spread most, at a cost that suits few points or long ones."""

import numpy as np
import scipy.linalg

WHOLE_UP_TO = 1200  # A whole decomposition's time grows with the cube of this side.
SPARE, ROUNDS = 64, 3


def main_axes(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` orthonormal columns, the widest last. `points` are not centered first."""
    if len(points) >= points.shape[1]:
        return _leading(points.T @ points, count)
    spanning = points.T @ _leading(points @ points.T, count)
    return orthonormal(spanning[:, ::-1])[:, ::-1]


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """SciPy's routines keep to single precision, where NumPy's take twice as long."""
    return scipy.linalg.qr(columns, mode="economic", check_finite=False)[0]


def _leading(scatter: np.ndarray, count: int) -> np.ndarray:
    if len(scatter) <= max(WHOLE_UP_TO, count + SPARE):
        return scipy.linalg.eigh(scatter, driver="evd", check_finite=False)[1][:, -count:]
    # Subspace iteration (Halko et al., 2011).
    basis = np.random.default_rng(0).standard_normal((len(scatter), count + SPARE), np.float32)
    for _ in range(ROUNDS):
        # A cheaper way than QR to keep the columns from all turning to the widest axis.
        basis = scipy.linalg.lu(scatter @ basis, permute_l=True, check_finite=False)[0]
    basis = orthonormal(basis)
    return basis @ np.linalg.eigh(basis.T @ scatter @ basis)[1][:, -count:]
