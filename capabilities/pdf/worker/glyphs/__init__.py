"""The faults of PDFium's characters, with one module for each kind.

Each module finds its fault on a sheet, and `page/text.py` applies what they found.
"""
