"""The RestrictedPython policy.

The stock policy wraps every attribute, item and loop in a call. This one checks names while
compiling and leaves the code as it was written, so that scripts run at CPython's speed.
"""

import ast
import builtins
import contextlib
import sys
from collections.abc import Collection, Iterator, Mapping
from types import ModuleType
from typing import Any, TypeVar

from RestrictedPython.transformer import RestrictingNodeTransformer

from . import allowed, guards, modules, names
from .allowed import ALLOWED
from .names import PolicyError

N = TypeVar("N", bound=ast.AST)

# Syntax that the stock policy refuses or rewrites. Any that it doesn't know stays refused.
_ORDINARY = """
    AnnAssign AsyncFor AsyncFunctionDef AsyncWith AugAssign Await For FunctionDef Interactive
    DictComp GeneratorExp ListComp SetComp Module Nonlocal Subscript TryStar comprehension
    Match match_case MatchAs MatchMapping MatchOr MatchSequence MatchSingleton MatchStar
    ParamSpec TypeAlias TypeVar TypeVarTuple
"""
_CATCHES_A_REFUSAL = {"ImportError", "ModuleNotFoundError", "AttributeError"}
_MARKERS = (ast.expr_context, ast.operator, ast.boolop, ast.unaryop)
FUTURE_ANNOTATIONS = 0x100_0000  # CO_FUTURE_ANNOTATIONS
_BY_NAME = {"getattr", "setattr", "delattr"}
_UNBOUND_FORMATS = (["str", "format"], ["str", "format_map"])


