"""A worker for text that is already out of its document, whichever reader or OCR engine gave it.

Such text is still untrusted, and can make a pattern or a normalization slow. Here that costs only
a worker, which the host can stop.
"""
