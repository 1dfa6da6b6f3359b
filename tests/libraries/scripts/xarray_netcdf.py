# modules: xarray netCDF4
import netCDF4
import numpy as np
import xarray as xr

grid = xr.Dataset({"rain": (("day", "site"), np.arange(12.0).reshape(4, 3))}, {"site": list("abc")})
grid.to_netcdf("rain.nc")
with netCDF4.Dataset("rain.nc", "a") as file:
    file.title = "Rain"
with xr.open_dataset("rain.nc") as loaded:
    print(loaded.title, loaded.rain.mean("day").values)
