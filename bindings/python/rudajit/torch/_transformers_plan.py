"""From llama.cpp's names, orders and values to those of a `transformers` model."""

import re
from collections.abc import Callable
from typing import Any

import gguf
import torch
from torch import Tensor, nn

import rudajit as rj

from ._delta_rule_layers import UseDeltaRule
from ._modules import Experts, GatedExperts, Linear
from ._plan import Plan
from ._transformers_config import architecture_of

_HYBRIDS = ("qwen3next", "qwen35", "qwen35moe")


class ByKeyHead(nn.Module):
    """Qwen3-Next's one projection to q, k, v and z, a key head at a time, from the file's two."""

    def __init__(self, qkv: Linear, z: Linear, heads: int, key_width: int) -> None:
        super().__init__()
        self.qkv, self.z = qkv, z
        self.heads = heads
        self.widths = [key_width, key_width, z.out_features]

    def forward(self, x: Tensor) -> Tensor:
        parts = (*self.qkv(x).split(self.widths, -1), self.z(x))
        return torch.cat([part.unflatten(-1, (self.heads, -1)) for part in parts], -1).flatten(-2)


class TransformersPlan(Plan):
    def __init__(self, file: rj.Model, device: torch.device | None, precision: str, model: Any) -> None:
        super().__init__(file, device, precision)
        self.architecture = architecture_of(file)
        self.config = model.config.get_text_config()
        self.prefix = "model." if model.base_model is model else ""
        kind = next(kind for kind, name in gguf.MODEL_ARCH_NAMES.items() if name == self.architecture)
        # Of one layer, since it holds every architecture's names for each.
        self.names = gguf.get_tensor_name_map(kind, 1)
        if self.architecture in _HYBRIDS:
            heads = self.config.linear_num_value_heads
            self.keys = self.config.linear_num_key_heads * self.config.linear_key_head_dim
            self.qkv_and_z = (
                2 * self.keys + heads * self.config.linear_value_head_dim,
                heads * self.config.linear_value_head_dim,
            )
            # Newer files join projections that read the same input.
            for block in (f"blk.{number}." for number in range(self.config.num_hidden_layers)):
                qkv, z = self.qkv_and_z
                self.split(
                    f"{block}attn_qkv_gate.weight", {f"{block}attn_qkv.weight": qkv, f"{block}attn_gate.weight": z}
                )
                self.split(
                    f"{block}ssm_beta_alpha.weight",
                    {f"{block}ssm_beta.weight": heads, f"{block}ssm_alpha.weight": heads},
                )

    def source(self, key: str) -> str:
        usual = (self.prefix + key).replace(".dt_bias", ".dt_proj.bias")
        layer = re.search(r"(?<=\.layers\.)\d+", usual)
        if layer:
            usual = f"{usual[: layer.start()]}0{usual[layer.end() :]}"
        name: str | None = self.names.get_name(usual, try_suffixes=(".weight", ".bias"))
        if name is None:
            return key
        return name.replace("blk.0.", f"blk.{layer[0]}.") if layer else name

    def row_order(self, name: str) -> Tensor | None:
        """llama.cpp rotates neighbours, where transformers pairs a head's two halves."""
        if self.architecture != "llama" or not (found := re.search(r"\.attn_([qk])\.", name)):
            return None
        heads = self.config.num_attention_heads if found[1] == "q" else self.config.num_key_value_heads
        return torch.arange(self.tensors[name].shape[0], device="cpu").view(heads, -1, 2).mT.flatten()

    def convert(self, name: str, values: Tensor) -> Tensor:
        if self.architecture in _HYBRIDS and name.endswith("norm.weight") and ".ssm_norm." not in name:
            return values - 1
        return values.neg().log() if name.endswith(".ssm_a") else values

    def is_spare(self, name: str) -> bool:
        """The blocks that predict further tokens."""
        block = re.match(r"blk\.(\d+)\.", name)
        if block is None or int(block[1]) < self.config.num_hidden_layers:
            return False
        return f"{block[0]}nextn.eh_proj.weight" in self.tensors

    def add_module(self, path: str, module: nn.Module) -> None:
        super().add_module(path, module)
        if type(module).__name__.endswith("GatedDeltaNet"):
            # Qwen3.5's files hold the value heads tiled, in every tensor alike, and so they stay.
            head_map = "grouped" if self.architecture == "qwen3next" else "tiled"
            self.add_step(
                lambda: module.register_forward_pre_hook(
                    UseDeltaRule(type(module).__module__, head_map), with_kwargs=True
                )
            )
        if "inv_freq" in module._buffers:
            self.add_step(lambda: self._renew_frequencies(module))
            self.used.add("rope_freqs.weight")

    def replacement(self, path: str, module: nn.Module) -> Callable[[], nn.Module] | None:
        block = re.search(r"layers\.(\d+)\.", path)
        if block and path.endswith(".experts"):
            return self._experts(path, module, f"blk.{block[1]}")
        if block and path.endswith(".in_proj_qkvz") and f"blk.{block[1]}.attn_qkv.weight" in self.tensors:
            return self._by_key_head(path, module, f"blk.{block[1]}")
        return super().replacement(path, module)

    def _all_fit(self, path: str, shapes: dict[str, tuple[int, ...]]) -> bool:
        """Checks each, so that the report names them all."""
        return sum(self.fits(path, name, shape) for name, shape in shapes.items()) == len(shapes)

    def _experts(self, path: str, module: Any, block: str) -> Callable[[], nn.Module]:
        count, both, width = module.gate_up_proj.shape
        gate, up, down, fused = (f"{block}.ffn_{part}_exps.weight" for part in ("gate", "up", "down", "gate_up"))
        first = (
            {fused: (count, both, width)}
            if fused in self.tensors
            else dict.fromkeys((gate, up), (count, both // 2, width))
        )
        if not self._all_fit(path, first | {down: module.down_proj.shape}):
            return lambda: module

        def experts(name: str) -> Experts:
            return Experts(self.packed(name, module.down_proj), self.precision)

        if fused in self.tensors:
            return lambda: GatedExperts(experts(fused), None, experts(down), module.act_fn)
        return lambda: GatedExperts(experts(gate), experts(up), experts(down), module.act_fn)

    def _by_key_head(self, path: str, module: Any, block: str) -> Callable[[], nn.Module]:
        names = qkv, z = f"{block}.attn_qkv.weight", f"{block}.attn_gate.weight"
        if not self._all_fit(
            path, {name: (rows, module.in_features) for name, rows in zip(names, self.qkv_and_z, strict=True)}
        ):
            return lambda: module

        def linear(name: str) -> Linear:
            return Linear(self.packed(name, module.weight), precision=self.precision)

        return lambda: ByKeyHead(linear(qkv), linear(z), self.config.linear_num_key_heads, self.keys)

    def _renew_frequencies(self, rotary: Any) -> None:
        """They are on `meta` if the whole model was built there. Llama 3's files hold its scaling as divisors."""
        with torch.device("cpu" if rotary.inv_freq.is_meta else rotary.inv_freq.device):
            fresh = type(rotary)(rotary.config)
        scales = "rope_freqs.weight" in self.tensors and rotary.rope_type == "default"
        for name, buffer in fresh.named_buffers():
            setattr(rotary, name, buffer / self.values("rope_freqs.weight").to(buffer) if scales else buffer)
