import numpy as np
import pytest
import torch
from arrays_support import EVERY_TYPE, LAYOUTS, SMALL, Placed, dtype_named, input_and_output, same_bits
from support import FULL

import rudajit as rj


def expected_runs(values, keys, nontrivial):
    keys = keys.astype(np.float32) if keys.dtype.name in SMALL else keys
    differs = (keys[1:] != keys[:-1]).any(axis=tuple(range(1, keys.ndim)))
    offsets = np.flatnonzero(np.r_[True, differs][: len(values)])
    lengths = np.diff(offsets, append=len(values))
    kept = lengths > nontrivial
    return values[offsets[kept]], offsets[kept], lengths[kept]


def with_runs(random, shape, dtype, mean_run):
    """One field changes from a run to the next."""
    fields = int(np.prod(shape[1:]))
    steps = np.zeros((shape[0], fields), np.int64)
    steps[np.arange(shape[0]), random.integers(fields, size=shape[0])] = random.random(shape[0]) < 1 / mean_run
    levels = [0, 1, 128, 3] if "float" not in dtype else [0.0, -0.0, 1, -1, np.inf, 2] + [np.nan] * int(mean_run < 5)
    values = np.array(levels)[steps.cumsum(0) % len(levels)].reshape(shape)
    with np.errstate(all="ignore"):
        return (values * 1j if "complex" in dtype else values).astype(dtype_named(dtype))


def check(device, random, values, nontrivial, layouts=("contiguous",), in_place=False, equal=None, keys=None):
    x, out = input_and_output(device, random, values, layouts, in_place)
    numbers = [Placed(device, random, np.full(len(values), -1), random.choice(layouts)) for _ in range(2)]
    outputs = [out, *numbers]
    before = [output.read() for output in outputs]
    results = rj.run_length_encode(x.array, equal, nontrivial, out=[output.array for output in outputs])
    expected = expected_runs(values, values if keys is None else keys, nontrivial)
    for result, output, wanted, old in zip(results, outputs, expected, before, strict=True):
        case = (values.shape, values.dtype, nontrivial, in_place, equal)
        assert len(result) == len(wanted), case
        assert same_bits(output.read(), np.concatenate([wanted, old[len(wanted) :]])), case


@pytest.mark.parametrize(("dtype", "nontrivial"), [("float32", False), ("uint8", True)])
def test_runs_of_any_length(device, dtype, nontrivial):
    random = np.random.default_rng(30)
    for count in [0, 1, 2, 31, 32, 64, 65, 1000, 8192, 32_768, 32_769, 140_001]:
        for mean_run in [1, 2, 1e9] if count < 10_000 else [3, 20_000]:
            check(device, random, with_runs(random, (count,), dtype, mean_run), nontrivial, in_place=count % 2 == 1)


def test_keys_that_lie_apart(device):
    random = np.random.default_rng(33)
    for step in [2, 3, 4, 5, 40, *([] if device.is_gpu else [-1])]:
        values = with_runs(random, (3000 * abs(step),), "float32", 4 * abs(step))
        results = rj.run_length_encode(device.array(values)[::step])
        for result, wanted in zip(results, expected_runs(values[::step], values[::step], False), strict=True):
            assert np.array_equal(device.numpy(result), wanted, equal_nan=True), step


def test_records_of_any_size(device):
    random = np.random.default_rng(31)
    check(device, random, with_runs(random, (50_000, 3), "int16", 3), False)
    check(device, random, with_runs(random, (700, 5, 9), "float32", 3), True, in_place=True)
    values = with_runs(random, (9000, 3), "uint8", 2)
    check(device, random, values, False, ["stepped"], equal="a[0] == b[0] && a[2] == b[2]", keys=values[:, ::2])


def test_records_with_no_fields_are_one_run(device):
    results = rj.run_length_encode(device.array(np.zeros((5, 0), np.float32)))
    assert [device.numpy(result).tolist() for result in results] == [[[]], [0], [5]]


def test_seeded_runs_equal_numpys(device):
    random = np.random.default_rng(32)
    for _ in range(120 if FULL else 2):
        record = [(), (), (), (1,), (2,), (3,), (8,), (13,), (32,), (33,), (200,)][random.integers(11)]
        count = int(random.choice([1, 100, 5000, 150_000])) // int(np.prod(record)) + int(random.integers(70))
        dtype = random.choice(EVERY_TYPE)
        values = with_runs(random, (count, *record), dtype, random.choice([1.2, 2, 16, 1000]))
        options = {"layouts": LAYOUTS if random.integers(2) else LAYOUTS[:1], "in_place": random.random() < 0.3}
        if random.random() < 0.3:
            options |= {"equal": "a[0] == b[0]", "keys": values[:, 0]} if record else {"equal": "a == b"}
        check(device, random, values, bool(random.integers(2)), **options)


def test_arrays_beyond_the_caches(device):
    if device.name.startswith("sim"):
        pytest.skip("too large for the simulator")
    random = np.random.default_rng(33)
    for dtype, nontrivial, mean_run in [("float32", False, 2), ("float32", False, 5000), ("uint8", True, 3)]:
        check(device, random, with_runs(random, (2_000_003,), dtype, mean_run), nontrivial, ["offset"])


@pytest.mark.parametrize("before", [0, 8191, 33_279])
def test_nan_differs_from_itself_and_zeros_do_not(device, before):
    for tail, lengths in [([np.nan, np.nan, 1, 1], [1, 1, 2]), ([0.0, -0.0], [2])]:
        x = np.array([7] * before + tail, np.float32)
        values, _, found = map(device.numpy, rj.run_length_encode(device.array(x)))
        assert found.tolist() == [before] * (before > 0) + lengths
        assert same_bits(values[-1:], x[-2:-1])


def test_results_are_of_the_inputs_kind():
    x = torch.from_numpy(with_runs(np.random.default_rng(34), (1000,), "float32", 5))
    values, offsets, lengths = rj.run_length_encode(x)
    expected = torch.unique_consecutive(x, return_counts=True)
    assert torch.equal(values, expected[0])
    assert torch.equal(lengths, expected[1])
    assert offsets.dtype == lengths.dtype == torch.int64
    assert [result.dtype for result in rj.run_length_encode(x.numpy())] == [np.float32, np.uint64, np.uint64]


def test_a_field_that_is_not_there_is_pointed_at(device):
    with pytest.raises(rj.CompileError, match=r"^equal, column 9: "):
        rj.run_length_encode(device.array(np.zeros((4, 2), np.int32)), "a[0] == b[2]")


def test_bad_arguments_are_named():
    x = np.zeros(4, np.int64)
    values, numbers = x.copy(), x.copy()
    for out, error, message in [
        ((values, numbers), TypeError, "three arrays"),
        ((values, numbers, numbers), ValueError, "lengths lies within the memory that offsets spans"),
        ((values, x, numbers), ValueError, "offsets lies within the memory that x spans"),
        ((values, numbers, x[:3].copy()), ValueError, r"lengths has shape \[3\]; it must be \[4\]"),
        ((values, x.astype(np.int32), numbers), TypeError, "offsets is int32"),
    ]:
        with pytest.raises(error, match=message):
            rj.run_length_encode(x, out=out)
    with pytest.raises(ValueError, match="x has 0 axes"):
        rj.run_length_encode(np.array(1.0))
