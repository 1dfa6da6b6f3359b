# modules: pandas tables
import pandas as pd

for _ in range(2):
    pd.DataFrame({"n": range(5)}).to_hdf("store.h5", key="t", append=True, data_columns=True)
print(pd.read_hdf("store.h5", "t", where="n > 2").n.tolist())
