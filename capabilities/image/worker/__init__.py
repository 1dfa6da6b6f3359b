"""The confined side of work on pictures, which uses Pillow.

`picture` and `shrinker` answer the host, which trusts nothing that they say.
"""
