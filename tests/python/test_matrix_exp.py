import ml_dtypes
import mpmath
import numpy as np
import pytest
import scipy.linalg
import torch

import rudajit as rj


def gaussian(shape, dtype, radius=2):
    random = np.random.default_rng(shape[-1])
    values = random.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * random.standard_normal(shape)
    return (values * radius / shape[-1] ** 0.5).astype(dtype)


def norm(matrices):
    return np.linalg.norm(matrices.astype(np.complex128), 1, axis=(-2, -1))


def assert_within_bound(result, expected, a, unit=2.0**-24):
    bound = 32 * unit * np.maximum(1, norm(a)) + float(ml_dtypes.finfo(a.dtype).eps) / 2
    assert result.dtype == a.dtype
    assert np.all(norm(result.astype(np.complex128) - expected) <= bound * norm(expected))


@pytest.mark.parametrize(("dtype", "n"), [(np.float64, 2), (np.float64, 9), (np.complex128, 4)])
def test_double_precision_agrees_with_mpmath(device, dtype, n):
    a = gaussian((4, n, n), dtype) * np.array([1e-6, 0.05, 1, 8])[:, None, None]
    with mpmath.workdps(40):
        expected = np.array([mpmath.expm(mpmath.matrix(m.tolist())).tolist() for m in a], np.complex128)
    assert_within_bound(device.numpy(rj.matrix_exp(device.array(a))), expected, a, 2.0**-53)


@pytest.mark.parametrize(
    ("dtype", "n"), [(np.float32, 20), (np.float32, 100), (np.complex64, 35), (np.float16, 4), (ml_dtypes.bfloat16, 16)]
)
def test_narrower_types_agree_with_scipy(device, dtype, n):
    a = gaussian((2, 1, n, n), dtype).swapaxes(-1, -2)
    expected = scipy.linalg.expm(a.astype(np.complex128))
    assert_within_bound(device.numpy(rj.matrix_exp(device.array(a))), expected, a)


def test_a_markov_chain_keeps_its_absorbing_state_exactly(device):
    rates = np.abs(gaussian((5, 9, 9), np.float32, 30))
    rates[:, 3] = 0
    rates -= np.eye(9, dtype=np.float32) * rates.sum(axis=2, keepdims=True)
    chances = device.numpy(rj.matrix_exp(device.array(rates)))
    assert np.all(chances[:, 3] == np.eye(9)[3])
    np.testing.assert_allclose(chances.sum(axis=2), 1, atol=1e-4)


def test_planes_go_in_and_come_out_as_a_pair(device):
    a = gaussian((3, 4, 4), np.complex64)
    planes = device.array(a.real), device.array(a.imag)
    real, imag = rj.matrix_exp(*planes)
    expected = scipy.linalg.expm(a.astype(np.complex128))
    assert_within_bound(device.numpy(real) + 1j * device.numpy(imag), expected, a)

    again = rj.matrix_exp(planes[0], imag=planes[1], out=planes)
    assert again[0] is planes[0]
    assert np.array_equal(device.numpy(again[1]), device.numpy(imag))


def test_computing_in_float64_leaves_one_rounding(device):
    a = gaussian((20, 5, 5), np.float32, 10)
    result = device.numpy(rj.matrix_exp(device.array(a), compute="float64"))
    assert_within_bound(result, scipy.linalg.expm(a.astype(np.float64)), a, 2.0**-53)


def test_a_tensor_gives_a_tensor():
    a = torch.from_numpy(gaussian((3, 2, 2), np.float64)).mT
    torch.testing.assert_close(rj.matrix_exp(a), torch.linalg.matrix_exp(a.contiguous()))


@pytest.mark.parametrize("shape", [(0, 0), (5, 0, 0), (0, 3, 3)])
def test_nothing_gives_nothing(device, shape):
    assert tuple(rj.matrix_exp(device.array(np.zeros(shape))).shape) == shape


def test_bad_arguments_are_named():
    square = np.zeros((2, 2))
    with pytest.raises(ValueError, match=r"a has shape \[2, 3\]; it must be square"):
        rj.matrix_exp(np.zeros((2, 3)))
    with pytest.raises(ValueError, match=r"a has shape \[\]"):
        rj.matrix_exp(np.zeros(()))
    with pytest.raises(TypeError, match="a is int64; it must be one of float32"):
        rj.matrix_exp(np.eye(2, dtype=np.int64))
    with pytest.raises(TypeError, match="imag is float32; it must be float64"):
        rj.matrix_exp(square, square.astype(np.float32))
    with pytest.raises(TypeError, match="out must be a pair"):
        rj.matrix_exp(square, square, out=square)
