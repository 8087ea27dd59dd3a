"""Which of a file's tensors goes where in a module. Planning reads the header alone and changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import torch
from torch import Tensor, nn

import rudajit as rj

from ._modules import Embedding, Linear
from ._weight_operations import PackedWeight, dequantize


@dataclass
class LoadReport:
    """What did not fit. It is false if all did."""

    missing: list[str] = field(default_factory=list)
    """The module's tensors that the file lacks."""
    mismatched: list[str] = field(default_factory=list)
    """Those that it has in another shape, or in an unknown type."""
    unused: list[str] = field(default_factory=list)
    """The file's tensors that have no place in the module."""

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        return "\n".join(f"{kind}: {'; '.join(names)}" for kind, names in vars(self).items() if names) or "all fit"


class Plan:
    """For a module whose tensors have the names that the file gives them."""

    def __init__(self, file: rj.Model, device: torch.device | None, precision: str) -> None:
        self.file = file
        self.tensors = dict(file.tensors)
        self.device = device
        self.precision = precision
        self.report = LoadReport()
        self.used: set[str] = set()
        self._steps: list[Callable[[], object]] = []
        self._made: dict[tuple[str, str], PackedWeight | Tensor] = {}
        self._first_names: dict[int, str] = {}
        self._parts: dict[str, tuple[str, slice]] = {}
        self._pack_whole = lru_cache(maxsize=4)(file.pack)

    def split(self, whole: str, parts: dict[str, int]) -> None:
        """Has one of the file's tensors stand for several, of so many rows each."""
        if whole not in self.tensors or self.tensors[whole].shape[:1] != (sum(parts.values()),):
            return
        info, first = self.tensors.pop(whole), 0
        for name, rows in parts.items():
            self.tensors[name] = info._replace(shape=(rows, *info.shape[1:]))
            self._parts[name] = whole, slice(first, first + rows)
            first += rows

    def source(self, key: str) -> str:
        """The file's name for one of the module's tensors."""
        return key

    def row_order(self, name: str) -> Tensor | None:
        """The file's rows, in the order that the module has them."""
        return None

    def convert(self, name: str, values: Tensor) -> Tensor:
        """Undoes what the file's writer did to a tensor's values."""
        return values

    def is_spare(self, name: str) -> bool:
        """Whether the module is whole without that tensor of the file's."""
        return False

    def replacement(self, path: str, module: nn.Module) -> Callable[[], nn.Module] | None:
        """What builds the module that takes this one's place. Subclasses may do more than multiply, so they stay."""
        if type(module) is not nn.Linear and not (type(module) is nn.Embedding and module.max_norm is None):
            return None
        name = self.name_of(f"{path}.weight", module.weight)
        if (
            name not in self.tensors
            or self.tensors[name].shape != module.weight.shape
            or not self.fits(path, name, module.weight.shape)
        ):
            return None
        if isinstance(module, nn.Embedding):
            return lambda: Embedding(self.packed(name, module.weight), module.weight.dtype)
        self.add_tensors(path, module, but="weight")
        return lambda: Linear(self.packed(name, module.weight), module.bias, self.precision)

    def add_module(self, path: str, module: nn.Module) -> None:
        self.add_tensors(path, module)
        for name, child in module._modules.items():
            below = f"{path}.{name}".removeprefix(".")
            if child is None:
                continue
            # These read their children's weights, and never call them.
            reads_weights = isinstance(module, nn.MultiheadAttention | nn.TransformerEncoderLayer)
            if not reads_weights and (build := self.replacement(below, child)):
                self.add_step(partial(_replace, module, name, build))
            else:
                self.add_module(below, child)

    def add_step(self, step: Callable[[], object]) -> None:
        self._steps.append(step)

    def add_tensors(self, path: str, module: nn.Module, but: str = "") -> None:
        buffers = {
            name: buffer for name, buffer in module._buffers.items() if name not in module._non_persistent_buffers_set
        }
        for attribute, old in (module._parameters | buffers).items():
            if old is None or attribute == but:
                continue
            key = f"{path}.{attribute}".removeprefix(".")
            name = self.name_of(key, old)
            # Counters and the like have no place in a GGUF file.
            if (name in self.tensors or old.is_floating_point()) and self.fits(key, name, old.shape):
                self.add_step(partial(self._fill, module, attribute, name, old))

    def name_of(self, key: str, tensor: Tensor) -> str:
        """A tied tensor that the file holds once goes by its first name."""
        name = self.source(key)
        if name in self.tensors:
            self._first_names.setdefault(id(tensor), name)
            return name
        return self._first_names.get(id(tensor), name)

    def fits(self, key: str, name: str, shape: Sequence[int]) -> bool:
        """Reports it if not. Files leave out axes of size 1."""
        label = key if key == name else f"{key} ({name})"
        if name not in self.tensors:
            self.report.missing.append(label)
            return False
        self.used.add(name)
        info = self.tensors[name]
        if info.format is None:
            self.report.mismatched.append(f"{label} has the unknown type {info.gguf_id}")
        elif [size for size in info.shape if size != 1] != [size for size in shape if size != 1]:
            self.report.mismatched.append(f"{label} is {list(shape)}, but {list(info.shape)} in the file")
        else:
            return True
        return False

    def finish(self) -> LoadReport:
        self.report.unused = [name for name in self.tensors if name not in self.used and not self.is_spare(name)]
        return self.report

    def carry_out(self) -> None:
        """Drops each step as it goes, and with it the tensors that it has replaced."""
        self._steps.reverse()
        with torch.no_grad():
            while self._steps:
                self._steps.pop()()

    def device_for(self, old: Tensor) -> torch.device:
        return self.device or (torch.device("cpu") if old.is_meta else old.device)

    def packed(self, name: str, old: Tensor) -> PackedWeight:
        device = str(self.device_for(old))
        known = self._made.get((name, device))
        if isinstance(known, PackedWeight):
            return known
        order = self.row_order(name)
        weight = self._pack(name, device if order is None else "cpu")
        if order is not None:
            weight = rj.Weight(weight.blocks()[order.numpy()], weight.format, weight.shape, weight.big_endian, device)
        made = self._made[name, device] = PackedWeight(weight)
        return made

    def values(self, name: str) -> Tensor:
        values = self.convert(name, dequantize(self._pack(name)))
        order = self.row_order(name)
        return values if order is None else values[order]

    def _pack(self, name: str, device: str = "cpu") -> rj.Weight:
        if name not in self._parts:
            return self.file.pack(name, device)
        whole, rows = self._parts[name]
        return self._pack_whole(whole, device)[rows]

    def _fill(self, module: nn.Module, attribute: str, name: str, old: Tensor) -> None:
        device = self.device_for(old)
        if not old.is_meta and old.device == device:
            old.copy_(self.values(name).view(old.shape))
            return
        key = name, f"{device} {old.dtype}"
        if key not in self._made:
            new = self.values(name).view(old.shape).to(device, old.dtype)
            self._made[key] = nn.Parameter(new, old.requires_grad) if isinstance(old, nn.Parameter) else new
        setattr(module, attribute, self._made[key])


def _replace(parent: nn.Module, name: str, build: Callable[[], nn.Module]) -> None:
    setattr(parent, name, build().train(parent.training))
