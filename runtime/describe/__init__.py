"""What a model and a type checker are told about a runtime.

`catalogue` follows the grants' annotations to every class that a script can meet. The prompt, its
short `outline` and the type checker's `stub` are all generated from the catalogue, so they always
match what the broker enforces. `typecheck` filters the findings of ty, which `ty_process` runs.
"""
