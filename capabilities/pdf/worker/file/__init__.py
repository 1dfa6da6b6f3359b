"""What belongs to the file as a whole: its bytes, password, outline, attachments and checksums.

PDFium gets the bytes through `source`, which notes what was read. That lets the worker answer some
questions for which PDFium has no call.
"""
