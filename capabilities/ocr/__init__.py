"""Text from images: the `ocr` capability, and the engine that the extra of that name installs."""
