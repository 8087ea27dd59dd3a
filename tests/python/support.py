"""What the Python tests share."""

import os
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np

import rudajit as rj

FULL = os.environ.get("RUDAJIT_TEST_FULL") == "1"
BUILD = Path(os.environ.get("RUDAJIT_TEST_BUILD", "build")).resolve()
DEVICES = os.environ.get("RUDAJIT_TEST_DEVICES", "cpu,sim,cuda").split(",")
DATA = Path(__file__).resolve().parent.parent / "data"


@dataclass
class Device:
    name: str

    @property
    def is_gpu(self):
        return self.name.startswith("cuda")

    def array(self, values):
        """A NumPy array for this device: itself, or a copy in PyTorch on the GPU."""
        return to_torch(values).to(self.name) if self.is_gpu else values

    def numpy(self, array):
        return to_numpy(array)


def open_device(request):
    kind, _, detail = request.param.partition(":")
    if kind == "cuda":
        request.getfixturevalue("gpu")
    with rj.simulate(detail or "sm_90") if kind == "sim" else nullcontext():
        yield Device(request.param)


def to_torch(values):
    import torch

    if values.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(values.view(np.int16).copy()).view(torch.bfloat16)
    return torch.from_numpy(values.copy())


def to_numpy(array):
    if isinstance(array, np.ndarray):
        return array
    import torch

    tensor = torch.from_dlpack(array).cpu()
    return (
        tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if tensor.dtype == torch.bfloat16 else tensor.numpy()
    )


def relative_error(result, expected):
    return np.linalg.norm(to_numpy(result).astype(expected.dtype) - expected) / np.linalg.norm(expected)


def gguf_formats():
    """The formats that the gguf package can decode."""
    decoded = {kind.name.lower() for kind in gguf.quants._type_traits} | {"f32", "f16"}
    return [name for name in rj.formats if name in decoded]


def random_blocks(name, shape, seed=1):
    """Blocks with tame scales, as uint8 rows, and their values by the gguf package, in float64."""
    kind = gguf.GGMLQuantizationType[name.upper()]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.default_rng(seed)
    candidates = random.integers(0, 256, (8192, block_bytes), np.uint8)
    if name == "nvfp4":
        candidates[:, :4] &= 0x7F  # its scales are unsigned
    with np.errstate(all="ignore"):
        largest = np.abs(gguf.dequantize(candidates, kind)).max(axis=1)
    tame = candidates[(largest > 0.1) & (largest < 1000)]
    blocks = tame[random.integers(len(tame), size=np.prod(shape) // block_values)].reshape(*shape[:-1], -1)
    return blocks, gguf.dequantize(blocks, kind).astype(np.float64).reshape(shape)


def random_weight(name, shape, device="cpu", seed=1):
    """A Weight and its values."""
    blocks, values = random_blocks(name, shape, seed)
    return rj.Weight(blocks, name, shape, device=getattr(device, "name", device)), values


def run_python(program, **environment):
    """Runs a program in a new process, and returns what it printed."""
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"PYTHONPATH": paths} | environment,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
