"""The kernel layer: one file for each mechanism, and `confine` to apply them in order.

It is never loaded under `isolation="process"`.
"""
