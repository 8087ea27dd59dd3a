"""rudajit in PyTorch: custom operations, modules over weights that stay quantized, and loading GGUF models."""

from ._loading import LoadError, LoadReport, from_gguf, load_gguf
from ._modules import Embedding, Experts, GatedExperts, Linear
from ._operations import flip, gated_delta_rule, matrix_exp, run_length_encode, scan
from ._weight_operations import PackedWeight, add, dequantize, gather, matmul, matmul_selected, multiply

__all__ = [
    "Embedding",
    "Experts",
    "GatedExperts",
    "Linear",
    "LoadError",
    "LoadReport",
    "PackedWeight",
    "add",
    "dequantize",
    "flip",
    "from_gguf",
    "gated_delta_rule",
    "gather",
    "load_gguf",
    "matmul",
    "matmul_selected",
    "matrix_exp",
    "multiply",
    "run_length_encode",
    "scan",
]
