# modules: numpy
import numpy as np

table = np.lib.format.open_memmap("table.npy", "w+", np.int32, (100, 100))
table[:] = 2
table.flush()
del table
np.load("table.npy", mmap_mode="r+")[0] = 3
np.load("table.npy").tofile("table.bin")
print(np.fromfile("table.bin", np.int32).sum())
