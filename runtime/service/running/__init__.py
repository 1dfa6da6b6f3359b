"""Runs, from their wait in the queue until their outcome is forgotten.

A `Run` is a task of its own, so it can outlive the request that started it. Clients follow its
events, and answer the calls that it makes to their tools.
"""
