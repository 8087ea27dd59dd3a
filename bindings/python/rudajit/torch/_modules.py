"""Modules over weights that stay quantized."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.dlpack import from_dlpack

import rudajit as rj

from ._weight_operations import PackedWeight, dequantize, gather, matmul, matmul_selected, packed

_BIG_ENDIAN = " big-endian"


class _PackedModule(nn.Module):
    """In a state dict, `weight` is the file's blocks, and `weight_format` the format's name as bytes."""

    def __init__(self, w: rj.Weight | PackedWeight, rank: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.packed = packed(w)
        self.dtype = dtype
        if len(self.packed.shape) != rank:
            raise ValueError(f"w has shape {self.packed.shape}; it must have {rank} axes")

    @property
    def weight(self) -> rj.Weight:
        return self.packed.weight

    def extra_repr(self) -> str:
        return f"{self.weight.format}, shape={self.packed.shape}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        probe = fn(torch.empty(0, dtype=self.dtype, device=self.packed.device))
        if probe.device != self.packed.device:
            self.packed.set(self.weight.to(probe.device))
        self.dtype = probe.dtype
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        name = self.weight.format + (_BIG_ENDIAN if self.weight.big_endian else "")
        # On the host, as a second copy of a model may not fit on its GPU.
        destination[prefix + "weight"] = from_dlpack(self.weight.blocks()).cpu()
        destination[prefix + "weight_format"] = torch.tensor(list(name.encode()), dtype=torch.uint8, device="cpu")
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = [prefix + "weight", prefix + "weight_format"]
        if absent := [key for key in keys if key not in state_dict]:
            missing_keys += absent
        else:
            try:
                self._load_weight(*(state_dict[key].cpu() for key in keys))
            except (ValueError, TypeError) as error:
                error_msgs.append(f"{keys[0]}: {error}")
        others = {key: value for key, value in state_dict.items() if key not in keys}
        super()._load_from_state_dict(others, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)

    def _load_weight(self, blocks: Tensor, name_bytes: Tensor) -> None:
        name, shape = bytes(name_bytes.tolist()).decode(), self.packed.shape
        if blocks.shape[:-1] != shape[:-1]:
            raise ValueError(f"the blocks have shape {tuple(blocks.shape)}, but the weight has {shape}")
        big_endian = name.endswith(_BIG_ENDIAN)
        self.packed.set(rj.Weight(blocks, name.removesuffix(_BIG_ENDIAN), shape, big_endian, self.weight.device))


class Linear(_PackedModule):
    """As nn.Linear with a frozen weight of [out_features, in_features]. Gradients reach the input and the bias."""

    def __init__(
        self, w: rj.Weight | PackedWeight, bias: Tensor | rj.Weight | None = None, precision: str = "exact"
    ) -> None:
        super().__init__(w, rank=2)
        self.out_features, self.in_features = self.packed.shape
        self.precision = precision
        if isinstance(bias, rj.Weight):
            bias = dequantize(bias)
        if bias is not None and not isinstance(bias, nn.Parameter):
            bias = nn.Parameter(torch.as_tensor(bias, device=self.packed.device), requires_grad=False)
        self.bias: nn.Parameter | None
        self.register_parameter("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        return matmul(x, self.packed, self.precision, self.bias)


class Embedding(_PackedModule):
    """As nn.Embedding with a frozen table. Its results are in `dtype`, which follows .to()."""

    def __init__(self, w: rj.Weight | PackedWeight, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(w, rank=2, dtype=dtype)
        self.num_embeddings, self.embedding_dim = self.packed.shape

    def forward(self, indices: Tensor) -> Tensor:
        return gather(self.packed, indices, self.dtype)


class Experts(_PackedModule):
    """A weight of [E, N, K]: x of [T, I, K] and indices of [T, S] give [T, S, N]. It has no gradient."""

    def __init__(self, w: rj.Weight | PackedWeight, precision: str = "exact") -> None:
        super().__init__(w, rank=3)
        self.num_experts, self.out_features, self.in_features = self.packed.shape
        self.precision = precision

    def forward(self, x: Tensor, indices: Tensor) -> Tensor:
        return matmul_selected(x, self.packed, indices, self.precision)


class GatedExperts(nn.Module):
    """The usual mixture of gated feed-forward experts. With no `up`, `gate` holds both halves, the gate's first."""

    def __init__(
        self,
        gate: Experts,
        up: Experts | None,
        down: Experts,
        activation: Callable[[Tensor], Tensor] = nn.functional.silu,
    ) -> None:
        super().__init__()
        self.gate, self.up, self.down = gate, up, down
        self.activation = activation

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """[T, K], with the experts and their shares as [T, S], gives [T, K]."""
        x = hidden_states.unsqueeze(1)
        gate = self.gate(x, top_k_index)
        gate, up = gate.chunk(2, -1) if self.up is None else (gate, self.up(x, top_k_index))
        results = self.down(self.activation(gate) * up, top_k_index)
        return (results * top_k_weights.unsqueeze(-1)).sum(1).to(hidden_states.dtype)
