# modules: numba
import numpy as np
from numba import guvectorize, njit, prange


@njit(cache=True)
def collatz(n):
    steps = 0
    while n > 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


@njit(parallel=True)
def total(values):
    found = 0.0
    for i in prange(values.shape[0]):
        found += np.sqrt(values[i])
    return found


@guvectorize(["void(f8[:], f8[:])"], "(n)->(n)", cache=True)
def backwards(values, out):
    out[:] = values[::-1]


print(collatz(27), round(total(np.arange(1000.0))), backwards(np.arange(3.0)))
