"""Has the linear-attention layers of `transformers` call our gated delta rule."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ._operations import gated_delta_rule

_FUNCTIONS = ("torch_chunk_gated_delta_rule", "torch_recurrent_gated_delta_rule")


def _taking_head_map(original: Callable[..., Any]) -> Callable[..., Any]:
    def delta_rule(function: nn.Module, *tensors: Tensor, rudajit_head_map: str | None = None, **options: Any) -> Any:
        if rudajit_head_map is None:
            return original(function, *tensors, **options)
        q, k, v = tensors
        g, beta, state = options["g"], options["beta"], options["initial_state"]
        # Ours has no gradient, so training keeps to theirs.
        if torch.is_grad_enabled() and any(
            tensor is not None and tensor.requires_grad for tensor in (q, k, v, g, beta, state)
        ):
            repeats = v.shape[2] // q.shape[2] if rudajit_head_map == "tiled" else 1
            return original(function, q.repeat(1, 1, repeats, 1), k.repeat(1, 1, repeats, 1), v, **options)
        out, state = gated_delta_rule(
            q,
            k,
            v,
            g,
            beta,
            initial_state=None if state is None else state.float(),
            cu_seqlens=options.get("cu_seqlens"),
            normalize_qk=options["use_qk_l2norm_in_kernel"],
            head_map=rudajit_head_map,
        )
        return out, state if options["output_final_state"] else None

    delta_rule.takes_head_map = True  # type: ignore[attr-defined]
    return delta_rule


class UseDeltaRule:
    """A hook on one layer.

    A layer calls functions of its Python module, and hands its keywords on to them. So those are wrapped, and only a
    call with this hook's keyword comes to us: other models in the process run as before.
    """

    def __init__(self, module_name: str, head_map: str) -> None:
        self.module_name = module_name
        self.head_map = head_map
        source = importlib.import_module(module_name)
        for name in _FUNCTIONS:
            # Each is the one instance of a Module class of its own.
            function = type(getattr(source, name))
            if not hasattr(function.forward, "takes_head_map"):
                function.forward = _taking_head_map(function.forward)

    def __call__(self, _layer: nn.Module, arguments: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return arguments, {**keywords, "rudajit_head_map": self.head_map}

    def __reduce__(self) -> tuple[Any, ...]:
        return UseDeltaRule, (self.module_name, self.head_map)
