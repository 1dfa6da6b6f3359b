# modules:
import sqlite3
from concurrent.futures import ThreadPoolExecutor

db = sqlite3.connect("log.db")
print(db.execute("pragma journal_mode = wal").fetchone())
db.execute("create table log (n)")


def add(n):
    mine = sqlite3.connect("log.db", timeout=20)
    with mine:
        mine.executemany("insert into log values (?)", [(n,)] * 50)
    mine.close()


with ThreadPoolExecutor(4) as pool:
    list(pool.map(add, range(12)))
db.execute("vacuum")
print(db.execute("select count(*), sum(n) from log").fetchone())
db.close()
