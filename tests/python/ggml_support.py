"""The ggml backend under ggml's own core library, through ctypes."""

import ctypes
import os
from contextlib import ExitStack
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_void_p
from functools import cache
from pathlib import Path

import gguf
import numpy as np
from support import BUILD

import rudajit as rj

PEERS = Path(os.environ.get("RUDAJIT_PEERS", Path.home() / ".cache/rudajit-peers"))
BACKEND = BUILD / "libggml-rudajit.so"


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


P = c_void_p
# The result, then the arguments.
SIGNATURES = {
    "init": (P, InitParams),
    "free": (None, P),
    "new_tensor_4d": (P, P, c_int, c_int64, c_int64, c_int64, c_int64),
    "view_2d": (P, P, P, c_int64, c_int64, c_size_t, c_size_t),
    "permute": (P, P, P, c_int, c_int, c_int, c_int),
    "add": (P, P, P, P),
    "get_rows": (P, P, P, P),
    "mul_mat": (P, P, P, P),
    "mul_mat_id": (P, P, P, P, P),
    "prec_set_src": (c_bool, P, c_int, c_int),
    "nbytes": (c_size_t, P),
    "new_graph": (P, P),
    "build_forward_expand": (None, P, P),
    "gallocr_new": (P, P),
    "gallocr_alloc_graph": (c_bool, P, P),
    "gallocr_free": (None, P),
    "backend_reg_dev_get": (P, P, c_size_t),
    "backend_reg_get_proc_address": (P, P, c_char_p),
    "backend_dev_type": (c_int, P),
    "backend_dev_init": (P, P, c_char_p),
    "backend_dev_buffer_type": (P, P),
    "backend_dev_supports_op": (c_bool, P, P),
    "backend_dev_supports_buft": (c_bool, P, P),
    "backend_cpu_buffer_type": (P,),
    "backend_buft_is_host": (c_bool, P),
    "backend_alloc_ctx_tensors_from_buft": (P, P, P),
    "backend_buffer_get_type": (P, P),
    "backend_buffer_is_host": (c_bool, P),
    "backend_buffer_clear": (None, P, c_uint8),
    "backend_buffer_free": (None, P),
    "backend_tensor_set": (None, P, P, c_size_t, c_size_t),
    "backend_tensor_get": (None, P, P, c_size_t, c_size_t),
    "backend_graph_compute": (c_int, P, P),
    "backend_free": (None, P),
}


@cache
def libraries():
    core = ctypes.CDLL(PEERS / "base/bin/libggml-base.so", ctypes.RTLD_GLOBAL)
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(core, f"ggml_{name}")
        function.restype, function.argtypes = result, arguments
    backend = ctypes.CDLL(BACKEND)
    backend.ggml_backend_init.restype = P
    return core, backend


class Ggml(ExitStack):
    """One context and one backend. Its other attributes are ggml's functions, without their prefix."""

    def __init__(self):
        super().__init__()
        self.core, self.library = libraries()
        self.entry = self.library.ggml_backend_init()
        self.device = self.backend_reg_dev_get(self.entry, 0)
        self.buffer_type = self.backend_dev_buffer_type(self.device)
        self.backend = self.backend_dev_init(self.device, None)
        self.callback(self.backend_free, self.backend)
        self.context = self.init(InitParams(1 << 20, None, True))
        self.callback(self.free, self.context)

    def __getattr__(self, name):
        return getattr(self.core, f"ggml_{name}")

    def tensor(self, kind, *shape):
        """The shape is in NumPy's order."""
        sizes = [*reversed(shape), 1, 1, 1][:4]
        return self.new_tensor_4d(self.context, gguf.GGMLQuantizationType[kind.upper()], *sizes)

    def allocate(self, buffer_type=None):
        """One buffer for the tensors that have none yet."""
        buffer = self.backend_alloc_ctx_tensors_from_buft(self.context, buffer_type or self.buffer_type)
        self.callback(self.backend_buffer_free, buffer)
        return buffer

    def set_threads(self, count):
        self.callback(rj.set_cpu_threads, rj.cpu_threads())
        address = self.backend_reg_get_proc_address(self.entry, b"ggml_backend_set_n_threads")
        ctypes.CFUNCTYPE(None, P, c_int)(address)(self.backend, count)

    def claims(self, node):
        return self.backend_dev_supports_op(self.device, node)

    def write(self, tensor, array, offset=0):
        self.backend_tensor_set(tensor, array.ctypes.data, offset, array.nbytes)

    def read(self, tensor, dtype=np.uint8, offset=0, size=None):
        array = np.empty(size or self.nbytes(tensor), np.uint8)
        self.backend_tensor_get(tensor, array.ctypes.data, offset, array.nbytes)
        return array.view(dtype)

    def graph(self, node):
        graph = self.new_graph(self.context)
        self.build_forward_expand(graph, node)
        return graph

    def compute(self, node):
        """The node's values, flat."""
        assert self.claims(node)
        status = self.backend_graph_compute(self.backend, self.graph(node))
        if status != 0:
            raise RuntimeError(f"ggml's status is {status}")
        return self.read(node, np.float32)
