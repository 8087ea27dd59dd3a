"""The ggml backend's attention, against its definition in float64."""

import platform
from dataclasses import dataclass, replace

import gguf
import numpy as np
import pytest
from ggml_support import Ggml
from support import relative_error, run_python

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere, attention stays with ggml")


@dataclass
class Case:
    tokens: int = 261
    heads: int = 6
    key_heads: int = 2
    sequences: int = 1
    key_sequences: int = 1
    mask_heads: int = 1
    keys: int = 304
    key_size: int = 32
    value_size: int = 32
    cache: str = "f16"
    mask: str = "causal"
    sinks: bool = False
    row_numbers: bool = False
    scale: float = 0.2
    alibi_bias: float = 0
    soft_cap: float = 0


def mask_of(case, random):
    shape = case.sequences, case.mask_heads, case.tokens, case.keys
    age = np.arange(case.tokens)[:, None] + 20 - np.arange(case.keys)
    if case.mask == "random":
        mask = np.where(random.random(shape) < 0.3, -np.inf, random.standard_normal(shape))
        mask[..., 5, :] = -np.inf
    else:
        mask = np.broadcast_to(np.where((age < 0) | (age > (40 if case.mask == "window" else 1000)), -np.inf, 0), shape)
    return mask.astype(np.float16, order="C")


class Attention:
    """Laid out as in llama.cpp, with the heads of a token side by side."""

    def __init__(self, ggml, case):
        self.ggml, self.case, self.writes = ggml, case, []
        self.random = random = np.random.default_rng(3)
        q, self.q = self.by_head("f32", case.sequences, case.tokens, case.heads, case.key_size)
        k, self.k = self.by_head(case.cache, case.key_sequences, case.keys, case.key_heads, case.key_size)
        v, self.v = self.by_head(case.cache, case.key_sequences, case.keys, case.key_heads, case.value_size)
        self.mask = mask_of(case, random)
        operands, build = [q, k, v, self.input("f16", self.mask)], ggml.flash_attn_ext
        if case.row_numbers:
            numbers = np.stack([random.permutation(case.keys) for _ in range(case.sequences)]).astype(np.int32)
            numbers[:, 7], self.mask[..., 7] = -1, -np.inf
            self.k, self.v = (cache[0][:, numbers].swapaxes(0, 1) for cache in (self.k, self.v))
            operands, build = [*operands, self.input("i32", numbers)], ggml.flash_attn_ext_rows
        self.node = build(ggml.context, *operands, case.scale, case.alibi_bias, case.soft_cap)
        self.sinks = np.full(case.heads, -np.inf, np.float32)
        if case.sinks:
            self.sinks[1:] = 4 * random.standard_normal(case.heads - 1)
            ggml.flash_attn_ext_add_sinks(self.node, self.input("f32", self.sinks))
        ggml.allocate(ggml.backend_cpu_buffer_type())
        for tensor, array in self.writes:
            ggml.write(tensor, array)

    def input(self, kind, array, shape=None):
        tensor = self.ggml.tensor(kind, *(shape or array.shape))
        self.writes.append((tensor, array))
        return tensor

    def by_head(self, kind, *shape):
        stored_as = gguf.GGMLQuantizationType[kind.upper()]
        stored = gguf.quantize(self.random.standard_normal(shape, np.float32), stored_as)
        tensor = self.ggml.permute(self.ggml.context, self.input(kind, stored, shape), 0, 2, 1, 3)
        return tensor, gguf.dequantize(stored, stored_as).astype(np.float64).swapaxes(1, 2)

    def expected(self):
        case = self.case
        k, v = (
            cache.repeat(case.sequences // len(cache), 0).repeat(case.heads // case.key_heads, 1)
            for cache in (self.k, self.v)
        )
        weights = np.exp(case.scale * self.q @ k.mT + np.tile(self.mask, (1, case.heads // case.mask_heads, 1, 1)))
        total = weights.sum(-1, keepdims=True) + np.exp(self.sinks)[:, None, None]
        return (weights @ v / np.where(total == 0, 1, total)).swapaxes(1, 2).ravel()


CASES = {
    "causal": Case(),
    "window": Case(mask="window", key_heads=6, key_size=80, value_size=48, sinks=True),
    "any mask": Case(mask="random", mask_heads=2, key_heads=1, tokens=90, sequences=3, key_sequences=3),
    "rows of a shared cache": Case(mask="random", sequences=2, row_numbers=True, sinks=True),
    "quantized cache": Case(cache="q8_0"),
    "scores beyond f32's exponents": Case(cache="bf16", scale=8),
}


def check(case):
    with Ggml() as ggml:
        attention = Attention(ggml, case)
        assert relative_error(ggml.compute(attention.node), attention.expected()) < 1e-5


@pytest.mark.parametrize("name", CASES)
def test_attends(name):
    check(CASES[name])


def test_attends_without_avx512():
    program = "from test_ggml_attention import *\nfor case in CASES.values(): check(case)"
    run_python(program, GLIBC_TUNABLES="glibc.cpu.hwcaps=-AVX512F")


def test_the_number_of_threads_changes_no_bit():
    results = set()
    with Ggml() as ggml:
        node = Attention(ggml, Case()).node
        for threads in (1, 3):
            ggml.set_threads(threads)
            results.add(ggml.compute(node).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"tokens": 256},
        {"tokens": 15, "sequences": 20, "key_sequences": 20},
        {"keys": 300},
        {"key_size": 40},
        {"value_size": 72},
        {"alibi_bias": 8},
        {"soft_cap": 30},
        {"cache": "f32"},
    ],
    ids=str,
)
def test_leaves_the_rest_to_ggml(change):
    with Ggml() as ggml:
        node = Attention(ggml, replace(Case(), **change)).node
        assert not ggml.claims(node)
        assert ggml.backend_graph_compute(ggml.backend, ggml.graph(node)) != 0


@pytest.mark.parametrize("cache", ["f16", "q8_0"])
def test_leaves_keys_that_would_be_packed_to_ggml(cache):
    with Ggml() as ggml:
        q, k, mask = ggml.tensor("f32", 300, 32), ggml.tensor(cache, 16, 32), ggml.tensor("f16", 300, 16)
        node = ggml.flash_attn_ext(ggml.context, q, k, k, mask, 1, 0, 0)
        assert ggml.claims(node) == (cache == "f16")
        ggml.allocate()
        assert ggml.claims(node) == (cache == "f16")
