"""The survey's work: each operation at three sizes, with shapes that a seed draws."""

import inspect
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from survey_native import random_weight
from torch import Tensor
from transformers.models.qwen3_next import modeling_qwen3_next as qwen

import rudajit as rj

SIZES = {"tiny": 0, "usual": 1, "tenfold": 10}
LAYOUTS = ("contiguous", "padded", "stepped", "transposed")
FORMATS = ("q4_k", "q5_k", "q6_k", "q8_0", "q4_0", "iq4_xs")
PRECISIONS = ("exact", "fast")


@dataclass
class Case:
    operation: str
    shape: str
    inputs: list[Tensor]
    call: Callable[..., Any]  # takes the function, the weight, the inputs, and perhaps out=
    peer: Callable[[], Any]
    weight: rj.Weight | None = None
    option: int = 0  # for the native calls
    other_bytes: int = 0  # read, beside the inputs
    flops: float = 0
    expected: Callable[[], Tensor] | None = None  # where the peer is not precise enough
    outputs: list[Tensor] = field(default_factory=list)  # where they are not like the results


@dataclass
class Setting:
    scale: int
    layout: str
    dtype: torch.dtype
    draw: random.Random

    def size(self, tiny: int, usual: int, grows: bool = False, step: int = 1) -> int:
        """Within a third of the size given, and a multiple of `step`."""
        about = tiny if self.scale == 0 else usual * (self.scale if grows else 1)
        return max(1, round(about * self.draw.uniform(0.67, 1.33) / step)) * step

    def laid_out(self, x: Tensor) -> Tensor:
        """The same values, with a gap after each row, with one after each element, or with two axes swapped."""
        x = x.to(self.dtype)
        if self.layout == "padded":
            return x.new_empty((*x.shape[:-1], x.shape[-1] + 5))[..., 3:-2].copy_(x)
        if self.layout == "stepped":
            return x.new_empty((*x.shape, 2))[..., 0].copy_(x)
        if self.layout == "transposed" and x.ndim > 1:
            axes = (1, 2) if x.ndim == 4 else (-1, -2)
            return x.transpose(*axes).contiguous().transpose(*axes)
        return x

    def gaussian(self, *shape: int, spread: float = 1) -> Tensor:
        pool = spread * torch.randn(min(math.prod(shape), 100_003))
        return self.laid_out(pool.repeat(math.prod(shape) // len(pool) + 1)[: math.prod(shape)].view(shape))

    def weight(self, *shape: int) -> tuple[rj.Weight, Tensor]:
        w = random_weight(self.draw.choice(FORMATS), shape)
        return w, rj.dequantize(w, out=torch.empty(shape, dtype=self.dtype))


def matmul(precision: str, usual_rows: int, s: Setting) -> Case:
    rows = s.size(usual_rows // 64, usual_rows, grows=usual_rows > 8)
    n, k = s.size(24, 2500, grows=usual_rows <= 8), s.size(256, 2500, step=256)
    x, (w, dense) = s.gaussian(rows, k), s.weight(n, k)
    return Case(
        "matmul",
        f"{precision} {w.format} {rows}x{n}x{k}",
        [x],
        lambda function, w, x, **out: function(x, w, precision, **out),
        partial(F.linear, x, dense),
        w,
        PRECISIONS.index(precision),
        w.nbytes,
        2 * rows * n * k,
    )


def matmul_selected(s: Setting) -> Case:
    tokens, experts, slots = s.size(1, 20, grows=True), s.size(4, 40), s.size(2, 5)
    n, k = s.size(24, 600), s.size(256, 1300, step=256)
    x, (w, dense) = s.gaussian(tokens, 1, k), s.weight(experts, n, k)
    indices = torch.randint(experts, (tokens, slots))

    def peer() -> Tensor:
        out = x.new_empty(tokens, slots, n)
        for expert in indices.unique():
            token, slot = torch.where(indices == expert)
            out[token, slot] = F.linear(x[token, 0], dense[expert])
        return out

    return Case(
        "matmul_selected",
        f"{w.format} {tokens}x{slots} of {experts}x{n}x{k}",
        [x, indices],
        lambda function, w, x, indices, **out: function(x, w, indices, "fast", **out),
        peer,
        w,
        PRECISIONS.index("fast"),
        w.nbytes // experts * len(indices.unique()),
        2 * tokens * slots * n * k,
    )


def typed(dtype: torch.dtype) -> Callable[..., Any]:
    return lambda function, w, *inputs, **out: function(w, *inputs, dtype, **out)


def gather(s: Setting) -> Case:
    count, n, k = s.size(1, 300, grows=True), s.size(40, 20_000), s.size(256, 1300, step=256)
    w, dense = s.weight(n, k)
    indices = torch.randint(n, (count, 1 if s.layout == "contiguous" else 2))[:, 0]
    peer = partial(F.embedding, indices, dense)
    return Case(
        "gather", f"{w.format} {count} of {n}x{k}", [indices], typed(s.dtype), peer, w, 0, w.nbytes // n * count
    )


def dequantize(s: Setting) -> Case:
    n, k = s.size(3, 1300, grows=True), s.size(256, 1800, step=256)
    w, dense = s.weight(n, k)
    outputs = [s.laid_out(torch.empty(n, k))]
    return Case("dequantize", f"{w.format} {n}x{k}", [], typed(s.dtype), dense.clone, w, 0, w.nbytes, outputs=outputs)


def elementwise(operation: str, s: Setting) -> Case:
    rows, k = s.size(1, 700, grows=True), s.size(100, 3000)
    x, values = s.gaussian(rows, k), torch.randn(k)
    w = random_weight("f32", (k,), values.view(torch.uint8))
    peer = partial(getattr(torch, operation), x, values.to(s.dtype))
    return Case(operation, f"{rows}x{k}", [x], lambda function, w, x, **out: function(x, w, **out), peer, w)


def gated_delta_rule(decodes: bool, s: Setting) -> Case:
    batch, tokens = (s.size(1, 6, grows=True), 1) if decodes else (1, s.size(20, 200, grows=True))
    heads, k, v = s.size(2, 12, step=2), s.size(16, 96, step=8), s.size(16, 160, step=8)
    inputs = [s.gaussian(batch, tokens, heads, size) for size in (k, k, v)]
    inputs += [-0.1 * torch.rand(batch, tokens, heads), torch.rand(batch, tokens, heads).to(s.dtype)]
    state = torch.randn(batch, heads, k, v)
    function = qwen.torch_recurrent_gated_delta_rule if decodes else qwen.torch_chunk_gated_delta_rule

    def peer(*inputs: Tensor) -> Any:
        options = {"initial_state": state, "output_final_state": True, "use_qk_l2norm_in_kernel": True}
        return inspect.unwrap(function)(*inputs[:3], g=inputs[3], beta=inputs[4], **options)

    return Case(
        "gated_delta_rule",
        f"{batch}x{tokens} of {heads}x{k}x{v}",
        [*inputs, state],
        lambda function, _, *a, **out: function(*a[:5], initial_state=a[5], normalize_qk=True, **out),
        partial(peer, *inputs),
        flops=6 * batch * tokens * heads * k * v,
        expected=lambda: peer(*(each.float() for each in inputs))[0],
    )


def matrix_exp(usual_n: int, s: Setting) -> Case:
    n = s.size(usual_n // 4 + 2, usual_n)
    batch = s.size(1, 60_000 // usual_n**2, grows=True)
    a = s.gaussian(batch, n, n, spread=1 / math.sqrt(n))
    return Case(
        "matrix_exp",
        f"{batch}x{n}x{n}",
        [a],
        lambda function, _, a, **out: function(a, **out),
        lambda: torch.linalg.matrix_exp(a.float()).to(a.dtype),
        flops=5 * 2 * batch * n**3,
    )


def along(operation: str, axis: int, s: Setting) -> Case:
    shape = (s.size(5, 1500, grows=True), s.size(20, 1500))
    x = s.gaussian(*shape)
    flips = operation == "flip"
    return Case(
        operation,
        f"{shape[0]}x{shape[1]} axis {axis}",
        [x],
        lambda function, _, x, **out: function(x, axis, **out) if flips else function(x, "sum", axis, **out),
        partial(torch.flip, x, [axis]) if flips else partial(torch.cumsum, x, axis),
        option=axis,
        expected=None if flips else lambda: torch.cumsum(x.float(), axis),
    )


def run_length_encode(s: Setting) -> Case:
    length, mean_run = s.size(100, 1_000_000, grows=True), s.size(5, 40)
    x = s.laid_out((torch.rand(length) < 1 / mean_run).cumsum(0).remainder(101))
    return Case(
        "run_length_encode",
        f"{length} in runs of {mean_run}",
        [x],
        lambda function, _, x, **out: function(x, **out),
        partial(torch.unique_consecutive, x, return_counts=True),
        outputs=[torch.empty_like(x), *(torch.empty(length, dtype=torch.int64) for _ in range(2))],
    )


def makers() -> Iterator[tuple[str, Callable[[Setting], Case]]]:
    for precision in PRECISIONS:
        for name, rows in {"few": 3, "many": 90}.items():
            yield f"matmul {precision} {name}", partial(matmul, precision, rows)
    yield "matmul_selected", matmul_selected
    yield "gather", gather
    yield "dequantize", dequantize
    for operation in "add", "multiply":
        yield operation, partial(elementwise, operation)
    yield "delta prefill", partial(gated_delta_rule, False)
    yield "delta decode", partial(gated_delta_rule, True)
    yield "matrix_exp small", partial(matrix_exp, 7)
    yield "matrix_exp large", partial(matrix_exp, 40)
    for operation in "flip", "scan":
        for axis in 0, 1:
            yield f"{operation} {axis}", partial(along, operation, axis)
    yield "run_length_encode", run_length_encode
