"""The application's side of `fs`. It checks arguments and decodes text, and opens no file.

A `DataDirectory` has the code in `sandbox/files` do the work: in the run's supervisor during a run,
and in this process when the application uses a `FileSystem` by itself.
"""
