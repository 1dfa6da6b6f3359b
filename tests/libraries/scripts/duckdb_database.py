# modules: duckdb
import duckdb

with duckdb.connect("shop.duckdb") as db:
    db.execute("create table sales as select range n, range % 150 shop from range(300000)")
    db.execute("copy sales to 'by_shop' (format parquet, partition_by shop)")
    db.execute("copy (from sales limit 3) to 'few.csv'")
with duckdb.connect("shop.duckdb") as db:
    db.execute("delete from sales where shop > 9")
    print(db.sql("select count(*) from sales").fetchall())
print(duckdb.sql("select sum(n), count(distinct shop) from 'by_shop/*/*.parquet'").fetchall())
print(duckdb.sql("from 'few.csv'"))