class Policy(RestrictingNodeTransformer):
    def __init__(self, grants: Collection[str] | None, scope: Mapping[str, object]) -> None:
        """Create the policy for one script. `scope` holds the globals that it starts with."""
        super().__init__()
        self._granted = "" if grants is None else f" {names.list_grants(grants)}"
        self._scope = scope
        self._faults: list[PolicyError] = []
        self._is_optional = False  # the script expects a refusal here, so it comes at run time
        # Under `except Exception`, an absent package is refused at run time too.
        self._catches_all = False
        self._class_depth = 0
        self._bound: dict[str, str | None] = {}  # for each name, the module it always means
        self._aliases: dict[str, str] = {}  # the script's own names for guarded functions
        self._called: set[ast.AST] = set()  # expressions whose values are only called
        self._dotted_uses: list[tuple[ast.Attribute, list[str]]] = []

    def apply(self, tree: ast.AST, flags: int = 0) -> list[PolicyError]:
        """Change a tree that will be compiled with `flags` in place, and return every fault."""
        self._tree = tree
        # Postponed annotations are kept as text, which is checked if it is ever evaluated.
        are_postponed = flags & FUTURE_ANNOTATIONS or _postpones_annotations(tree)
        self._skipped = ("annotation", "returns") if are_postponed else ()
        self.visit(tree)
        for node, path in self._dotted_uses:
            self._check_dotted(node, path)
        return self._faults

    def visit(self, node: ast.AST) -> Any:
        """Visit a node as RestrictedPython does, but with fewer lookups."""
        visitor = _VISITORS.get(type(node))
        return visitor(self, node) if visitor else self.generic_visit(node)

    def node_contents_visit(self, node: N) -> N:
        for field in node._fields:
            value = None if field in self._skipped else getattr(node, field, None)
            if type(value) is list:
                value[:] = [self.visit(x) or x if isinstance(x, ast.AST) else x for x in value]
            elif isinstance(value, ast.AST) and not isinstance(value, _MARKERS):
                setattr(node, field, self.visit(value) or value)
        return node

    def error(self, node: ast.AST, info: str) -> None:
        self._faults.append(PolicyError(info, getattr(node, "lineno", None)))

    def check_name(self, node: Any, name: str | None, allow_magic_methods: bool = False) -> None:
        self._bind(node, name, None)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            self.check_name(node, node.id)
        elif self._needs_guard(node, self._aliases.get(node.id, node.id)):
            return _through(names.GUARDED, node)
        elif node.id in names.RESERVED and not (node.id == "__import__" and modules.are_real):
            self.check_name(node, node.id)
        elif node.id == "breakpoint" and node.id not in self._bound:
            self.error(node, names.why_closed(node.id))
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        self.check_name(node, node.arg)
        return self.node_contents_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._class_depth += 1
        self._visit_ordinary(node)
        self._class_depth -= 1
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        match node:
            case ast.Assign([ast.Name("__match_args__")], ast.Tuple(items)):
                self._check_closed(node, [i.value for i in items if isinstance(i, ast.Constant)])
            case ast.Assign([ast.Name(alias)], ast.Name(name) | ast.Attribute(attr=name)):
                if name in guards.GUARDED_NAMES:
                    self._aliases[alias] = name
        return self.node_contents_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("__import__"), [ast.Constant(str(name))], []) if (
                name in ALLOWED - allowed.ONLY.keys() - {"builtins"}
            ):
                return node
            case ast.Call(ast.Name(function), [_, ast.Constant(str(name)), *rest]):
                has_default = function == "getattr" and rest
                if function in _BY_NAME and not has_default:
                    self._check_closed(node, [name])
            case ast.Call(ast.Name("map" | "reduce") | ast.Attribute(attr="reduce"), [given, *_]):
                self._called.add(given)
        self._called.add(node.func)
        # A guarded function may return another, as in `getattr(builtins, "eval")(text)`.
        needs_guard = isinstance(node.func, ast.Name) and self._needs_guard(node, node.func.id)
        self.node_contents_visit(node)
        return _through(names.GUARDED, node) if needs_guard else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_read = isinstance(node.ctx, ast.Load)
        match node:
            case ast.Attribute(ast.Attribute(attr="__code__") as code, fact) if is_read:
                if fact in names.CODE_FACTS:
                    self.node_contents_visit(code)
                    return node
        if is_read and not self._is_optional and (path := _dotted(node)):
            self._dotted_uses.append((node, path))
        is_refused = names.is_closed(node.attr) or self._is_plain_escape(node)
        self.node_contents_visit(node)
        if is_refused:
            self.error(node, names.why_closed(node.attr))
        if modules.are_real and node not in self._called and _dotted(node) in _UNBOUND_FORMATS:
            return node
        if is_read and self._needs_guard(node, node.attr):
            return _through(names.GUARDED, node)
        if node.attr not in names.CHECKED_LATE or not is_read:
            return node
        if isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            if closed := guards.closed_field(node.value.value):
                self.error(node, names.why_closed(closed))
            return node
        return _through(names.LATE_CHECK, node, node.value, ast.Constant(node.attr))

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        self._check_pattern(node, node.value, [])
        return node

    def visit_MatchClass(self, node: ast.MatchClass) -> ast.AST:
        self._check_pattern(node, node.cls, node.kwd_attrs)
        for pattern in node.patterns + node.kwd_patterns:
            self.visit(pattern)
        return node

    def visit_Try(self, node: ast.Try) -> ast.AST:
        return self._visit_catching(node, [h.type or ast.Name("Exception") for h in node.handlers])

    def visit_With(self, node: ast.With) -> ast.AST:
        calls = [item.context_expr for item in node.items]
        return self._visit_catching(node, [c for c in calls if "suppress" in _names_in(c)])

    def visit_If(self, node: ast.If) -> ast.AST:
        match node.test:
            case ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
                asks_first = True
            case test:
                asks_first = isinstance(test, ast.Call) and _dotted(test.func) == ["hasattr"]
        with self._optional(asks_first):
            return self.node_contents_visit(node)

    def visit_Import(self, node: ast.Import) -> ast.AST:
        for alias in node.names:
            self._check_module(node, alias.name)
            top = alias.name.partition(".")[0]
            self._bind(node, alias.asname or top, alias.name if alias.asname else top)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        module = "." * node.level + (node.module or "")
        is_importable = self._check_module(node, module)
        for alias in node.names:
            self._bind(node, alias.asname or alias.name, f"{module}.{alias.name}")
            if alias.asname and alias.name in guards.GUARDED_NAMES | guards.NATIVE_NAMES:
                self._aliases[alias.asname] = alias.name
            is_hidden_module = alias.name in names.MODULE_NAMES and not modules.are_real
            if names.is_closed(alias.name) or is_hidden_module:
                self.error(node, names.why_closed(alias.name))
            elif is_importable and (why := modules.why_hidden(module, alias.name)):
                self.error(node, why)
        return node

    def _needs_guard(self, node: ast.AST, name: str) -> bool:
        """Return whether to pass the value of a name through `guards.guarded`.

        A function's guard takes its place only where the function is called. Anywhere else the
        script could compare, print or pickle the guard, and get a result that CPython does not.
        """
        is_guarded_call = name in guards.GUARDED_NAMES and node in self._called
        return is_guarded_call or name in guards.NATIVE_NAMES

    def _visit_catching(self, node: ast.AST, catchers: list[ast.expr]) -> ast.AST:
        caught = {name for catcher in catchers for name in _names_in(catcher)}
        before = self._catches_all
        self._catches_all |= "Exception" in caught
        with self._optional(bool(caught & _CATCHES_A_REFUSAL)):
            self.node_contents_visit(node)
        self._catches_all = before
        return node

    def _visit_ordinary(self, node: ast.AST) -> ast.AST:
        self.check_name(node, getattr(node, "name", None))
        return self.node_contents_visit(node)

    def _bind(self, node: ast.AST, name: str | None, module: str | None) -> None:
        if name in names.RESERVED:
            self.error(node, names.why_closed(name))
        if name:
            self._bound[name] = module if self._bound.get(name, module) == module else None

    @contextlib.contextmanager
    def _optional(self, is_optional: bool) -> Iterator[None]:
        before, self._is_optional = self._is_optional, self._is_optional or is_optional
        yield
        self._is_optional = before

    def _is_plain_escape(self, node: ast.Attribute) -> bool:
        """Return whether an attribute meant for a script's own classes is used on another class."""
        name = getattr(node.value, "id", None)
        if node.attr == "__subclasses__":
            match node.value:
                case ast.Call(ast.Name("type"), [ast.Name()]) | ast.Attribute(ast.Name()):
                    return (_dotted(node.value) or [""])[0] in vars(builtins)
            return name is None or name in vars(builtins)
        if node.attr == "__self__":
            return name in vars(builtins)
        return node.attr == "__getattribute__" and not self._class_depth

    def _check_closed(self, node: ast.AST, attributes: list[Any]) -> None:
        for name in filter(names.is_closed, attributes):
            self.error(node, names.why_closed(name))

    def _check_pattern(self, node: ast.AST, dotted: ast.expr, attributes: list[str]) -> None:
        """Check the attributes that a pattern reads, since it can't hold a run-time check."""
        for name in (_dotted(dotted) or [])[1:] + attributes:
            if names.is_closed(name) or (name in names.CHECKED_LATE and name.startswith("_")):
                self.error(node, names.why_closed(name))

    def _check_module(self, node: ast.AST, name: str) -> bool:
        """Refuse a forbidden import. Return whether to check the names taken from the module."""
        is_absent = self._catches_all and name.partition(".")[0] not in sys.stdlib_module_names
        if modules.may_import(name) or self._is_optional or is_absent:
            return modules.may_import(name) and not self._is_optional
        if not self._may_be_own(name):
            self.error(node, modules.why_refused(name) + self._granted)
        return False

    def _may_be_own(self, name: str) -> bool:
        """Return whether this is a module of the data directory, or one the script may create."""
        if not (top := name.partition(".")[0]):
            return self._granted == ""  # only a module has a package to be relative to
        if top in sys.stdlib_module_names:
            return False
        nodes = list(ast.walk(self._tree))
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and type(n.value) is str]
        writes_it = any(".py" in text for text in texts) and any(top in text for text in texts)
        extends_path = any(_dotted(n) == ["sys", "path"] for n in nodes if type(n) is ast.Attribute)
        return (
            writes_it or (extends_path and not allowed.reason_against(top)) or modules.is_own(top)
        )

    def _check_dotted(self, node: ast.Attribute, path: list[str]) -> None:
        """Refuse a name such as `os.system` while compiling, where `os` can only be the module."""
        root, *between, name = path
        earlier = self._scope.get(root)
        module = self._bound.get(root, earlier.__name__ if type(earlier) is ModuleType else None)
        module = ".".join([module or "", *between])
        is_ours = module in ALLOWED and not names.is_closed(name)
        if is_ours and (why := modules.why_hidden(module, name)):
            self.error(node, why)


