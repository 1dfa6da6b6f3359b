"""The soak. See `__main__` for the command."""

import sys
from pathlib import Path

sys.path += [str(Path(__file__).parents[2] / folder) for folder in ("examples", "tests/support")]
