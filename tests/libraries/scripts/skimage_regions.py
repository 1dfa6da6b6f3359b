# modules: skimage
import numpy as np
from skimage import draw, filters, io, measure

image = np.zeros((60, 60), np.uint8)
image[draw.disk((15, 15), 8)] = image[draw.disk((40, 40), 12)] = 200
for name in ["cells.png", "cells.tif"]:
    io.imsave(name, image)
    smooth = filters.gaussian(io.imread(name))
    print([int(r.area) for r in measure.regionprops(measure.label(smooth > 0.4))])
