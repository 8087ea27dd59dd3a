"""Run by test_process.py on the stand-in driver: which stream a call takes, and when it waits."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_int, c_int32, c_void_p, py_object

import numpy as np
import pytest

import rudajit as rj

cuda = ctypes.CDLL("libcuda.so.1")
cuda.stand_in_new_stream.restype = cuda.stand_in_last_stream.restype = c_void_p
python = ctypes.pythonapi
python.PyCapsule_GetPointer.restype, python.PyCapsule_GetPointer.argtypes = c_void_p, [py_object, ctypes.c_char_p]
python.PyCapsule_New.restype, python.PyCapsule_New.argtypes = py_object, [c_void_p, ctypes.c_char_p, c_void_p]

# From dlpack.h.
TENSOR_OFFSET, TENSOR_BYTES, DEVICE_OFFSET, CUDA = 32, 48, 8, 2
VERSIONED, EXCHANGE = b"dltensor_versioned", b"dlpack_exchange_api"


def tensor_in(capsule):
    return python.PyCapsule_GetPointer(capsule, VERSIONED) + TENSOR_OFFSET


class OnGpu:
    """Host memory that says that it is on cuda:0. The stand-in runs no kernel on it."""

    def __init__(self, *shape):
        self.array = np.zeros(shape, np.float32)
        self.asked = []

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, stream=None, max_version=None):
        self.asked.append(stream)
        return self.export()

    def export(self):
        capsule = self.array.__dlpack__(max_version=(1, 0))
        c_int32.from_address(tensor_in(capsule) + DEVICE_OFFSET).value = CUDA
        return capsule


@CFUNCTYPE(c_int, py_object, c_void_p)
def view_of(array, tensor):
    array.capsule = array.export()
    ctypes.memmove(tensor, tensor_in(array.capsule), TENSOR_BYTES)
    return 0


@CFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
def current_stream(_kind, _ordinal, stream):
    stream[0] = WithStream.stream
    return 0


class WithStream(OnGpu):
    table = (c_void_p * 7)(
        1 | 3 << 32, 0, 0, 0, 0, ctypes.cast(view_of, c_void_p), ctypes.cast(current_stream, c_void_p)
    )
    __dlpack_c_exchange_api__ = python.PyCapsule_New(table, EXCHANGE, None)
    stream = None


def stream_and_waits(call):
    before = cuda.stand_in_calls(b"cuStreamSynchronize")
    call()
    return cuda.stand_in_last_stream(), cuda.stand_in_calls(b"cuStreamSynchronize") - before


w = rj.Weight(bytes(16 * 128), "f32", (16, 32), device="cuda")
x, out, foreign = WithStream(32), WithStream(16), OnGpu(16)
for WithStream.stream in (cuda.stand_in_new_stream(), None, cuda.stand_in_new_stream()):
    assert stream_and_waits(lambda: rj.matmul(x, w, out=out)) == (WithStream.stream, 0)
assert x.asked == out.asked == []
assert stream_and_waits(rj.synchronize) == (WithStream.stream, 1)

assert stream_and_waits(lambda: rj.matmul(x, w, out=foreign)) == (WithStream.stream, 1)
assert foreign.asked == [WithStream.stream]

foreign = OnGpu(32)
assert stream_and_waits(lambda: rj.matmul(foreign, w, out=out)) == (None, 1)
assert foreign.asked == out.asked == [1], "1 stands for the legacy default stream"
assert rj.dequantize(w).__dlpack_device__() == (CUDA, 0)

with pytest.raises(ValueError, match="x is on cpu; it must be on cuda:0"):
    rj.matmul(x.array, w)
with pytest.raises(ValueError, match="x is on cuda:0; it must be on cuda:1"):
    rj.matmul(x, rj.Weight(bytes(128), "f32", (1, 32), device="cuda:1"))
print("done")
