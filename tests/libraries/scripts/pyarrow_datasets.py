# modules: pyarrow
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import csv, feather

table = pa.table({"n": range(9000), "year": [2020 + n % 3 for n in range(9000)]})
pq.write_to_dataset(table, "years", ["year"], basename_template="part-{i}.parquet")
found = ds.dataset("years", partitioning="hive").to_table(filter=ds.field("year") == 2021)
print(found.num_rows, pc.sum(found["n"]))
feather.write_feather(table, "t.feather", compression="uncompressed")
with pa.memory_map("t.feather") as source:
    print(pa.ipc.open_file(source).read_all().equals(table))
csv.write_csv(table, "t.csv")
print(csv.read_csv("t.csv").group_by("year").aggregate([("n", "max")]).sort_by("year").to_pydict())
