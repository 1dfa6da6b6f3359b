"""Confined: nh3 cleans the markup, and tinycss2 parses its styles.

Each run gets a new worker, which can open no file.
"""
