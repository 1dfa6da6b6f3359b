# modules: scipy
import numpy as np
import scipy.linalg
from scipy import fft, io, optimize, sparse, spatial

print(round(scipy.linalg.det(np.eye(300) * 1.01), 3))
print(optimize.linprog([-1, -2], A_ub=[[1, 1]], b_ub=[4]).x)
print(fft.fft(np.ones((64, 64)), workers=-1)[0, 0])
print(spatial.KDTree(np.eye(3)).query(np.eye(3), workers=-1)[1])
io.savemat("m.mat", {"m": np.eye(2)})
io.mmwrite("m.mtx", sparse.eye(3))
print(io.loadmat("m.mat")["m"].sum(), io.mmread("m.mtx").sum())
