"""The host's side of image processing.

A picture may come from a user, a script or a document, so only a confined worker decodes it.
`granted` is the capability `image`, and `shrinking` makes pictures fit a tool's answer.
"""
