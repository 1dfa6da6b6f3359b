"""The application's side of `fs`. It checks arguments and decodes text, but opens no data file.

A `DataDirectory` passes each operation to the code in `sandbox/files`. During a run, that code runs
in the run's supervisor. When the application uses a `FileSystem` directly, it runs in this process.
"""
