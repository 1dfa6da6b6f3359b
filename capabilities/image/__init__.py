"""The host's side of work on pictures.

A picture may come from a script or a document, so only a confined worker decodes it. `shrinking`
asks one to make pictures fit an answer.
"""
