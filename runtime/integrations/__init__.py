"""Thin layers for other software. Each module imports the package that it is named for."""
