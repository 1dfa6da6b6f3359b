import logging
import os
import shutil
import tempfile
from pathlib import Path

with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as moved:
    moved.write("moved ")
    shutil.move(moved.name, "moved.txt")
    moved.write("while open")
with open("atomic.tmp", "w") as file:
    file.write("synced")
    file.flush()
    os.fsync(file.fileno())
os.replace("atomic.tmp", "atomic.txt")

forgotten = open("second.txt", "w")
Path("second.txt").write_text("second")
header = open("rows.txt", "w")
header.write("header\n")
header.flush()
with open("rows.txt", "a") as file:
    file.write("row\n")
logging.basicConfig(filename="app.log", format="%(message)s")
logging.warning("one")
with open("app.log", "a") as file:
    file.write("two\n")
logging.warning("three")
print(Path("app.log").read_text(), Path("rows.txt").read_text(), Path("moved.txt").read_text())

with tempfile.NamedTemporaryFile(dir=".") as named:
    Path(named.name).write_text("by name")
    print(named.read())
number, name = tempfile.mkstemp(dir=".")
Path(name).write_text("beside a descriptor")
os.replace(name, "beside.txt")
os.close(number)

numbers = iter(range(3))
try:
    with open("handled.txt", "w") as file:
        while True:
            file.write(str(next(numbers)))
except StopIteration:
    print(Path("handled.txt").read_text())
for n in range(80):
    open(f"empty{n}", "w")
os.makedirs(os.path.dirname(os.path.abspath("x")), exist_ok=True)
Path("separated").write_text("a\0b\0c")
print(Path("/no/such/place").exists(), Path("separated").read_text().split("\0"))
try:
    with open("last.txt", "w") as file:
        file.write("closed by an exit")
        raise SystemExit
finally:
    print("leaving")
