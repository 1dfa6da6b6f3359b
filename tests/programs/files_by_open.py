import csv
import gzip
import json
import logging
import zipfile


def attempt(action):
    try:
        print(repr(action()))
    except (OSError, ValueError, LookupError, TypeError) as error:
        print(type(error).__name__, error)


with open("rows.csv", "w", newline="") as file:
    csv.writer(file).writerows([["a", "b\nc"], [1, "é"]])
    print(file.name, file.mode, type(file).__name__, file.closed, file.tell())
with open("rows.csv", newline="") as file:
    print(list(csv.reader(file)), file.seek(0), file.readline(), file.readable(), file.writable())
for n in range(3):
    with open("log.txt", "a") as file:
        print("line", n, file=file)
with open("log.txt", "r+") as file:
    text = file.read()
    file.seek(0)
    file.write(text[:4].upper())
    file.truncate()
with open("log.txt", "a+") as file:
    file.write("!")
    file.seek(0)
    print(file.read())
    file.truncate(2)
    file.write("?")
with open("log.txt", "rb", buffering=0) as file:
    print(file.read(1), file.seek(-1, 2), file.readinto(bytearray(5)), file.mode)
with open("new.bin", "xb+") as file:
    file.seek(3)
    print(file.write(memoryview(b"ab")), file.seek(0), file.read())

open("dropped.json", "w").write("[1]")
print(json.load(open("dropped.json")))
logging.basicConfig(filename="app.log", format="%(message)s")
logging.warning("seen before it is closed")
print(open("app.log").read())
with gzip.open("text.gz", "wt") as file:
    file.write("packed é")
with zipfile.ZipFile("a.zip", "w") as archive:
    archive.write("log.txt")
with zipfile.ZipFile("a.zip", "a") as archive:
    archive.writestr("sub/more.txt", "more")
    archive.extractall("unpacked")
print(gzip.open("text.gz", "rt").read(), open("unpacked/sub/more.txt").read())

attempt(lambda: open("missing.txt"))
attempt(lambda: open("missing/a.txt", "w"))
attempt(lambda: open("log.txt/a.txt", "w"))
attempt(lambda: open("log.txt", "x"))
attempt(lambda: open("unpacked"))
attempt(lambda: open("unpacked", "w"))
attempt(lambda: open(""))
attempt(lambda: open("a\0"))
attempt(lambda: open(None))
attempt(lambda: open("log.txt", "rw"))
attempt(lambda: open("log.txt", "rb", encoding="utf-8"))
attempt(lambda: open("log.txt", encoding="no such"))
attempt(lambda: open("log.txt").write("x"))
attempt(lambda: open("log.txt", "a").read())
attempt(lambda: open("text.gz", encoding="utf-8").read())
attempt(lambda: open(b"log.txt").read())
attempt(file.read)
left_open = open("left.txt", "w")
left_open.write("written as the script ends")

with open("shown.bin", "w+b") as file:
    print(file.mode)
try:
    open("shown.bin", closefd=False)
except ValueError as error:
    print(error)
