"""The host's side of reading workbooks.

A script holds a `granted.Workbook`, which checks its arguments and asks a workbook from some
reader: the application's own (`protocols`), or the built-in one. That one (`confined_book`) hands
the file's descriptor to a confined worker (`worker/`).

This code is trusted, and parses no workbook.
"""
