"""DSPy's bridge, by which a script that imports dspy uses the host's language model.

DSPy sets it up with code that reaches into `sys.modules` and `sys.meta_path`, which the language
policy refuses. `INSTALL` does the same with code that the policy allows.
"""

import re

from dspy.primitives.facade import BOOTSTRAP
from dspy.primitives.sandbox_guest import CALL_TOOL

__all__ = ["BOOTSTRAP", "CALL_TOOL", "FLEX_INPUTS", "INSTALL", "SPEC"]

SPEC = "__dspy_spec"
FLEX_INPUTS = "__dspy_flex_inputs"

# Run in place of BOOTSTRAP. DSPy would send every tool's calls through CALL_TOOL. Here each goes
# through the tool's own grant, so that `on_call` sees it by name.
INSTALL = f"""
import dspy
from dspy.primitives.sandbox_guest import install as _install

def {CALL_TOOL}(tool, arguments, _granted={{name: globals()[name] for name in _spec["tools"]}}):
    return _granted[tool](**arguments)

_install(globals(), _spec)
"""
_REBINDING = re.compile(r'^if "__dspy_guest_spec" in globals\(\): .*\n', re.MULTILINE)


def is_internal_name(name: object) -> bool:
    return isinstance(name, str) and name.startswith("__dspy")


def without_rebinding(code: str) -> str:
    """Remove the line that RLM adds for interpreters that define their tools anew in each step."""
    return _REBINDING.sub("", code, count=1)
