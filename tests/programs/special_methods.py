import abc
import copy
import enum
import inspect
import types
import weakref


class Plugin(abc.ABC):
    __tablename__ = "plugins"

    def __init_subclass__(cls, /, label="", **options):
        super().__init_subclass__(**options)
        cls.label = label

    @classmethod
    def known(cls):
        return [kind.__name__ for kind in cls.__subclasses__()]

    @abc.abstractmethod
    def run(self): ...


class Csv(Plugin, label="csv"):
    def run(self, sep=",", *, strict=True):
        return self.__tablename__


class Positive:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, obj, owner=None):
        return self if obj is None else getattr(obj, self.name)

    def __set__(self, obj, value):
        obj.__dict__[self.name] = abs(value)


class Watched:
    size = Positive()

    def __init__(self, obj):
        object.__setattr__(self, "obj", obj)
        self.size, self.os = -3, "linux"

    def __getattribute__(self, name):
        if name == "size":
            print("reading", name)
        return object.__getattribute__(self, name)

    def __getattr__(self, name):
        return getattr(super().__getattribute__("obj"), name)


class Single(type):
    def __call__(cls, *args):
        if "_one" not in cls.__dict__:
            cls._one = super().__call__(*args)
        return cls._one


class Config(metaclass=Single):
    def __del__(self):
        print("a Config is finalized at exit, with", len(Plugin.known()), "plugin")

    def __format__(self, spec):
        return spec.upper()

    def __str__(self):
        print("in __str__")
        return "config"


class Access(enum.Flag):
    READ = enum.auto()
    WRITE = enum.auto()


watched = Watched([1])
print(Plugin.known(), Plugin.__subclasses__(), Plugin.__abstractmethods__, Csv.__base__.__name__)
print(watched.size, watched.count(1), watched.os, "{0.obj} {0.os}".format(watched))
print(Config() is Config(), f"{Config():abc}", Config(), list(Csv.__dict__), [*Access.__members__])
print(Csv.run.__defaults__, Csv.run.__kwdefaults__, Csv.run.__code__.co_varnames)
print(types.MethodType(Csv.run, Csv())(), Csv.run.__get__(Csv())(), copy.deepcopy(Csv()).label)
print([name for name, _ in inspect.getmembers(Csv(), inspect.ismethod)], weakref.ref(Csv())())
print(Access.READ | Access.WRITE, type("Made", (), {"x": 1})().x, hasattr(Csv, "__dict__"))
try:
    raise ExceptionGroup("both", [ValueError(1), KeyError(2)])
except* ValueError as group:
    print(group.exceptions)
except* KeyError as group:
    print(group.exceptions)
