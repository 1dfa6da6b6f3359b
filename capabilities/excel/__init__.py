"""The host's side of reading workbooks.

A script holds a `granted.Workbook`, which checks each call's arguments and passes the call on to a
reader's workbook. The reader is the application's own (see `protocols`) or the built-in one. The
built-in reader (`confined_book`) hands the file's descriptor to a confined worker (`worker/`).

This code is trusted, and parses no workbook.
"""
