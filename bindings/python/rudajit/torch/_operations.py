"""The operations that take no weight, as custom operations."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import rudajit as rj

from ._registration import like_first, operation


def _fake_delta_rule(
    q: Tensor,
    _k: Tensor,
    v: Tensor,
    _g: Tensor,
    _beta: Tensor,
    _scale: object,
    _state: object,
    _indices: Tensor | None,
    cu_seqlens: Tensor | None,
    _normalize: bool,
    _head_map: str,
    _chunk: object,
    states_after: list[int] | None,
) -> tuple[Tensor, Tensor]:
    sequences = q.shape[0] if cu_seqlens is None else cu_seqlens.shape[0] - 1
    positions = () if states_after is None else (len(states_after),)
    state_shape = (sequences, *positions, v.shape[2], q.shape[3], v.shape[3])
    return q.new_empty(v.shape), q.new_empty(state_shape, dtype=torch.float32)


@operation(_fake_delta_rule)
def _gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None,
    initial_state: Tensor | None,
    state_indices: Tensor | None,
    cu_seqlens: Tensor | None,
    normalize_qk: bool,
    head_map: str,
    chunk: int | None,
    states_after: list[int] | None,
) -> tuple[Tensor, Tensor]:
    if initial_state is not None and state_indices is not None and states_after is None:
        raise ValueError("this would update initial_state in place: call gated_delta_rule_in_pool")
    return rj.gated_delta_rule(
        q, k, v, g, beta, scale, initial_state, state_indices, cu_seqlens, normalize_qk, head_map, chunk, states_after
    )


@operation(lambda q, _k, v, *_: q.new_empty(v.shape), mutates=["pool"])
def _gated_delta_rule_in_pool(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None,
    pool: Tensor,
    state_indices: Tensor,
    cu_seqlens: Tensor | None,
    normalize_qk: bool,
    head_map: str,
    chunk: int | None,
) -> Tensor:
    torch.autograd.graph.increment_version(pool)
    return rj.gated_delta_rule(q, k, v, g, beta, scale, pool, state_indices, cu_seqlens, normalize_qk, head_map, chunk)[
        0
    ]


def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    state_indices: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    normalize_qk: bool = False,
    head_map: str = "grouped",
    chunk: int | None = None,
    states_after: Sequence[int] | None = None,
) -> tuple[Tensor, Tensor]:
    """As rudajit.gated_delta_rule. It has no gradient."""
    options = (cu_seqlens, normalize_qk, head_map, chunk)
    if initial_state is not None and state_indices is not None and states_after is None:
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (q, k, v, g, beta, initial_state)):
            raise NotImplementedError("rudajit.torch.gated_delta_rule has no gradient")
        return _gated_delta_rule_in_pool(q, k, v, g, beta, scale, initial_state, state_indices, *options), initial_state
    positions = None if states_after is None else list(states_after)
    return _gated_delta_rule(q, k, v, g, beta, scale, initial_state, state_indices, *options, positions)


def _keep_input(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _exp_gradient(ctx: Any, gradient: Tensor) -> Tensor:
    """The upper right block of exp([[A', G], [0, A']]), A' being the adjoint."""
    (a,) = ctx.saved_tensors
    n = a.shape[-1]
    if n == 0:
        return gradient
    wide = torch.promote_types(a.dtype, torch.float32)
    adjoint = a.mH.to(wide)
    # The result is linear in G, and a large G would only force more squarings.
    size = gradient.detach().to(wide).abs().amax((-2, -1), keepdim=True).clamp_min(torch.finfo(wide).tiny)
    upper = torch.cat([adjoint, gradient / size], -1)
    lower = torch.cat([torch.zeros_like(adjoint), adjoint], -1)
    return (_matrix_exp(torch.cat([upper, lower], -2))[..., :n, n:] * size).to(a.dtype)


@operation(like_first, (_keep_input, _exp_gradient))
def _matrix_exp(a: Tensor) -> Tensor:
    return rj.matrix_exp(a)


def matrix_exp(a: Tensor, imag: Tensor | None = None) -> Any:
    """As rudajit.matrix_exp, with a gradient."""
    if imag is None:
        return _matrix_exp(a)
    wide = torch.promote_types(a.dtype, torch.float32)
    result = _matrix_exp(torch.complex(a.to(wide), imag.to(wide)))
    return result.real.to(a.dtype), result.imag.to(a.dtype)


@operation(like_first)
def _flip(x: Tensor, axes: list[int] | None) -> Tensor:
    return rj.flip(x, axes)


def flip(x: Tensor, axes: int | Sequence[int] | None) -> Tensor:
    return _flip(x, None if axes is None else [axes] if isinstance(axes, int) else list(axes))


@operation(like_first)
def _scan(x: Tensor, op: str, axis: int, exclusive: bool, initial: torch.types.Number | None) -> Tensor:
    return rj.scan(x, op, axis, exclusive, initial)


def scan(x: Tensor, op: str = "sum", axis: int = -1, exclusive: bool = False, initial: float | None = None) -> Tensor:
    return _scan(x, op, axis, exclusive, initial)


def _fake_runs(x: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    runs = torch.library.get_ctx().new_dynamic_size()
    return x.new_empty((runs, *x.shape[1:])), x.new_empty(runs, dtype=torch.int64), x.new_empty(runs, dtype=torch.int64)


@operation(_fake_runs)
def _run_length_encode(x: Tensor, equal: str | None, nontrivial: bool) -> tuple[Tensor, Tensor, Tensor]:
    return rj.run_length_encode(x, equal, nontrivial)


def run_length_encode(x: Tensor, equal: str | None = None, nontrivial: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    return _run_length_encode(x, equal, nontrivial)
