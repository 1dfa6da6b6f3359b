# modules: shapely
from shapely import STRtree, box, from_wkt
from shapely.geometry import Point

print(round(Point(0, 0).buffer(1).intersection(box(0, 0, 2, 2)).area, 3))
print(STRtree([Point(n, n) for n in range(5)]).query(from_wkt("LINESTRING (1 1, 2 2)")))
