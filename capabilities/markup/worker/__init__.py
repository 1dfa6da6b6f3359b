"""Confined: nh3 cleans the markup, and tinycss2 parses its styles.

Each run or step that displays markup gets a new worker, so no display reaches another run's.
"""
