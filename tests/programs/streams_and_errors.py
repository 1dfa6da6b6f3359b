import atexit
import contextlib
import gc
import io
import logging
import os
import sys
import traceback
import warnings

atexit.register(print, "at exit")
sys.stdout = caught = io.StringIO()
print("caught")
sys.stdout = sys.__stdout__
sys.stdout.reconfigure(encoding="utf-8")
sys.stdout.writelines([caught.getvalue().upper(), "é\n"])
sys.stdout.flush()
sys.stdout.buffer.write("bytes ü\n".encode())
sys.stdout.flush()
with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
    print("unseen")

logging.basicConfig(stream=sys.stdout, format="%(levelname)s %(funcName)s:%(lineno)d %(message)s")
logging.getLogger(__name__).warning("%d left", 3)
with warnings.catch_warnings(record=True) as seen:
    warnings.simplefilter("always")
    warnings.warn("old", DeprecationWarning, stacklevel=1)
print(seen[0].message, os.environ.get("NOT_SET", "default"), os.getenv("NOT_SET"))


def fail():
    raise ValueError("inner") from KeyError("cause")


try:
    fail()
except ValueError as error:
    print([(f.name, f.lineno, f.line) for f in traceback.extract_tb(error.__traceback__)])
    print(traceback.format_exc().splitlines()[-1], sys.exc_info()[2].tb_lineno, error.__cause__)

print(sys.getrecursionlimit(), sys.maxsize, sys.version_info[:2], sys.stdin.read(), gc.isenabled())
sys.setrecursionlimit(20_000)
print(sys.getrecursionlimit(), sys.getsizeof([]), sys.stdout.isatty(), sys.float_info.dig)
sys.stdout.reconfigure(encoding="ascii", errors="backslashreplace", line_buffering=True)
print("café", sys.stdout.encoding, sys.stdout.line_buffering)
sys.stdout.reconfigure(encoding="utf-8", newline="\r\n")
print("café", sys.stdout.errors)
sys.stdout.flush()
sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
print("through a wrapper")
sys.exit(0)