for _node in _ORDINARY.split():
    setattr(Policy, f"visit_{_node}", Policy._visit_ordinary)
_VISITORS = {
    kind: visitor
    for kind in vars(ast).values()
    if isinstance(kind, type) and (visitor := getattr(Policy, f"visit_{kind.__name__}", None))
}


def _through(check: str, node: ast.expr, *arguments: ast.expr) -> ast.AST:
    """Return the call of a built-in that takes the node's place. By default it gets the node."""
    call = ast.Call(ast.Name(check, ast.Load()), list(arguments or [node]), [])
    return ast.fix_missing_locations(ast.copy_location(call, node))


def _postpones_annotations(tree: ast.AST) -> bool:
    """Return whether a module's future statements include `annotations`."""
    for index, node in enumerate(tree.body if isinstance(tree, ast.Module) else ()):
        match node:
            case ast.Expr(ast.Constant(str())) if index == 0:
                pass
            case ast.ImportFrom("__future__", features, 0):
                if any(feature.name == "annotations" for feature in features):
                    return True
            case _:
                break
    return False


def _names_in(node: ast.expr) -> set[str]:
    return {getattr(part, "id", None) or getattr(part, "attr", "") for part in ast.walk(node)}


def _dotted(node: ast.expr) -> list[str] | None:
    path = []
    while isinstance(node, ast.Attribute):
        path.append(node.attr)
        node = node.value
    return [node.id, *reversed(path)] if isinstance(node, ast.Name) else None
