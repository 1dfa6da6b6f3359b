"""A resumed session gives the same results as the session that was saved would have given."""

import sys

import pytest

from capsand.runtime import SandboxRuntime

# For each case, a step before the save, and a step after it.
CASES = {
    "shared objects": (
        """
inner = [1]
outer, pair = {"a": inner, "b": [inner]}, (inner, 2)
alias, ring = pair, []
ring.append(ring)
keys, everything = outer.keys(), globals()
""",
        """
inner.append(2)
outer["c"] = 3
outer, pair, alias is pair, ring[0] is ring, list(keys), everything is globals()
""",
    ),
    "globals": (
        "count = 1\ndef bump(by=1, *, seen=[]):\n global count\n count += by\n seen.append(by)\n"
        " return seen\nbump()",
        "count += 10\nbump(5), count",
    ),
    "closures": (
        """
def counter():
    n = 0
    def up():
        nonlocal n
        n += 1
    def factorial(k): return k * factorial(k - 1) if k else 1
    return up, lambda: n, factorial
up, read, factorial = counter()
up()
""",
        "up()\nread(), factorial(5)",
    ),
    "lambdas on one line": (
        "fs_ = [lambda: 1, lambda: 2, *[lambda i=i: i for i in (3, 4)], (lambda: lambda: 5)()]",
        "[f() for f in fs_]",
    ),
    "a name that was defined again": (
        "def f(): return 'old'\nold = f\ndef f(): return 'new'",
        "old(), f()",
    ),
    "decorators": (
        """
import contextlib, functools
def twice(f):
    @functools.wraps(f)
    def wrapper(x): return f(f(x))
    return wrapper
@twice
def inc(x: int) -> int:
    "Add."
    return x + 1
@functools.lru_cache(maxsize=7)
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
@contextlib.contextmanager
def tag(): yield "in"
@functools.singledispatch
def show(x): return "any"
@show.register
def _(x: int): return "int"
half = functools.partial(pow, exp=0.5)
""",
        """
with tag() as got: pass
[inc(1), inc.__name__, inc.__doc__, str(inc.__annotations__), fib(60), fib.cache_info().maxsize,
 got, show(1), show(""), half(9)]
""",
    ),
    "classes": (
        """
import abc, functools
class Shape(abc.ABC):
    made = []
    def __init_subclass__(cls, /, sides): Shape.made.append((cls.__name__, sides))
    @abc.abstractmethod
    def area(self): ...
    def describe(self): return "shape"
class Square(Shape, sides=4):
    def __init__(self, side): self.__side = side
    def area(self): return self.__side**2
    def describe(self): return "square " + super().describe()
    def __hash__(self): return 7
    @property
    def side(self): return self.__side
    @functools.cached_property
    def edge(self): return 4 * self.side
    @classmethod
    def unit(cls): return cls(1)
    @staticmethod
    def corners(): return 4
    class Inner: pass
Shape.register(int)
Square.known = {Square(9)}
class Slim: __slots__ = ("a", "__b")
square, slim = Square(3), Slim()
slim.a, area = 1, square.area
""",
        """
try: Shape()
except TypeError as error: refusal = str(error)
[isinstance(square, Square), isinstance(1, Shape), Shape.made, area(), square.describe(), refusal,
 square.edge, Square.unit().side, square.corners(), Square.Inner.__qualname__, slim.a,
 hasattr(slim, "__dict__"), [each in Square.known for each in Square.known]]
""",
    ),
    "classes that do not expect to be pickled": (
        """
import collections
class Wrapper:
    def __init__(self, inner): self._inner = inner
    def __getattr__(self, name): return getattr(self._inner, name)
class Counted:
    made = 0
    def __new__(cls, size):
        Counted.made += 1
        return super().__new__(cls)
class Metres(float):
    def __new__(cls, km): return super().__new__(cls, km * 1000)
class Recent(collections.OrderedDict):
    def __init__(self, most): self.most, self.writes = most, 0
    def __setitem__(self, key, value):
        self.writes += 1
        super().__setitem__(key, value)
class Doubled(list):
    factor = 2
    def extend(self, items): super().extend(2 * each for each in items)
    append = None
class Logged:
    __slots__ = ("a",)
    def __setattr__(self, name, value): object.__setattr__(self, name, value + 1)
wrapper, counted, far = Wrapper([3]), Counted(1), Metres(2)
recent, doubled = Recent(2), Doubled([1])
recent["a"], recent["b"], (logged := Logged()).a = 1, 2, 1
recent.move_to_end("a")
""",
        """
[wrapper.count(3), Counted.made, far + 0, list(recent.items()), recent.writes, doubled[:], logged.a,
 [name for name in vars(Doubled) if name[0] != "_"]]
""",
    ),
    "subclasses of classes that have a __reduce__": (
        """
import collections, datetime, decimal, pathlib, random
class Bag(collections.Counter):
    def __init__(self, items=(), name=""): super().__init__(items); self.name = name
class Groups(collections.defaultdict):
    def __init__(self, n=0): super().__init__(list); self.n = n
class Window(collections.deque):
    def __init__(self, n): super().__init__(maxlen=n); self.total = 0
    def append(self, x): self.total += x; super().append(x)
class Doubles(set):
    def __init__(self, items=()): super().__init__(2 * x for x in items)
class Frozen(frozenset):
    def __new__(cls, items): return super().__new__(cls, [2 * x for x in items])
class Money(decimal.Decimal):
    def __new__(cls, text, unit="USD"):
        self = super().__new__(cls, text)
        self.unit = unit
        return self
class Zone(datetime.tzinfo):
    def __init__(self, hours): self.hours = hours
    def utcoffset(self, _): return datetime.timedelta(hours=self.hours)
class Dice(random.Random):
    def __init__(self): super().__init__(1); self.rolls = 0
class Pair(collections.namedtuple("Pair", "a b")):
    def __new__(cls, a, b): return super().__new__(cls, 2 * a, b)
class Place(pathlib.PurePosixPath): pass
bag, groups, window = Bag("aab", "n"), Groups(5), Window(2)
doubles, frozen = Doubles([1]), Frozen([1])
money, dice, pair, places = Money("1.5", "EUR"), Dice(), Pair(1, 2), {Place("a/b")}
noon, counts = datetime.datetime(2020, 1, 1, 12, tzinfo=Zone(2)), collections.Counter("a")
dice.rolls, counts.label = 4, "letters"
groups[1].append(2), dice.random(), [window.append(n) for n in range(4)]
""",
        """
[bag.name, dict(bag), groups.n, groups[1], groups[2], list(window), window.total, window.maxlen,
 list(doubles), list(frozen), str(money), money.unit, dice.rolls, dice.random(), pair.a,
 noon.isoformat(), counts.label, counts["a"], Place("a/b") in places]
""",
    ),
    "a shared __dict__": (
        """
import argparse
class Attributes(dict):
    def __init__(self): self.__dict__ = self
class Borg:
    shared = {}
    def __init__(self, shares=True):
        if shares: self.__dict__ = Borg.shared
both, alone, one, other = Attributes(), Borg(False), Borg(), Borg()
options = vars(arguments := argparse.Namespace(n=1))
""",
        "both.a, both['b'], one.x, options['n'] = 1, 2, 3, 4\n"
        "dict(both), both.b, other.x, Borg().x, vars(alone), arguments.n",
    ),
    "constants that are compared by identity": (
        "import argparse, math\nparser, gaps = argparse.ArgumentParser(), [math.nan]",
        "vars(parser.parse_args([])), math.nan in gaps",
    ),
    "a graph": (
        """
class Node:
    def __init__(self, name): self.neighbours, self.name = set(), name
    def __hash__(self): return hash(self.name)
a, b = Node("a"), Node((0, 1))
a.neighbours.add(b), b.neighbours.add(a)
""",
        "a in b.neighbours, b in a.neighbours",
    ),
    "a metaclass": (
        """
class Counting(type):
    made = 0
    def __new__(meta, name, bases, body):
        Counting.made += 1
        return super().__new__(meta, name, bases, body | {"number": Counting.made})
class First(metaclass=Counting): pass
""",
        "class Second(First): pass\nFirst.number, Second.number",
    ),
    "dataclasses and named tuples": (
        """
import collections, dataclasses, typing
@dataclasses.dataclass(order=True)
class Row:
    format: str
    tags: list["Row"] = dataclasses.field(default_factory=list)
@dataclasses.dataclass(frozen=True, slots=True)
class Key: n: int
Point = collections.namedtuple("Point", "x y", defaults=[0])
class Span(typing.NamedTuple): start: int
row, by_key, point, span = Row("a"), {Key(1): 2}, Point(1), Span(3)
""",
        """
@dataclasses.dataclass
class Wider(Row): extra: int = 0
[repr(row), row < Row("b"), dataclasses.asdict(row), by_key[Key(1)], repr(Wider("w")),
 dataclasses.fields(Row)[0].default is dataclasses.MISSING, repr(point._replace(y=2)),
 repr(Point(5)), isinstance(span, Span), span.start]
""",
    ),
    "enums": (
        """
import enum
class Planet(enum.Enum):
    EARTH = (5.9, 6.3)
    HOME = (5.9, 6.3)
    def __init__(self, mass, radius): self.mass = mass
class Mode(enum.IntFlag): R = 4; W = 2
class Unit(str, enum.Enum):
    def __new__(cls, text, factor):
        member = str.__new__(cls, text)
        member._value_, member.factor = text, factor
        return member
    KM = "km", 1000
chosen, both, table = Planet.HOME, Mode.R | Mode.W, {Unit.KM: 1, Planet.EARTH: 2}
""",
        """
[chosen is Planet.EARTH, chosen.mass, list(Planet.__members__), both is Mode(6), repr(both),
 Unit("km").factor, table["km"], table[chosen], Unit.KM.upper(), repr(list(Mode))]
""",
    ),
    "typing": (
        """
from typing import Generic, NewType, Optional, Protocol, TypedDict, TypeVar, runtime_checkable
T, Id = TypeVar("T", bound=int), NewType("Id", int)
class Box(Generic[T]):
    def get(self, other: Optional["Box"] = None) -> T: return 1
@runtime_checkable
class Getter(Protocol):
    def get(self): ...
class Movie(TypedDict): name: str
box = Box[int]()
""",
        "isinstance(box, Getter), repr(Box[Id]), Box.__parameters__[0] is T, Movie(name='a')",
    ),
    "exceptions": (
        """
class Refusal(Exception):
    def __init__(self, code): super().__init__(f"code {code}"); self.code = code
class Missing(OSError):
    def __init__(self, path=""): super().__init__(2, f"no {path}", path)
errors = [Refusal(4), KeyError("k"), OSError(2, "gone", "f"), UnwrapError("no", "denied")]
try:
    try: absent
    except NameError as cause: raise Missing("p") from cause
except OSError as error: chained = error
group = ExceptionGroup("both", errors[:2])
""",
        """
[list(map(repr, errors)), errors[0].code, errors[2].filename, errors[3].code, repr(group),
 str(chained), chained.errno, chained.args, chained.__cause__.name, chained.__suppress_context__]
""",
    ),
    "results, records and grants": (
        """
results = [Ok([1]), Err("no", "denied"), fs.readText("missing")]
with fs.openPDF("report.pdf").unwrap() as pdf: hit = pdf.search("e").unwrap().matches[0]
del pdf
files, read, say, opener, lookup = fs, fs.readText, print, open, getattr
def kind(value: PDF): return type(value)
""",
        """
say("hello")
[results, repr(hit), files is fs, read("note.txt"), opener("note.txt").read(), opener is open,
 lookup(1, "real"), kind.__annotations__["value"] is PDF, kind(results[0]) is Ok]
""",
    ),
    "guarded and evaluated code": (
        """
def label(x): return "{0.real}".format(x) + str(getattr(x, "imag")) + str(vars(Holder()))
class Holder: pass
exec("def made(x): return x.format(1)")
square = eval("lambda x: x * x", {})
async def fetch(): return await fs.readText("note.txt")
""",
        "label(2), made('<{}>'), square(3), await fetch()",
    ),
    "imports": (
        "import xml.dom.minidom, os.path as osp, re\nfrom math import sqrt\n"
        "from sys import stdout as out\nword = re.compile('a+')",
        "out.write('x')\n"
        "xml.dom.minidom.parseString('<a/>').toxml(), osp.sep, sqrt(4), word.findall('aab')",
    ),
    "random generators": (
        "import random\nfrom random import randint\nrandom.seed(1)\nown = random.Random(2)\n"
        "random.random(), own.random()",
        "random.random(), randint(1, 10**9), random.random(), own.random()",
    ),
    "settings": (
        """
import csv, decimal, os, sys, time
os.environ |= {"MODE": "fast", "TZ": "EST5"}
time.tzset(), csv.field_size_limit(7), sys.set_int_max_str_digits(0)
sys.path[:] = ["/tmp/first", *sys.path, "/tmp/last"]
decimal.getcontext().prec = 5
sys.setrecursionlimit(4321)
os.umask(0o027)
""",
        """
[os.environ["MODE"], str(decimal.Decimal(1) / 3), sys.getrecursionlimit(), os.umask(0),
 time.ctime(0), csv.field_size_limit(), len(str(10**5000)), sys.path[0], sys.path[-1]]
""",
    ),
    "scratch space": (
        """
import os
os.makedirs("/tmp/work/empty")
os.chdir("/tmp/work")
with open("a.bin", "wb") as file: file.write(bytes(range(256)) * 3000)
with open("/dev/shm/b", "w") as other: other.write("b")
os.symlink("a.bin", "soft"), os.link("a.bin", "hard")
os.chmod("a.bin", 0o400), os.utime("a.bin", (5, 5))
""",
        """
[os.getcwd(), sorted(os.listdir()), os.readlink("soft"), os.stat("hard")[3], os.stat("a.bin")[0],
 os.path.getmtime("a.bin"), sum(open("soft", "rb").read()), open("/dev/shm/b").read(),
 file.closed, file.name]
""",
    ),
    "the script's own modules": (
        """
import os, sys
os.makedirs("/tmp/lib/tools")
for path in ("helper.py", "/tmp/lib/tools/text.py"):
    with open(path, "w") as file:
        file.write("print('loaded')\\ncalls = []\\nclass Tool:\\n def use(s): calls.append(1)")
sys.path.insert(0, "/tmp/lib")
import helper, tools.text
from helper import calls
tool = helper.Tool()
tool.use()
os.remove("helper.py")
""",
        """
import helper
from tools import text
tool.use(), text.Tool().use()
calls, helper.calls is calls, isinstance(tool, helper.Tool), tools.text.calls, sys.path[0]
""",
    ),
    "a patch to json": ("import json\njson.dumps = lambda *_: 'patched'\nn = 1", "n"),
    "a long chain": (
        "class Node: pass\nhead = None\n"
        "for n in range(1500):\n node = Node()\n node.next, head = head, node",
        "n = 0\nwhile head: head, n = head.next, n + 1\nn",
    ),
}
if sys.version_info >= (3, 12):
    CASES["type parameters"] = (
        "type Pair[T] = tuple[T, T]\nclass Box[T]:\n def get[U](self, x: T, y: U) -> T: return x",
        "repr(Pair[int]), Box[int]().get(1, 2), repr(Box.__type_params__)",
    )


@pytest.fixture(scope="module", params=[True, pytest.param(False, marks=pytest.mark.sweep)])
def runtime(request, tmp_path_factory):
    from make_report import report

    folder = tmp_path_factory.mktemp("data")
    (folder / "report.pdf").write_bytes(report())
    (folder / "note.txt").write_text("inside")
    with SandboxRuntime(folder, restricted=request.param) as runtime:
        yield runtime


@pytest.mark.parametrize("case", CASES)
def test_a_session_goes_on_as_it_would_have(case, runtime, tmp_path):
    before, after = CASES[case]
    path = tmp_path / "saved"
    with runtime.session() as session:
        assert (outcome := session.run(before)).ok, outcome.text()
        assert session.save(path) == []
        assert (expected := session.run(after)).ok, expected.text()
    assert b"capsand." not in path.read_bytes()
    assert b"__guarded__" not in path.read_bytes()
    with runtime.session(resume=path) as session:  # what has been resumed can be saved again
        assert session.save(path) == []
    with runtime.session(resume=path) as session:
        assert session.run(after).text() == expected.text()
