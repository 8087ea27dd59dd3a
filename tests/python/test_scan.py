import numpy as np
import pytest
import torch
from arrays_support import EVERY_TYPE, LAYOUTS, SMALL, WHOLE, dtype_named, input_and_output, random_bits, same_bits
from support import FULL

import rudajit as rj

# The last two are associative, but not commutative. The lambda is planned as a costly operator.
OPS = {
    "sum": np.add,
    "product": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "b != 0 ? b : a": None,
    "[&] { return b != 0 ? b : a; }()": None,
}


def accumulate(values, op, axis):
    if OPS[op] is not None:
        return OPS[op].accumulate(values, axis, dtype=values.dtype)
    places = np.expand_dims(np.arange(values.shape[axis]), [i for i in range(values.ndim) if i != axis % values.ndim])
    return np.take_along_axis(values, np.maximum.accumulate(np.where(values != 0, places, 0), axis), axis)


def expected_scan(values, op, axis, exclusive, initial):
    wide = values.astype(np.float32) if values.dtype.name in SMALL else values
    if initial is not None:
        wide = np.insert(wide, 0, initial, axis)
    with np.errstate(all="ignore"):
        results = accumulate(wide, op, axis).astype(values.dtype)
    return results if initial is None else np.delete(results, -1 if exclusive else 0, axis)


def exact_values(random, shape, dtype, op):
    """Values whose scan is the same in any order, and keeps changing along the axis."""
    if dtype in WHOLE[1:] and op in ("sum", "product"):
        return random_bits(random, shape, dtype_named(dtype)) | (op == "product")
    if op == "product":
        values = random.choice([1, -1, 1j] if "complex" in dtype else [1, -1], shape)
    elif op == "sum":
        values = random.integers(-3, 4, shape) + (1j * random.integers(-3, 4, shape) if "complex" in dtype else 0)
    else:
        values = random.integers(-100, 100, shape) * (random.random(shape) < random.choice([0.5, 0.01, 0.0001]))
    return values.astype(dtype_named(dtype))


def check(device, random, shape, axis, dtype, op, layouts=("contiguous",)):
    values = exact_values(random, shape, dtype, op)
    exclusive = bool(random.integers(2))
    initial = (1 if dtype == "bool" else int(random.choice([1, 2]))) if exclusive or random.integers(2) else None
    x, out = input_and_output(device, random, values, layouts, in_place=random.random() < 0.3)
    assert rj.scan(x.array, op, axis, exclusive, initial, out=out.array) is out.array
    wide = np.float32 if dtype in SMALL else values.dtype
    expected = expected_scan(values, op, axis, exclusive, initial)
    np.testing.assert_array_equal(out.read().astype(wide), expected.astype(wide), str((shape, axis, dtype, op)))


ROWS = [(1,), (2,), (17,), (1000,), (8193,), (70_001,), (300, 3), (999, 1), (50, 37), (5, 7001), (3, 66_000)]
COLUMNS = [(2, 4000), (12_000, 3), (600, 100), (70, 2600), (1, 50), (2100, 31)]


@pytest.mark.parametrize(("dtype", "op"), [("int32", "sum"), ("float16", "b != 0 ? b : a")])
def test_rows_of_any_length(device, dtype, op):
    random = np.random.default_rng(20)
    for shape in ROWS:
        check(device, random, shape, -1, dtype, op)
    if dtype == "int32":
        for shape in [(20_001,), (40, 50), (3, 4, 1500)]:
            check(device, random, shape, -1, dtype, op, ["stepped"])


def test_columns_of_any_width(device):
    random = np.random.default_rng(21)
    for shape in [*COLUMNS, *COLUMNS]:
        check(device, random, shape, 0, "int32", "b != 0 ? b : a")
    for shape in [(500, 2, 3), (3, 12_000, 3), (3, 400, 100)]:
        check(device, random, shape, 1, "int32", "b != 0 ? b : a")


def test_a_transposed_input_is_scanned_along_either_axis(device):
    values = np.random.default_rng(25).integers(-9, 9, (131, 70), np.int32)
    for axis in (0, 1):
        assert same_bits(device.numpy(rj.scan(device.array(values).T, axis=axis)), values.T.cumsum(axis, np.int32))


def test_seeded_scans_equal_numpys(device):
    random = np.random.default_rng(22)
    for _ in range(150 if FULL else 3):
        dtype = random.choice(EVERY_TYPE)
        op = random.choice([op for op in OPS if "complex" not in dtype or op not in ("min", "max")])
        layouts = LAYOUTS if random.integers(2) else LAYOUTS[:1]
        shapes = [*ROWS, *COLUMNS, (6, 5, 4, 3), (3, 2500, 20), (70, 3, 2)]
        shape = shapes[random.integers(len(shapes))]
        check(device, random, shape, int(random.integers(-len(shape), len(shape))), dtype, op, layouts)


