"""The likelihood kernels on a CUDA device. Its modules need numba-cuda and torch."""

import numpy as np

# numba-cuda 0.30 looks up this alias as it loads, though NumPy 2.5 has dropped it.
vars(np).setdefault("row_stack", np.vstack)
