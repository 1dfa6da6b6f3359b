# modules: geopandas
import geopandas as gpd

ports = gpd.GeoDataFrame({"name": ["Oslo"]}, geometry=gpd.points_from_xy([10.7], [59.9]), crs=4326)
for name in ["ports.gpkg", "ports.shp", "ports.geojson"]:
    ports.to_file(name)
    print(gpd.read_file(name).to_crs(25832).geometry.x.round(-2).tolist())