def test_arrays_beyond_the_caches(device):
    if device.name.startswith("sim"):
        pytest.skip("too large for the simulator")
    random = np.random.default_rng(23)
    for shape, axis in [((4_300_001,), 0), ((620_001, 7), 1), ((4300, 1001), 1), ((43_000, 101), 0), ((900, 5001), 0)]:
        check(device, random, shape, axis, "int32", "sum", ["offset"])


def test_an_exclusive_scan_starts_at_the_identity(device):
    values = np.array([3, -2, 5], np.int32)
    assert device.numpy(rj.scan(device.array(values), exclusive=True)).tolist() == [0, 3, 1]
    assert device.numpy(rj.scan(device.array(values), "max", exclusive=True)).tolist() == [-(2**31), 3, 3]


def test_float_sums_have_the_same_bits_every_time(device):
    simulated = device.name.startswith("sim")
    values = np.random.default_rng(24).standard_normal(100_000 if simulated else 1_000_000, np.float32)
    x = device.array(values)
    first = device.numpy(rj.scan(x))
    np.testing.assert_allclose(first, values.cumsum(dtype=np.float64), atol=2e-3)
    with pytest.MonkeyPatch.context() as patch:
        for seed in range(3 if simulated else 100):
            patch.setenv("RUDAJIT_SIM_SEED", str(seed + 1))
            assert same_bits(device.numpy(rj.scan(x)), first)


def test_halves_are_summed_in_float32(device):
    assert device.numpy(rj.scan(device.array(np.ones(5000, np.float16))))[-1] == 5000


def test_results_agree_with_pytorchs():
    x = torch.randn(5, 3000, generator=torch.Generator().manual_seed(25))
    torch.testing.assert_close(rj.scan(x), x.cumsum(-1), atol=1e-4, rtol=0)
    log_add = "max(a, b) + log1p(exp(-abs(a - b)))"
    torch.testing.assert_close(rj.scan(x, log_add), x.logcumsumexp(-1), atol=1e-4, rtol=0)
    x[2, 100] = torch.nan
    torch.testing.assert_close(rj.scan(x, "min"), x.cummin(-1).values, atol=0, rtol=0, equal_nan=True)


@pytest.mark.skipif(not FULL, reason="RUDAJIT_TEST_FULL is not set")
@pytest.mark.parametrize("dtype", SMALL)
def test_small_floats_are_rounded_as_in_ml_dtypes(device, dtype):
    random = np.random.default_rng(26)
    values = random_bits(random, (60_000, 2), dtype_named(dtype))
    x, out = input_and_output(device, random, values, LAYOUTS[:1], in_place=False)
    for op in ("sum", "product"):
        rj.scan(x.array, op, out=out.array)
        expected = expected_scan(values, op, -1, False, None)
        np.testing.assert_array_equal(out.read().astype(np.float32), expected.astype(np.float32))


def test_an_empty_input_gives_an_empty_result(device):
    assert device.numpy(rj.scan(device.array(np.zeros((3, 0), np.int32)))).shape == (3, 0)


def test_a_mistake_in_an_expression_is_pointed_at(device):
    x = device.array(np.zeros(4, np.int32))
    with pytest.raises(rj.CompileError, match=r"^op, column 5: .*\n  a \+ c\n      \^"):
        rj.scan(x, "a + c")
    with pytest.raises(rj.CompileError, match=r"^op, column 6: this bracket closes nothing"):
        rj.scan(x, "a + b) * (1")


def test_a_mistake_in_an_expression_leaves_the_output_alone():
    out = np.ones((100, 100), np.int32)
    with pytest.raises(rj.CompileError):
        rj.scan(np.zeros_like(out).T, "a + c", out=out)
    assert out.all()


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_no_integer_division_ends_the_process(dtype):
    least = np.iinfo(dtype).min
    pairs = np.array([[7, 0], [0, 0], [least, -1], [7, -1], [7, 2]]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = np.floor_divide(*pairs.T) ^ np.remainder(*pairs.T)
    assert np.array_equal(rj.scan(pairs, "a / b ^ a % b")[:, 1], expected)


def test_bad_arguments_are_named():
    x = np.zeros(4, np.uint8)
    for arguments, message in [
        ({"op": "prod"}, "it takes sum, product, min, max, or"),
        ({"axis": 1}, "axis: got 1, but x has the axes -1 to 0"),
        ({"initial": 256}, "initial is 256; uint8 holds the whole numbers from 0 to 255"),
        ({"initial": 0.5}, "initial is 0.5"),
        ({"op": "a ^ b", "exclusive": True}, "initial: an exclusive scan"),
        ({"out": x[::-1]}, "must be apart"),
    ]:
        with pytest.raises(ValueError, match=message):
            rj.scan(x, **arguments)
    for array, arguments in [(x, {"initial": 1j}), (x, {"initial": "1"}), (x.astype(np.complex64), {"op": "min"})]:
        with pytest.raises(TypeError, match=next(iter(arguments))):
            rj.scan(array, **arguments)
