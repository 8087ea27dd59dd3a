"""The operations on GGUF weights, as custom operations."""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

import rudajit as rj

from ._registration import like_first, operation

# A strip of the weight that a gradient dequantizes at once: large enough for a quick product, and no more.
_STRIP_VALUES = 1 << 22

_weights: dict[int, rj.Weight] = {}
_numbers = itertools.count()


class PackedWeight:
    """A Weight as PyTorch's operations take it. Like a Parameter, it changes in place, so tied modules stay tied.

    An operation's arguments must be tensors, so `handle` is one that holds a number. The weight lives as long as that
    tensor's memory does, in a graph too.
    """

    def __init__(self, weight: rj.Weight) -> None:
        self.set(weight)

    def set(self, weight: rj.Weight) -> None:
        if not isinstance(weight, rj.Weight):
            raise TypeError(f"w is of type {type(weight).__name__}; it must be a rudajit.Weight")
        number = next(_numbers)
        _weights[number] = weight
        memory = np.array([number])
        weakref.finalize(memory, _weights.pop, number)
        self.weight = weight
        with torch.inference_mode(False):
            self.handle = torch.from_numpy(memory)
        self.shape = weight.shape
        self.device = torch.device(weight.device if weight.device.startswith("cuda") else "cpu")

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedWeight, (self.weight,)


def packed(w: rj.Weight | PackedWeight) -> PackedWeight:
    return w if isinstance(w, PackedWeight) else PackedWeight(w)


def _weight(handle: Tensor) -> rj.Weight:
    return _weights[int(handle)]


def _fake_product(x: Tensor, _handle: Tensor, columns: int, *_: object) -> Tensor:
    return x.new_empty((*x.shape[:-1], columns))


def _keep_for_matmul(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, handle, _, bias, _, ctx.epilogue, _ = inputs
    ctx.save_for_backward(handle)
    ctx.width = x.shape[-1]
    ctx.bias_type = None if bias is None else bias.dtype


def _matmul_gradient(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    if ctx.epilogue is not None:
        raise NotImplementedError("rudajit.torch.matmul has no gradient through an epilogue")
    of_x = _matmul_back(gradient, ctx.saved_tensors[0], ctx.width) if ctx.needs_input_grad[0] else None
    of_bias = gradient.reshape(-1, gradient.shape[-1]).sum(0, dtype=ctx.bias_type) if ctx.needs_input_grad[3] else None
    return of_x, None, None, of_bias, None, None, []


def _keep_for_back(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.columns = inputs[0].shape[-1]


def _back_gradient(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    return _matmul(gradient, ctx.saved_tensors[0], ctx.columns, None, "exact", None, []), None, None


@operation(_fake_product, (_keep_for_matmul, _matmul_gradient))
def _matmul(
    x: Tensor,
    handle: Tensor,
    columns: int,
    bias: Tensor | None,
    precision: str,
    epilogue: str | None,
    operands: list[Tensor],
) -> Tensor:
    return rj.matmul(x, _weight(handle), precision, bias, epilogue=epilogue, operands=operands)


@operation(_fake_product, (_keep_for_back, _back_gradient))
def _matmul_back(x: Tensor, handle: Tensor, columns: int) -> Tensor:
    """[..., N] by the weight of [N, K] itself, of which only a strip is ever dequantized."""
    w = _weight(handle)
    rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    # Slices that start at a multiple of 16 share the weight's memory.
    step = max(16, _STRIP_VALUES // columns // 16 * 16)
    strip = x.new_empty((min(step, len(w)), columns))
    total = x.new_zeros((len(rows), columns), dtype=torch.float32)
    for first in range(0, len(w), step):
        part = w[first : first + step]
        total += rows[:, first : first + step] @ rj.dequantize(part, out=strip[: len(part)])
    return total.to(x.dtype).view(*x.shape[:-1], columns)


@operation(lambda x, _handle, columns, indices, *_: x.new_empty((*indices.shape, columns)))
def _matmul_selected(
    x: Tensor,
    handle: Tensor,
    columns: int,
    indices: Tensor,
    precision: str,
    epilogue: str | None,
    operands: list[Tensor],
) -> Tensor:
    return rj.matmul_selected(x, _weight(handle), indices, precision, epilogue=epilogue, operands=operands)


@operation(lambda indices, _handle, width, dtype: indices.new_empty((*indices.shape, width), dtype=dtype))
def _gather(indices: Tensor, handle: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    return rj.gather(_weight(handle), indices, dtype)


@operation(lambda _handle, shape, dtype, device: torch.empty(shape, dtype=dtype, device=device))
def _dequantize(handle: Tensor, shape: list[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    out = torch.empty(shape, dtype=dtype, device=device)
    rj._core._prefer_huge_pages(out)
    return rj.dequantize(_weight(handle), out=out)


@operation(like_first)
def _add(x: Tensor, handle: Tensor) -> Tensor:
    return rj.add(x, _weight(handle))


@operation(like_first)
def _multiply(x: Tensor, handle: Tensor) -> Tensor:
    return rj.multiply(x, _weight(handle))


def dequantize(w: rj.Weight | PackedWeight, dtype: torch.dtype = torch.float32) -> Tensor:
    w = packed(w)
    return _dequantize(w.handle, list(w.shape), dtype, w.device)


def matmul(
    x: Tensor,
    w: rj.Weight | PackedWeight,
    precision: str = "exact",
    bias: Tensor | rj.Weight | PackedWeight | None = None,
    *,
    epilogue: str | None = None,
    operands: Sequence[Tensor] = (),
) -> Tensor:
    """As rudajit.matmul. With no epilogue, it has a gradient for x and for bias."""
    w = packed(w)
    if bias is not None and not isinstance(bias, Tensor):
        bias = dequantize(bias)
    return _matmul(x, w.handle, w.shape[0], bias, precision, epilogue, list(operands))


def matmul_selected(
    x: Tensor,
    w: rj.Weight | PackedWeight,
    indices: Tensor,
    precision: str = "exact",
    *,
    epilogue: str | None = None,
    operands: Sequence[Tensor] = (),
) -> Tensor:
    w = packed(w)
    return _matmul_selected(x, w.handle, w.shape[-2:][0], indices, precision, epilogue, list(operands))


def gather(w: rj.Weight | PackedWeight, indices: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    w = packed(w)
    return _gather(indices, w.handle, w.shape[-1], dtype)


def add(x: Tensor, w: rj.Weight | PackedWeight) -> Tensor:
    return _add(x, packed(w).handle)


def multiply(x: Tensor, w: rj.Weight | PackedWeight) -> Tensor:
    return _multiply(x, packed(w).handle)
