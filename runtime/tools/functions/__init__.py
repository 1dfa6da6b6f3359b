"""The tools themselves. Each is a function, in a file that is named after it.

A function's signature is the tool's schema, and its docstring is what the model reads.
"""
