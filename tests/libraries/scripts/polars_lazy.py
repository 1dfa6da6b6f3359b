# modules: polars
import os

import polars as pl

os.makedirs("parts")
for part in range(5):
    frame = pl.DataFrame({"n": range(part * 1000, part * 1000 + 1000)})
    frame.with_columns(key=pl.col("n") % 3).write_parquet(f"parts/{part}.parquet")
lazy = pl.scan_parquet("parts/*.parquet").filter(pl.col("n") > 10)
lazy.sink_parquet("all.parquet")
lazy.sink_csv("all.csv")
pl.read_parquet("all.parquet").write_ipc("all.arrow")
print(pl.scan_csv("all.csv").group_by("key").agg(pl.col("n").sum()).sort("key").collect())
print(pl.read_ipc("all.arrow").shape)
