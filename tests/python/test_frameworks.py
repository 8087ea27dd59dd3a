"""Arrays of PyTorch and of other DLPack producers go in, and the same kind comes out."""

import gc
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch
from support import random_weight, relative_error

import rudajit as rj


class Foreign:
    """A producer that has only the protocol."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return type(self)

    @classmethod
    def from_dlpack(cls, array):
        return cls(np.from_dlpack(array))


class Old(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.fixture(scope="module")
def case():
    w, values = random_weight("q4_k", (32, 256))
    x = np.random.default_rng(1).standard_normal((3, 256), np.float32)
    return x, w, x @ values.T


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_pytorch(device, dtype):
    w, values = random_weight("q4_k", (32, 256), device)
    where = device.name if device.is_gpu else "cpu"
    x = torch.randn(258, 3, generator=torch.Generator().manual_seed(1)).to(where, dtype)[1:-1].T
    result = rj.matmul(x, w)
    assert (type(result), result.dtype, result.device) == (torch.Tensor, dtype, x.device)
    assert relative_error(result, x.double().cpu().numpy() @ values.T) < (1e-5 if dtype == torch.float32 else 2**-7)
    out = torch.empty(w.shape, dtype=dtype, device=where)
    assert rj.dequantize(w, dtype, out=out) is out


def test_a_tensor_that_stands_for_more_than_its_memory(case):
    x, w, expected = case
    negated = torch.complex(torch.zeros(x.shape), -torch.from_numpy(x)).conj().imag
    assert negated.is_neg()
    assert relative_error(rj.matmul(negated, w), expected) < 1e-5
    with pytest.raises(ValueError, match="out is read-only"):
        rj.matmul(x, w, out=torch.zeros(3, 32, dtype=torch.complex64).conj().imag)

    learned = torch.nn.Parameter(torch.from_numpy(x))
    with pytest.raises(ValueError, match="x requires a gradient"):
        rj.matmul(learned, w)
    with torch.no_grad():
        assert relative_error(rj.matmul(learned, w), expected) < 1e-5
    for other in (torch.empty(3, 256, device="meta"), torch.from_numpy(x).to_sparse()):
        with pytest.raises(TypeError, match="x has no plain memory"):
            rj.matmul(other, w)


@pytest.mark.parametrize("kind", [Foreign, Old])
def test_any_producer(case, kind):
    x, w, expected = case
    result = rj.matmul(kind(x[::-1]), w)
    assert type(result) is kind
    assert relative_error(result.array[::-1], expected) < 1e-5


def test_runs_of_a_producer_that_cannot_be_sliced():
    keys = np.arange(5000) // 2000
    found = [part.array.tolist() for part in rj.run_length_encode(Foreign(keys))]
    assert found == [[0, 1, 2], [0, 2000, 4000], [2000, 2000, 1000]]


def test_half_of_the_protocol_is_refused():
    with pytest.raises(TypeError, match=r"x is of type .*Tracer; it must be an array"):
        rj.flip(type("Tracer", (), {"__dlpack__": None})(), 0)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_the_other_byte_order(dtype):
    swapped = np.arange(3).astype(np.dtype(dtype).newbyteorder())
    assert rj.flip(swapped, 0).tolist() == [2, 1, 0]


def test_only_what_says_that_it_is_writable_is_written(case):
    x, w, expected = case
    out = np.zeros((3, 32), np.float32)
    rj.matmul(x, w, out=Foreign(out))
    assert relative_error(out, expected) < 1e-5
    for refused in (Old(out), Foreign(np.broadcast_to(out, out.shape))):
        with pytest.raises(ValueError, match="out is read-only"):
            rj.matmul(x, w, out=refused)


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy, Foreign, Old])
def test_no_reference_is_kept(case, kind):
    x, w, _ = case
    memory = x.copy()
    given = kind(memory)
    counts = sys.getrefcount(given), sys.getrefcount(memory), sys.getrefcount(w)
    result = weakref.ref(rj.matmul(given, w))
    with pytest.raises(ValueError, match="precision"):
        rj.matmul(given, w, precision="none")
    gc.collect()
    assert result() is None
    assert (sys.getrefcount(given), sys.getrefcount(memory), sys.getrefcount(w)) == counts


def test_a_stream_and_a_graph_of_pytorch(gpu):
    w, values = random_weight("q4_k", (512, 1024), gpu)
    x = torch.zeros(8, 1024, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        torch.cuda._sleep(50_000_000)
        x.normal_()
        assert relative_error(rj.matmul(x, w), gpu.numpy(x) @ values.T) < 1e-5
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = rj.matmul(x, w)
    x.normal_()
    graph.replay()
    assert relative_error(result, gpu.numpy(x) @ values.T) < 1e-5


@pytest.mark.parametrize("package", ["cupy", "jax.numpy"])
def test_other_packages_on_a_gpu(gpu, package, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    space = pytest.importorskip(package)
    w, values = random_weight("q4_k", (32, 256), gpu)
    x = space.ones((3, 256), "float32") * 2
    result = rj.matmul(x, w)
    assert type(result) is type(x)
    assert relative_error(result + 0, np.full((3, 256), 2.0) @ values.T) < 1e-5
