"""The request handlers.

`table` lists every route with its handler and the token that it needs. `openapi` turns that table
into `/openapi.json`.
"""
