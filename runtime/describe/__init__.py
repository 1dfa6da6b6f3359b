"""What a model and a type checker are told about a runtime.

`catalogue` follows the grants' annotations to every class that a script can meet. The prompt and
the type stub are both written from it, so neither can drift from what the broker enforces.
"""
