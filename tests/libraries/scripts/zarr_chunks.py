# modules: zarr
import zarr

array = zarr.create_array("grid.zarr", shape=(40, 40), chunks=(10, 10), dtype="i4")
array[:] = 3
print(zarr.open_array("grid.zarr")[:].sum())
