"""The confined side of image processing, which uses Pillow.

`picture` and `shrinker` answer the host, which trusts nothing that they say. An edit goes through
`decoding`, then `colours`, then the resize or crop itself, and last `encoding`.
"""
