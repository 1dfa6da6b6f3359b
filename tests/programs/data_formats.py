import argparse
import bz2
import codecs
import configparser
import email.utils
import gzip
import heapq
import io
import lzma
import mimetypes
import plistlib
import sqlite3
import string
import tarfile
import tokenize
import wave
import xml.dom.minidom
import xml.etree.ElementTree as ET
import xml.sax.saxutils
import zipfile
from email import message_from_string, policy
from email.mime.text import MIMEText
from http import HTTPStatus, cookies

root = ET.fromstring("<a><b n='1'>x</b></a>")
print(root.find("b").attrib, ET.tostring(root), xml.sax.saxutils.escape("<"))
print(xml.dom.minidom.parseString("<a><b/></a>").toprettyxml(), plistlib.loads(plistlib.dumps([1])))
print([codec.decompress(codec.compress(b"abc")) for codec in (bz2, gzip, lzma)])
with zipfile.ZipFile(memory := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr("a.txt", "zipped")
print(zipfile.ZipFile(memory).read("a.txt"), tarfile.is_tarfile(io.BytesIO(b"no")))
with wave.open(sound := io.BytesIO(), "wb") as writer:
    writer.setparams((1, 2, 8000, 0, "NONE", ""))
    writer.writeframes(bytes(16))
message = message_from_string(MIMEText("héllo").as_string(), policy=policy.default)
print(len(sound.getvalue()), message.get_content(), email.utils.parseaddr("A <a@example.com>"))
settings = configparser.ConfigParser()
settings.read_string("[s]\nn = 2")
parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, default=3)
print(settings.getint("s", "n"), parser.parse_args(), codecs.encode("abc", "rot13"))
database = sqlite3.connect(":memory:")
database.execute("create table t (n)")
database.executemany("insert into t values (?)", [(n,) for n in range(50_000)])
print(database.execute("select n from t order by -n limit 2").fetchall(), sqlite3.Row.__name__)
print(HTTPStatus(404).phrase, cookies.SimpleCookie("a=1")["a"].value, mimetypes.guess_type("a.png"))
print([token.string for token in tokenize.generate_tokens(io.StringIO("a + 1").readline)][:3])
heapq._heapify_max(heap := [1, 3, 2])
print(heap[0], string.Formatter().format("{0.real}", 1), string.Template("$a").substitute(a=1))
