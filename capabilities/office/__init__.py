"""What the readers of workbooks, Word files and presentations have in common.

Nearly all of it runs confined, in `worker/`. The package grants nothing of its own.
"""
