"""The language layer. It gives early, helpful errors; the kernel is the boundary."""
