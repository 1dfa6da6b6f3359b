"""What a model and a type checker are told about a runtime.

`catalogue` follows the grants' annotations to every class that a script can meet. The prompt, its
`outline` and the type stub are written from it, so none can drift from what the broker enforces.
"""
