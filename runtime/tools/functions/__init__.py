"""The tools themselves. Each is a function, and `toolbox` lists them.

A function's signature is the tool's schema, and its docstring is what the model reads.
"""
