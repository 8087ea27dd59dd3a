"""matmul and dequantize against the gguf package and NumPy, on arrays as they come."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import FULL, gguf_formats, random_weight, relative_error

import rudajit as rj

ROUNDING = {np.float32: 5e-6, np.float16: 2.0**-11, ml_dtypes.bfloat16: 2.0**-8}


def unaligned(values):
    moved = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    moved[...] = values
    assert not moved.flags.aligned
    return moved


def sliced(values):
    wider = np.zeros([2 * size + 1 for size in values.shape], values.dtype)
    view = wider[tuple(slice(-2, None, -2) for _ in values.shape)]
    view[...] = values
    return view


def read_only(values):
    return np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)


def field(values):
    records = np.zeros(values.shape, [("value", values.dtype), ("tag", np.uint8)])
    records["value"] = values
    return records["value"]


def swapped(values):
    return values.astype(values.dtype.newbyteorder())


WRITABLE = [np.copy, np.asfortranarray, sliced, unaligned]


@pytest.mark.parametrize("name", gguf_formats())
def test_every_format_on_every_layout(name):
    w, values = random_weight(name, (75, 512))
    x = np.random.default_rng(2).standard_normal((3, 512), np.float32)
    for layout in [*WRITABLE, read_only, field, swapped]:
        assert relative_error(rj.matmul(layout(x), w), x @ values.T) < 1e-5, layout.__name__
    for layout in WRITABLE:
        out = layout(np.zeros((3, 75), np.float32))
        assert rj.matmul(x, w, out=out) is out
        assert relative_error(out, x @ values.T) < 1e-5, layout.__name__
        assert np.allclose(rj.dequantize(w, out=layout(np.zeros(w.shape, np.float32))), values, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("name", gguf_formats() if FULL else ["q4_k"])
@pytest.mark.parametrize("dtype", ROUNDING)
def test_types_and_precisions(device, name, dtype):
    w, values = random_weight(name, (704, 256), device)
    x = (np.random.default_rng(3).standard_normal((1, 3, 256)) / 64).astype(dtype)
    expected = x.astype(np.float64) @ values.T
    result = rj.matmul(device.array(x), w)
    assert device.numpy(result).dtype == dtype
    assert result.shape == (1, 3, 704)
    assert relative_error(result, expected) < 2 * ROUNDING[dtype]
    assert relative_error(rj.matmul(device.array(x), w, precision="fast"), expected) < 1e-2
    assert relative_error(rj.dequantize(w, dtype), values) < ROUNDING[dtype]


def test_bias_as_array_and_as_weight(device):
    w, values = random_weight("q4_k", (32, 256), device)
    packed, bias = random_weight("f32", (32,), device)
    x = np.random.default_rng(4).standard_normal(256, np.float32)
    for given in (packed, device.array(bias.astype(np.float32))):
        assert relative_error(rj.matmul(device.array(x), w, bias=given), values @ x + bias) < 1e-5


def test_no_rows(device):
    w, _ = random_weight("q4_k", (32, 256), device)
    assert rj.matmul(device.array(np.zeros((0, 256), np.float32)), w).shape == (0, 32)


def test_the_simulator_takes_strided_arrays_of_one_buffer():
    memory = np.random.default_rng(5).standard_normal((8, 256), np.float32)
    x, out = memory[4:0:-2], memory[6:, :64:2]
    with rj.simulate("sm_90"):
        w, values = random_weight("q4_k", (32, 256))
        rj.matmul(x, w, out=out)
    assert w.device == "sim:sm_90"
    assert relative_error(out, x @ values.T) < 1e-5
    assert random_weight("q4_k", (32, 256))[0].device == "cpu"


def test_bad_arguments_are_named():
    w, _ = random_weight("q4_k", (32, 256))
    x = np.zeros((2, 256), np.float32)
    out = np.zeros((2, 32), np.float32)
    for error, text, call in [
        (ValueError, r"x has shape \[2, 255\]; it must be \[2, 256\]", lambda: rj.matmul(x[:, 1:], w)),
        (TypeError, "x is float64; it must be one of float32", lambda: rj.matmul(x.astype(float), w)),
        (TypeError, "x's dtype is .str", lambda: rj.matmul(x.astype(str), w)),
        (TypeError, "x is of type list; it must be an array", lambda: rj.matmul(x.tolist(), w)),
        (TypeError, "w is of type ndarray; it must be a rudajit.Weight", lambda: rj.matmul(x, x)),
        (TypeError, "x is a masked array", lambda: rj.matmul(np.ma.array(x), w)),
        (ValueError, "out has stride 1 on axis", lambda: rj.matmul(x, w, out=as_strided(out, strides=(4, 4)))),
        (ValueError, "out has stride 31 on axis 0", lambda: rj.matmul(x, w, out=as_strided(out, strides=(124, 4)))),
        (ValueError, "x has 0 axes", lambda: rj.matmul(np.float32(1), w)),
        (ValueError, 'precision is "quick"', lambda: rj.matmul(x, w, "quick")),
        (ValueError, "out is read-only", lambda: rj.matmul(x, w, out=read_only(out))),
        (ValueError, "out must be in this machine's byte order", lambda: rj.matmul(x, w, out=swapped(out))),
        (ValueError, "out lies within", lambda: rj.matmul(x, w, out=x[:, :32])),
        (TypeError, 'dtype is "int8"', lambda: rj.dequantize(w, np.int8)),
        (TypeError, "out is float32; it must be dtype, float16", lambda: rj.dequantize(w, "float16", out=out)),
    ]:
        with pytest.raises(error, match=text):
            call()
