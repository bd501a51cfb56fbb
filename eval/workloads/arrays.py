"""arrays.py KIB STEPS: arithmetic on arrays of that size. Each operator makes a temporary."""

import sys
import time

import numpy

kib, steps = map(int, sys.argv[1:])
a = numpy.linspace(0, 1, kib * 1024 // 8)
b = a[::-1].copy()
x = numpy.zeros_like(a)
start = time.perf_counter()
for _ in range(steps):
    x = (x + a) * 0.5 - a * b
print(f"metric arithmetic_s {time.perf_counter() - start:.6f}")
print(x.sum())
