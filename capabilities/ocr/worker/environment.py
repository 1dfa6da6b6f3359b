"""What the engine's libraries read as they load. Only the fork server imports this, and first."""

import os

os.environ.update(
    # Or onnxruntime would report to its maker from the fork server, which is not confined.
    ORT_DISABLE_TELEMETRY="1",
    # Threads don't survive a fork, and a worker can start none.
    OPENBLAS_NUM_THREADS="1",
    OMP_NUM_THREADS="1",
    MKL_NUM_THREADS="1",
    VECLIB_MAXIMUM_THREADS="1",
)
