"""The default OCR engine. It runs inside a confined worker, and the host trusts none of it."""
