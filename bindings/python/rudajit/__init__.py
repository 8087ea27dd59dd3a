"""Kernels that are compiled at run time, on any DLPack array: GGUF weights, the gated delta rule, matrix_exp, scans."""

from collections.abc import Iterator as _Iterator
from contextlib import contextmanager as _contextmanager

from . import _core
from ._core import *  # noqa: F403
from ._gguf import Model as Model
from ._gguf import TensorInfo as TensorInfo
from ._gguf import open_gguf as open_gguf

__version__: str = _core._version

# Types are their names.
float16, bfloat16, float32, float64 = "float16", "bfloat16", "float32", "float64"
int8, int16, int32, int64 = "int8", "int16", "int32", "int64"
uint8, uint16, uint32, uint64 = "uint8", "uint16", "uint32", "uint64"


@_contextmanager
def simulate(target: str = "sm_90") -> _Iterator[None]:
    """Inside, this thread's calls on host arrays, and the weights that it makes, use the CUDA kernels on the CPU."""
    before = _core._swap_simulator(f"sim:{target}")
    try:
        yield
    finally:
        _core._swap_simulator(before)
