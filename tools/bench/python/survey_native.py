"""The survey's way into tools/bench/survey/calls.cpp, which makes the same calls through C++ and through C."""

import ctypes
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import gguf
import torch
from torch import Tensor

import rudajit as rj

_library = ctypes.CDLL(str(Path(rj.__file__).parents[1] / "librudajit-survey.so"))
_library.survey_peak.restype = ctypes.c_double
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_lent: list[object] = []

call_cpp, call_c = _library.survey_call_cpp, _library.survey_call_c


def _lend(tensor: Tensor) -> ctypes.c_void_p:
    """Valid until the next call is set."""
    _lent.append(tensor.__dlpack__())
    return ctypes.c_void_p(_pointer_in(_lent[-1], b"dltensor"))


def random_weight(name: str, shape: tuple[int, ...], blocks: Tensor | None = None) -> rj.Weight:
    """The native calls get the same weight."""
    if blocks is None:
        values, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name.upper()]]
        blocks = torch.empty(math.prod(shape) // values * block_bytes, dtype=torch.uint8)
        _library.survey_fill_blocks(ctypes.c_void_p(blocks.data_ptr()), name.encode(), ctypes.c_int64(math.prod(shape)))
    _library.survey_set_weight(_lend(blocks), name.encode(), (ctypes.c_int64 * len(shape))(*shape), len(shape))
    return rj.Weight(blocks, name, shape)


def set_call(operation: str, arrays: Sequence[Tensor], option: int) -> None:
    _lent.clear()
    pointers = (ctypes.c_void_p * len(arrays))(*map(_lend, arrays))
    _library.survey_set_call(operation.encode(), pointers, len(arrays), option)


@cache
def peak(threads: int, fast: bool) -> float:
    """Operations a second: in int8 for `fast`, and else in f32."""
    return float(max(_library.survey_peak(threads, int(fast)) for _ in range(3)))
