# modules: joblib
import math
import warnings

from joblib import Parallel, delayed, parallel_config

warnings.filterwarnings("ignore", "joblib backend")  # it says that it falls back on threads
print(Parallel(n_jobs=-1)(delayed(math.isqrt)(n * n) for n in range(5)))
print(Parallel(n_jobs=2, backend="loky")(delayed(abs)(-n) for n in range(3)))
print(Parallel(n_jobs=2, backend="multiprocessing")(delayed(abs)(-n) for n in range(3)))
print(list(Parallel(n_jobs=2, return_as="generator")(delayed(abs)(-n) for n in range(3))))
with parallel_config(backend="threading", n_jobs=3):
    print(Parallel()(delayed(str)(n) for n in range(3)))
