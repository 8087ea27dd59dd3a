"""Arrays of any type and strides on any device, for the tests of flip, scan and run-length encoding."""

import ml_dtypes
import numpy as np

WHOLE = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
SMALL = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
EVERY_TYPE = [*WHOLE, *SMALL, "float32", "float64", "complex64", "complex128"]
LAYOUTS = ["contiguous", "offset", "padded", "stepped", "permuted"]
GUARD = 0xA5


def dtype_named(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def same_bits(a, b):
    return a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()


def random_bits(random, shape, dtype):
    return random.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]


def view_maker(random, shape, layout, backwards):
    """A number of elements, and a function that makes a view of that shape from so many."""
    rank = len(shape)
    order = list(random.permutation(rank)) if layout == "permuted" else list(range(rank))
    steps = [
        int(random.choice([1, 2, -1, -3] if backwards else [1, 2, 3])) if layout == "stepped" else 1 for _ in shape
    ]
    sizes = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    whole = [size + (int(random.integers(3)) if layout == "padded" else 0) for size in sizes]
    start = int(random.integers(1, 16)) if layout == "offset" else 0
    count = int(np.prod(whole))

    def view(flat):
        part = flat[start : start + count].reshape(whole)[(*map(slice, sizes), ...)]
        part = part[(*(slice(None, None, step) for step in steps), ...)]
        inverse = [int(axis) for axis in np.argsort(order)]
        return part.transpose(inverse) if isinstance(part, np.ndarray) else part.permute(inverse)

    return start + count + 16, view


class Placed:
    """Values on a device, in one of LAYOUTS, amid guard bytes."""

    def __init__(self, device, random, values, layout="contiguous"):
        self.dtype = values.dtype
        count, self.view = view_maker(random, values.shape, layout, backwards=not device.is_gpu)
        size = count * self.dtype.itemsize
        spare = np.full(size + 64, GUARD, np.uint8)
        self.memory = spare[-spare.ctypes.data % 64 :][:size]
        self.view(self.memory.view(self.dtype))[...] = values
        if device.is_gpu:
            import torch

            self.memory = device.array(self.memory)
            self.array = self.view(self.memory.view(getattr(torch, self.dtype.name)))
        else:
            self.array = self.view(self.memory.view(self.dtype))

    def read(self):
        """The values now. Nothing around them may have changed."""
        memory = np.array(self.memory if isinstance(self.memory, np.ndarray) else self.memory.cpu().numpy())
        values = self.view(memory.view(self.dtype)).copy()
        self.view(memory.view(f"V{self.dtype.itemsize}"))[...] = bytes([GUARD] * self.dtype.itemsize)
        assert (memory == GUARD).all()
        return values


def input_and_output(device, random, values, layouts, in_place):
    x = Placed(device, random, values, random.choice(layouts))
    return x, x if in_place else Placed(device, random, np.zeros_like(values), random.choice(layouts))
