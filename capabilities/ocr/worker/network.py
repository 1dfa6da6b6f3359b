"""A neural network that takes a grey image, run on the calling thread alone."""

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image


class Network:
    def __init__(self, model: str | bytes) -> None:
        """Load a model from its path, or from the contents of its file."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it plans for one input shape, and ours all differ
        # Some of the weights are denormal numbers, which some processors multiply very slowly.
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        self._session = onnxruntime.InferenceSession(
            model,
            options,
            ["CPUExecutionProvider"],
            # This fusion slows the recognizer's last layer, which has a column for each character.
            disabled_optimizers=["MatmulTransposeFusion"],
        )
        self._input: str = self._session.get_inputs()[0].name
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, image: Image.Image) -> NDArray[np.float32]:
        plane = np.asarray(image, np.float32) / 127.5 - 1
        try:
            outputs = self._session.run(None, {self._input: np.stack([plane] * 3)[None]})
        except Exception as error:
            if "alloc" in str(error):  # onnxruntime has no exception class for a failed allocation
                raise MemoryError from None
            raise
        output: NDArray[np.float32] = outputs[0][0]
        return output
