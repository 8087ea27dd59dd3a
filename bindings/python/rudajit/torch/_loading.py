"""Loading a GGUF file into a module."""

import sys
from os import PathLike
from typing import Any

import torch
from torch import nn

import rudajit as rj

from ._plan import LoadReport as LoadReport
from ._plan import Plan

Path = str | PathLike[str]
Device = str | torch.device


class LoadError(rj.Error):
    """The file does not fit the module, which is as it was."""

    def __init__(self, message: str, report: LoadReport | None = None) -> None:
        super().__init__(message)
        self.report = report


def _load(
    module: nn.Module, path: Path, file: rj.Model, device: Device | None, precision: str, strict: bool
) -> LoadReport:
    if precision not in ("exact", "fast"):
        raise ValueError(f"precision is {precision!r}; it must be exact or fast")
    where = None if device is None else torch.empty(0, device=device).device
    plan = Plan(file, where, precision)
    transformers = sys.modules.get("transformers")
    if (
        transformers
        and isinstance(module, transformers.PreTrainedModel)
        and not any(name in file for name, _ in module.named_parameters())
    ):
        from ._transformers_plan import TransformersPlan

        plan = TransformersPlan(file, where, precision, module)
    plan.add_module("", module)
    report = plan.finish()
    if report and strict:
        raise LoadError(f"{path} does not fit the {type(module).__name__}\n{report}", report)
    plan.carry_out()
    if where is not None and not any(tensor.is_meta for tensor in (*module.parameters(), *module.buffers())):
        module.to(where)
    return report


def load_gguf(
    module: nn.Module, path: Path, *, device: Device | None = None, precision: str = "exact", strict: bool = True
) -> LoadReport:
    """Fills a `transformers` model, or a module whose tensors have the file's names. Its parameters may be on `meta`.

    Each nn.Linear and nn.Embedding gives way to one of ours, with its weight still quantized. If anything does not
    fit, this raises LoadError and changes nothing; or with strict=False, loads the rest and returns the report.
    """
    return _load(module, path, rj.open_gguf(path), device, precision, strict)


def from_gguf(
    path: Path,
    *,
    device: Device = "cpu",
    dtype: torch.dtype = torch.float32,
    precision: str = "exact",
    config: Any = None,
) -> Any:
    """The `transformers` causal language model that the file holds, frozen, with its weights still quantized.

    `dtype` is that of the activations. `config` takes the place of the one that the file's metadata gives.
    """
    from ._transformers_config import config_of, empty_model

    file = rj.open_gguf(path)
    model = empty_model(config or config_of(file), dtype)
    _load(model, path, file, device, precision, strict=True)
    return model.eval().requires_grad_(False)
