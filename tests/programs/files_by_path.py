import glob
import os
import shutil
import tarfile
import tempfile
from pathlib import Path


def attempt(action, *arguments):
    try:
        print(repr(action(*arguments)))
    except OSError as error:
        print(type(error).__name__, error)


os.makedirs("a/b/c")
os.makedirs("a/b", exist_ok=True)
Path("a/b/one.txt").write_text("one é")
Path("a/.hidden").write_bytes(b"12")
Path("a/empty").touch()
Path("a/empty").touch()
shutil.copy("a/b/one.txt", "a")
shutil.copytree("a", "copy")
shutil.move("copy/one.txt", "copy/b/c")
Path("copy/empty").rename("copy/void")
print(sorted(os.listdir()), sorted(glob.glob("**/*.txt", recursive=True)), glob.glob("a/.*"))
print(sorted((top, sorted(folders), sorted(files)) for top, folders, files in os.walk("copy")))
print(sorted(map(str, Path().rglob("*.txt"))), sorted(p.name for p in Path("a").iterdir()))
print(sorted((e.path, e.is_dir(), e.is_file() and e.stat().st_size) for e in os.scandir("a")))
print(os.path.getsize("a/one.txt"), os.path.getmtime("a") > 1e9, os.access("a/empty", os.R_OK))
print([test("a") for test in (os.path.exists, os.path.isdir, os.path.isfile, os.path.islink)])

absolute = Path("a/b/../one.txt").resolve()
print(absolute.is_absolute(), absolute.relative_to(Path.cwd()), absolute.read_text())
print(os.path.relpath(os.path.abspath("a")), os.path.samefile(absolute, "a/one.txt"))
print(os.path.samefile("a/one.txt", "a/b/one.txt"), (Path(__file__).parent / "x").is_absolute())
os.chdir("a/b")
print(open("../one.txt").read(), os.path.basename(os.getcwd()), sorted(os.listdir(".")))
os.chdir("../..")

with tempfile.TemporaryDirectory() as scratch:
    Path(scratch, "x").write_text("temporary")
    print(os.listdir(scratch))
with tempfile.NamedTemporaryFile("w+", suffix=".txt") as named:
    named.write("named")
    named.flush()
    print(open(named.name).read(), os.path.getsize(named.name))
with tempfile.TemporaryFile() as unnamed:
    print(unnamed.write(b"abc"), unnamed.seek(1), unnamed.read())
number, name = tempfile.mkstemp(dir=".")
with os.fdopen(number, "w") as file:
    file.write("atomic")
os.replace(name, "a/empty")
with tarfile.open("a.tar", "w") as archive:
    archive.add("a/b")
print(os.path.exists(scratch), os.path.exists(named.name), tarfile.open("a.tar").getnames())
os.remove("a.tar")

attempt(os.mkdir, "a")
attempt(os.mkdir, "x/y")
attempt(os.makedirs, "a/b")
attempt(os.rmdir, "a")
attempt(os.rmdir, "a/one.txt")
attempt(os.remove, "a")
attempt(os.remove, "gone")
attempt(os.listdir, "gone")
attempt(os.listdir, "a/one.txt")
attempt(os.stat, "a/one.txt/x")
attempt(os.rename, "gone", "x")
attempt(os.rename, "a/one.txt", "x/y")
attempt(os.rename, "a/one.txt", "a/b")
attempt(os.readlink, "a")
attempt(os.path.getsize, Path("gone"))
attempt(Path("gone").unlink, True)
shutil.rmtree("copy")
os.removedirs("a/b/c")
