"""Runs as a child Python starts. It may import nothing of capsand's.

joblib sends a script's functions as compiled code, which calls the policy's two built-ins.
"""

import builtins

vars(builtins).update(__checked_attribute__=getattr, __guarded__=lambda value: value)
