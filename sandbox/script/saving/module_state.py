"""The state inside modules that a session keeps: random generators, options and open figures.

Each piece is saved like a variable, under its key in `_PIECES`. A key is the name of a module,
which a space and a word may follow. The keys are part of the format.
"""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from . import makers


def _pandas_options(pandas: Any) -> dict[str, object]:
    """Return the options that differ from their defaults, which have no public listing."""
    config = pandas._config.config
    names = config._registered_options.keys() - config._deprecated_options.keys()
    now = {name: pandas.get_option(name) for name in sorted(names)}
    return {name: now[name] for name in now if now[name] != config.get_default_val(name)}


def _plot_style(matplotlib: Any) -> dict[str, object]:
    now, at_first = matplotlib.rcParams, matplotlib.rcParamsOrig
    return {name: now[name] for name in now if name != "backend" and now[name] != at_first[name]}


def _open_figures(pyplot: Any) -> list[object]:
    """Return the figures with the current one last. Unpickling a figure reopens it in pyplot."""
    return [manager.canvas.figure for manager in pyplot._pylab_helpers.Gcf.get_all_fig_managers()]


_PIECES: dict[str, tuple[Callable[[Any], object], Callable[[Any, Any], object]]] = {
    "matplotlib.pyplot": (_open_figures, lambda m, figures: [m.figure(each) for each in figures]),
    "matplotlib": (_plot_style, lambda m, style: m.rcParams.update(style)),
    "pandas": (_pandas_options, lambda m, options: [m.set_option(*o) for o in options.items()]),
    "numpy errors": (lambda m: m.geterr(), lambda m, handling: m.seterr(**handling)),
    "numpy printing": (lambda m: m.get_printoptions(), lambda m, o: m.set_printoptions(**o)),
    "numpy.random": (lambda m: m.get_state(legacy=False), lambda m, state: m.set_state(state)),
    "random": (lambda m: m.getstate(), lambda m, state: m.setstate(state)),
    "decimal": (lambda m: m.getcontext(), lambda m, context: m.setcontext(context)),
    "csv": (lambda m: m.field_size_limit(), lambda m, limit: m.field_size_limit(limit)),
    "sys digits": (lambda m: m.get_int_max_str_digits(), lambda m, n: m.set_int_max_str_digits(n)),
    "sys": (lambda m: m.getrecursionlimit(), lambda m, limit: m.setrecursionlimit(limit)),
}


def collect() -> dict[str, object]:
    """Return the state of the modules that are loaded, by key."""
    found = {}
    for key, (get, _) in _PIECES.items():
        # The module may not be loaded. Or it lacks a name, which must not cost the whole session.
        with contextlib.suppress(Exception):
            state = get(sys.modules[key.partition(" ")[0]])
            if state not in ({}, []):  # restoring nothing would import the module in vain
                found[key] = state
    return found


def restore(key: str, state: object) -> None:
    _PIECES[key][1](makers.module(key.partition(" ")[0]), state)
