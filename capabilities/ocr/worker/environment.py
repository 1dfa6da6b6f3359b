"""Sets the variables that the libraries read as they load. The fork server imports this first."""

import os

os.environ.update(
    # Otherwise onnxruntime would send telemetry from the fork server, which is not confined.
    ORT_DISABLE_TELEMETRY="1",
    # Threads don't survive a fork, and a worker can't start new ones.
    OPENBLAS_NUM_THREADS="1",
    OMP_NUM_THREADS="1",
    MKL_NUM_THREADS="1",
    VECLIB_MAXIMUM_THREADS="1",
)
