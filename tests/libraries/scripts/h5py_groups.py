# modules: h5py
import h5py
import numpy as np

with h5py.File("runs.h5", "w") as file:
    runs = file.create_group("runs")
    runs.create_dataset(
        "t", data=np.arange(6000.0).reshape(-1, 3), compression="gzip", maxshape=(None, 3)
    )
    runs.attrs["unit"] = "kelvin"
with h5py.File("runs.h5", "a") as file:
    file["runs/t"].resize(2001, axis=0)
    file["runs/t"][-1] = [1, 2, 3]
with h5py.File("runs.h5") as file:
    print(file["runs/t"].shape, file["runs/t"][:].sum(), file["runs"].attrs["unit"])
