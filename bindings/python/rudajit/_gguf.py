"""GGUF files as mappings."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

from ._core import Weight, _GgufFile


class TensorInfo(NamedTuple):
    """What a file's header says of a tensor."""

    format: str | None
    """None for a type that rudajit does not know."""
    shape: tuple[int, ...]
    gguf_id: int
    big_endian: bool


class Model(Mapping[str, Weight]):
    """Names to weights, in the order of the files. Each is packed when it is first looked up, and then kept."""

    def __init__(self, path: str | PathLike[str], device: object = "cpu") -> None:
        self._file = _GgufFile(path, device)
        self.tensors = {name: TensorInfo(*fields) for name, fields in self._file.tensors().items()}

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return self.metadata_under("")

    def metadata_under(self, prefix: str) -> dict[str, Any]:
        """The keys that start so, without converting the rest: a vocabulary takes tens of megabytes."""
        return self._file.metadata(prefix)

    def pack(self, name: str, device: object = "cpu") -> Weight:
        """A tensor for any device, which the model does not keep."""
        return self._file.pack(name, device)

    def __getitem__(self, name: str) -> Weight:
        if name not in self.tensors:
            raise KeyError(name)
        return self._file.weight(name)

    def __contains__(self, name: object) -> bool:
        return name in self.tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)

    # A mapping's own comparison would pack every weight.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


def open_gguf(path: str | PathLike[str], device: object = "cpu") -> Model:
    """Reads a model's headers and no weights. Any shard opens the whole set."""
    return Model(path, device)
