"""Multiplies a row of ones by one matrix of a model, on the CPU. Usage: example.py MODEL.gguf TENSOR"""

import sys

import numpy as np

import rudajit as rj

w = rj.open_gguf(sys.argv[1])[sys.argv[2]]
sums = rj.matmul(np.ones(w.shape[-1], np.float32), w)
print(f"the first row sums to {sums[0]:g}")
