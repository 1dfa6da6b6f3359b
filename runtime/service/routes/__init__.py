"""What a client may ask.

`table` lists every route with its handler and its token, and `openapi` describes that table.
"""
