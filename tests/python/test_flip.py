import numpy as np
import pytest
import torch
from arrays_support import EVERY_TYPE, LAYOUTS, dtype_named, input_and_output, random_bits, same_bits
from support import FULL

import rudajit as rj


def check(device, random, shape, axes, dtype, layouts=("contiguous",), in_place=False):
    values = random_bits(random, shape, dtype_named(dtype))
    x, out = input_and_output(device, random, values, layouts, in_place)
    assert rj.flip(x.array, axes, out=out.array) is out.array
    assert same_bits(out.read(), np.flip(values, axes) if shape else values), (
        shape,
        axes,
        dtype,
        x.array.strides,
        in_place,
    )


def test_seeded_flips_equal_numpys(device):
    # A GPU has a kernel for each rank and word, where a CPU has one for all.
    thorough = FULL or device.name == "cpu"
    random = np.random.default_rng(10)
    for _ in range(400 if thorough else 4):
        sizes = [1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33, 64, 70, 257, 1500, 9001]
        shape = []
        while random.random() < 0.8 and len(shape) < 6:
            shape.append(int(random.choice([size for size in sizes if size * np.prod(shape) < 150_000])))
        axes = [axis - len(shape) * int(random.integers(2)) for axis in range(len(shape)) if random.random() < 0.5]
        dtype = random.choice(EVERY_TYPE if FULL else ["uint8", "float32"])
        layouts = LAYOUTS if random.random() < 0.6 else LAYOUTS[:2]
        check(
            device, random, random.permutation(shape).astype(int).tolist(), axes, dtype, layouts, random.random() < 0.3
        )


@pytest.mark.parametrize("in_place", [False, True])
def test_an_image_flips_along_any_axes(device, in_place):
    random = np.random.default_rng(11)
    for axes in [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]:
        for shape in [(44, 301, 3), (4, 3001, 3)]:
            check(device, random, shape, axes, "uint8", in_place=in_place)


def test_a_transposed_input_is_flipped_too(device):
    values = np.arange(70 * 130, dtype=np.float32).reshape(70, 130)
    for axes in [(), 0, 1]:
        assert same_bits(device.numpy(rj.flip(device.array(values).T, axes)), np.flip(values.T, axes))


@pytest.mark.parametrize("dtype", EVERY_TYPE if FULL else ["uint8"])
def test_planes_channels_and_steps(device, dtype):
    values = random_bits(np.random.default_rng(13), (2, 3, 701, 3), dtype_named(dtype))
    planes, pixels = np.ascontiguousarray(values[..., 0]), values[:, 0]
    for source, axes in [(planes, (2,)), (pixels, (1,)), *([(planes, (1,)), (pixels, (0, 2))] if FULL else [])]:
        flipped = rj.flip(device.array(source).swapaxes(1, 2), axes)
        assert same_bits(device.numpy(flipped), np.flip(source.swapaxes(1, 2), axes))


def test_arrays_beyond_the_caches(device):
    if device.name.startswith("sim"):
        pytest.skip("too large for the simulator")
    for shape, axes in [((17_000_001,), 0), ((1999, 3001, 3), 1), ((1999, 3001, 3), 2), ((1999, 9001), 0)]:
        check(device, np.random.default_rng(12), shape, axes, "uint8", ["offset"])


def test_edges_are_as_in_numpy(device):
    for shape, axes in [((0,), 0), ((3, 0, 2), (0, 1)), ((), ()), ((), None), ((4,), ()), ((1, 4, 1), (0, -1))]:
        values = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        assert same_bits(device.numpy(rj.flip(device.array(values), axes)), np.flip(values, axes))


def test_a_tensor_gives_a_tensor():
    x = torch.arange(24.0).reshape(2, 3, 4)
    assert torch.equal(rj.flip(x, [0, 2]), torch.flip(x, [0, 2]))
    assert torch.equal(rj.flip(x[:, :1].expand(2, 5, 4), None), torch.flip(x[:, :1].expand(2, 5, 4), [0, 1, 2]))


def test_bad_arguments_are_named():
    x = np.zeros((2, 3), np.float32)
    for axes, message in [
        ((0, -2), "axis 0 is there twice"),
        (2, "got 2, but x has the axes -2 to 1"),
        (2**40, "axes"),
    ]:
        with pytest.raises(ValueError, match=message):
            rj.flip(x, axes)
    with pytest.raises(TypeError, match=r"axes is 1\.0, of type float"):
        rj.flip(x, 1.0)
    with pytest.raises(TypeError, match="out is float64; it must be float32"):
        rj.flip(x, 0, out=np.zeros((2, 3)))
    with pytest.raises(ValueError, match="must be apart"):
        rj.flip(x[:, :2], 0, out=x[:, 1:])
