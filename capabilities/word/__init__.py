"""The host's side of reading Word files.

A script holds a `granted.Word`, which checks each call's arguments and passes the call on to a
reader's document. The reader is the application's own (see `protocols`) or the built-in one. The
built-in reader (`confined_document`) hands the file's descriptor to a confined worker (`worker/`).
"""
