"""matmul_selected, gather, add, multiply and epilogues against the gguf package and NumPy."""

import numpy as np
import pytest
from support import FULL, gguf_formats, random_weight, relative_error

import rudajit as rj


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def selected(x, experts, indices):
    return np.einsum("tsk,tsnk->tsn", x[:, np.arange(indices.shape[1]) % x.shape[1]], experts[indices])


@pytest.mark.parametrize("name", gguf_formats() if FULL else ["bf16", "q5_0", "iq2_xs"])
def test_every_format(name):
    w, experts = random_weight(name, (3, 40, 256))
    x = normal(1, 1, 1, 256)
    assert relative_error(rj.matmul_selected(x, w, np.array([[2]])), selected(x, experts, np.array([[2]]))) < 1e-5
    rows = np.array([[39, 0], [7, 7]])
    assert np.allclose(rj.gather(w[1], rows), experts[1][rows], rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_experts_with_strided_indices(device, index_type):
    w, experts = random_weight("q4_k", (6, 40, 256), device)
    x = normal(2, 9, 2, 256)
    indices = np.random.default_rng(3).integers(6, size=(3, 9)).astype(index_type)
    result = rj.matmul_selected(device.array(x), w, device.array(indices).T)
    assert result.shape == (9, 3, 40)
    assert relative_error(result, selected(x, experts, indices.T)) < 1e-5


def test_gather_takes_any_shape_and_type(device):
    w, table = random_weight("q4_k", (20, 256), device)
    for rows in (np.array(19), np.array([[3], [0]]), np.zeros((0, 2), np.int32)):
        assert np.allclose(device.numpy(rj.gather(w, device.array(rows))), table[rows], rtol=1e-6, atol=1e-4)
    assert device.numpy(rj.gather(w, device.array(np.array([1])), "float16")).dtype == np.float16


def test_add_and_multiply(device):
    w, vector = random_weight("f32", (96,), device)
    x = normal(4, 2, 3, 96)
    vector = vector.astype(np.float32)
    assert np.array_equal(device.numpy(rj.add(device.array(x), w)), x + vector)
    given = device.array(x.copy())
    assert rj.multiply(given, w, out=given) is given
    assert np.array_equal(device.numpy(given), x * vector)


@pytest.mark.parametrize("bad", [-1, 20, 2**32])
def test_a_bad_index_raises_or_sets_the_status(device, bad):
    w, _ = random_weight("q4_k", (20, 20, 256), device)
    x = device.array(normal(5, 1, 1, 256))
    indices = device.array(np.array([[0, bad]]))

    def wait_for(call):
        call()
        rj.synchronize()

    for call in (
        lambda **more: rj.matmul_selected(x, w, indices, **more),
        lambda **more: rj.gather(w[0], indices, **more),
    ):
        with pytest.raises(IndexError):
            wait_for(call)
        status = device.array(np.zeros(1, np.int32))
        result = device.numpy(call(status=status))
        assert device.numpy(status)[0] == 1
        assert np.isnan(result[0, 1]).all()
        assert np.isfinite(result[0, 0]).all()


def test_epilogues(device):
    w, experts = random_weight("q4_k", (2, 40, 256), device)
    x = normal(6, 1, 1, 256) / 2000
    up = normal(7, 1, 2, 40)
    indices = np.array([[1, 0]])
    y = selected(x, experts, indices)
    gated = {"epilogue": "silu(y) * a[0]"}
    expected = y / (1 + np.exp(-y)) * up
    result = rj.matmul_selected(device.array(x), w, device.array(indices), operands=[device.array(up)], **gated)
    assert relative_error(result, expected) < 1e-5
    result = rj.matmul(device.array(x), w[1], operands=[device.array(up[0, 0])], **gated)
    assert relative_error(result, expected[:, :1]) < 1e-5


def test_bad_arguments_are_named():
    w, _ = random_weight("q4_k", (2, 32, 256))
    x = np.zeros((1, 1, 256), np.float32)
    indices = np.zeros((1, 2), np.int32)
    for error, text, call in [
        (ValueError, r"it must be \[E, N, K\]", lambda: rj.matmul_selected(x, w[0][0], indices)),
        (ValueError, r"it must be \[T, S\]", lambda: rj.matmul_selected(x, w, indices[0])),
        (TypeError, "indices is float32", lambda: rj.gather(w[0], x)),
        (ValueError, "33 axes", lambda: rj.gather(w[0], np.zeros((1,) * 32, np.int32))),
        (
            IndexError,
            r"indices\[0, 1\] is 2; it must be from 0 to 1",
            lambda: rj.matmul_selected(x, w, np.array([[0, 2]])),
        ),
        (ValueError, r"it must be \[K\]", lambda: rj.add(x, w)),
        (TypeError, "it must be a list of arrays", lambda: rj.matmul(x, w[0], epilogue="y * a[0]", operands=x)),
        (ValueError, r"reads a\[0\]", lambda: rj.matmul(x, w[0], epilogue="y * a[0]")),
        (rj.CompileError, "epilogue, column 1", lambda: rj.matmul(x, w[0], epilogue="swish(y)")),
    ]:
        with pytest.raises(error, match=text):
            call()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("step", [2, 3, 4, 5, -1, -2])
def test_elements_may_lie_any_step_apart(step, dtype):
    width = 256 + 32
    (matrix, values), (vector, added) = random_weight("q8_0", (19, width)), random_weight("q8_0", (width,))
    x = np.random.default_rng(1).normal(size=(3, width * abs(step))).astype(dtype)[:, ::step]
    assert relative_error(rj.matmul(x, matrix), x.astype(np.float64) @ values.T) < 1e-3
    assert np.array_equal(rj.add(x, vector), (x.astype(np.float32) + added.astype(np.float32)).astype(dtype))
    memory = np.zeros((19, width * abs(step)), dtype)
    expected = memory.copy()
    expected[:, ::step] = values
    rj.dequantize(matrix, out=memory[:, ::step])
    assert np.array_equal(memory, expected)
