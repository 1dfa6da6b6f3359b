import contextlib
import io
import sys

try:
    import a_package_that_nobody_has
except Exception as error:
    a_package_that_nobody_has = None
    print(type(error).__name__, error.name)
with contextlib.suppress(ImportError):
    import another_package  # noqa: F401


class Game:
    def _evaluate(self):
        return [kind.__name__ for kind in type(self).__subclasses__()]

    def ask(self):
        return input("Move? ")


class Chess(Game):
    pass


def cleaned_up():
    try:
        yield 1
    finally:
        print("a suspended generator ends at exit")


game, suspended = Game(), cleaned_up()
print(game._evaluate(), game.ask.__self__ is game, next(suspended), __import__("math").floor(1.5))
print([name for name in dir(game) if callable(getattr(game, name)) and name[0] != "_"])
print(compile("a + b", "<text>", "eval").co_names)
try:
    game.ask()
except EOFError:
    sys.stdin = io.StringIO("e4\n")
    print(game.ask())
