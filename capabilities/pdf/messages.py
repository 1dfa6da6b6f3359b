"""What the host and a PDFium worker both call a box."""

Box = tuple[float, float, float, float]  # left, top, right, bottom: points on the page as shown
