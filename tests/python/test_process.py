"""The module as one part of a process: beside other compilers, on many threads, and after fork."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import BUILD, random_weight, relative_error, run_python

import rudajit as rj

OURS = """
import numpy as np, support, rudajit as rj
w, values = support.random_weight("q8_0", (1024, 512))
x = np.ones(512, np.float32)
assert support.relative_error(rj.matmul(x, w), values @ x) < 1e-5
assert rj.stats()["compiled"] > 0
"""

# Each of the two uses its own LLVM.
THEIRS = """
import numba, torch, triton
from triton._C.libtriton import llvm
llvm.init_targets()
assert numba.njit(lambda a: a * 2)(21) == 42
assert torch.ones(1 << 20).sum() == 1 << 20
"""


@pytest.mark.parametrize("parts", [(OURS, THEIRS), (THEIRS, OURS)], ids=["first", "last"])
def test_beside_pytorch_triton_and_numba(parts, tmp_path):
    again = """
assert support.relative_error(rj.dequantize(w), values) < 1e-6
assert numba.njit(lambda a: a + 2)(21) == 23
"""
    assert run_python("".join([*parts, again]), RUDAJIT_CACHE_DIR=str(tmp_path)) == ""


def test_eight_threads_at_once():
    shared, shared_values = random_weight("q5_0", (256, 512))
    start = threading.Barrier(8)

    def work(seed):
        start.wait()
        own, own_values = random_weight("q4_1", (48, 512), seed=seed)
        for rows in [1, 3, 40] * 10:
            x = np.random.default_rng(seed).standard_normal((rows, 512), np.float32)
            assert relative_error(rj.matmul(x, shared), x @ shared_values.T) < 1e-5
            assert relative_error(rj.matmul(x, own), x @ own_values.T) < 1e-5

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_other_threads_run_during_a_long_call():
    w, _ = random_weight("q8_0", (4096, 2048))
    x = np.ones((2048, 2048), np.float32)
    out = rj.matmul(x, w)
    out[...] = np.nan
    seen_half_done = False
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(rj.matmul, x, w, out=out)
        while not call.done():
            seen_half_done |= not np.isnan(out[0, 0]) and np.isnan(out[-1, -1])
            time.sleep(0.001)
    assert seen_half_done


def test_a_forked_child_computes():
    program = """
import multiprocessing, numpy as np, support, rudajit as rj
w, values = support.random_weight("q8_0", (2048, 1024))
def error(rows):
    x = np.ones((rows, 1024), np.float32)
    return support.relative_error(rj.matmul(x, w)[0], values.sum(axis=1))
error(1)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(max(*pool.map(error, [1, 2, 64]), error(1)) < 1e-5)
"""
    assert run_python(program, RUDAJIT_THREADS="3") == "True\n"


def test_streams_on_the_stand_in_driver():
    program = (Path(__file__).parent / "streams_program.py").read_text()
    assert run_python(program, LD_LIBRARY_PATH=str(BUILD / "tests/stand-in"), STAND_IN_RECORDS="1") == "done\n"
