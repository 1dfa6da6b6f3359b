"""The confined side of work on pictures, which uses Pillow.

`shrinker` is a worker's program. The host trusts nothing that it says.
"""
