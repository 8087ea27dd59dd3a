"""The ggml backend, called as ggml calls it. test_llama_cpp.py runs it under llama.cpp."""

import mmap
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ggml_support import Ggml
from support import random_blocks, relative_error, run_python

import rudajit as rj

FAST_BOUND = 1e-2
ACCEL = 3
PRECISION_F32 = 10


@pytest.fixture
def ggml():
    with Ggml() as session:
        yield session


def gaussian(*shape):
    return np.random.default_rng(2).standard_normal(shape, np.float32)


class Product:
    """x by a random q4_k weight, written but not computed."""

    def __init__(self, ggml, w_shape=(40, 512), x_shape=(2, 512)):
        self.blocks, self.values = random_blocks("q4_k", w_shape)
        self.activations = gaussian(*x_shape)
        self.w, self.x = ggml.tensor("q4_k", *w_shape), ggml.tensor("f32", *x_shape)
        self.node = ggml.mul_mat(ggml.context, self.w, self.x)
        self.buffer = ggml.allocate()
        ggml.write(self.w, self.blocks)
        ggml.write(self.x, self.activations)

    def expected(self):
        return (self.activations @ self.values.swapaxes(-1, -2)).ravel()


def test_is_an_accelerator_that_shares_activations_with_the_cpu(ggml):
    assert ggml.backend_dev_type(ggml.device) == ACCEL
    assert ggml.backend_dev_supports_buft(ggml.device, ggml.backend_cpu_buffer_type())
    assert ggml.backend_buft_is_host(ggml.buffer_type)


def test_only_a_buffer_with_quantized_tensors_is_packed(ggml):
    packed = Product(ggml).buffer
    assert not ggml.backend_buffer_is_host(packed)
    # llama.cpp puts a LoRA in the buffer type of the weight that it adapts.
    ggml.tensor("f16", 8, 512)
    assert ggml.backend_buffer_is_host(ggml.allocate(ggml.backend_buffer_get_type(packed)))


def test_claims_only_whole_quantized_weights_of_its_own(ggml):
    context = ggml.context
    on_cpu = ggml.tensor("q4_k", 32, 256)
    ggml.allocate(ggml.backend_cpu_buffer_type())
    w, x = ggml.tensor("q4_k", 32, 256), ggml.tensor("f32", 2, 256)
    ggml.allocate()
    assert ggml.claims(ggml.mul_mat(context, w, x))
    assert not ggml.claims(ggml.mul_mat(context, on_cpu, x))
    assert not ggml.claims(ggml.mul_mat(context, ggml.view_2d(context, w, 256, 16, 144, 0), x))
    assert not ggml.claims(ggml.mul_mat(context, ggml.tensor("f16", 32, 256), x))
    assert not ggml.claims(ggml.mul_mat(context, w, ggml.tensor("f16", 2, 256)))
    assert not ggml.claims(ggml.get_rows(context, on_cpu, ggml.tensor("i32", 2)))
    assert not ggml.claims(ggml.add(context, x, x))


@pytest.mark.parametrize("stack", [(), (2, 3)])
def test_reads_rows(ggml, stack, capfd):
    blocks, values = random_blocks("q4_k", (*stack, 20, 256))
    numbers = np.random.default_rng(1).integers(20, size=(*stack, 7), dtype=np.int32)
    w, ids = ggml.tensor("q4_k", *values.shape), ggml.tensor("i32", *numbers.shape)
    node = ggml.get_rows(ggml.context, w, ids)
    ggml.allocate()
    ggml.write(w, blocks)
    ggml.write(ids, numbers)
    assert relative_error(ggml.compute(node), np.take_along_axis(values, numbers[..., None], -2).ravel()) < 1e-6

    ggml.write(ids, np.array([20], np.int32))
    with pytest.raises(RuntimeError):
        ggml.compute(node)
    assert "20" in capfd.readouterr().err


@pytest.mark.parametrize("x_shape", [(1, 512), (33, 512), (2, 3, 2, 512)])
def test_multiplies(ggml, x_shape):
    product = Product(ggml, x_shape=x_shape)
    assert relative_error(ggml.compute(product.node), product.expected()) < FAST_BOUND


def test_each_matrix_of_a_stack_serves_neighbouring_positions(ggml):
    product = Product(ggml, (2, 3, 20, 256), (4, 6, 2, 256))
    product.values = product.values.repeat(2, axis=0).repeat(2, axis=1)
    assert relative_error(ggml.compute(product.node), product.expected()) < FAST_BOUND


def test_takes_permuted_activations_in_host_memory(ggml):
    product = Product(ggml, (3, 20, 256), (3, 2, 256))
    x = ggml.tensor("f32", 2, 3, 256)
    node = ggml.mul_mat(ggml.context, product.w, ggml.permute(ggml.context, x, 0, 2, 1, 3))
    ggml.allocate(ggml.backend_cpu_buffer_type())
    ggml.write(x, product.activations.swapaxes(0, 1).copy())
    assert relative_error(ggml.compute(node), product.expected()) < FAST_BOUND


def test_keeps_activations_whole_where_the_graph_asks(ggml):
    product = Product(ggml)
    assert relative_error(ggml.compute(product.node), product.expected()) > 1e-4
    assert ggml.prec_set_src(product.node, PRECISION_F32, 1)
    assert relative_error(ggml.compute(product.node), product.expected()) < 1e-5


def test_multiplies_a_weight_that_is_allocated_with_the_graph(ggml):
    blocks, values = random_blocks("q4_k", (40, 512))
    w, x = ggml.tensor("q4_k", 40, 512), ggml.tensor("f32", 2, 512)
    node = ggml.mul_mat(ggml.context, w, x)
    assert ggml.claims(node)
    graph, allocator = ggml.graph(node), ggml.gallocr_new(ggml.buffer_type)
    ggml.callback(ggml.gallocr_free, allocator)
    assert ggml.gallocr_alloc_graph(allocator, graph)
    ggml.write(w, blocks)
    ggml.write(x, gaussian(2, 512))
    assert ggml.backend_graph_compute(ggml.backend, graph) == 0
    assert relative_error(ggml.read(node, np.float32), (gaussian(2, 512) @ values.T).ravel()) < FAST_BOUND


@pytest.mark.parametrize("inputs", [1, 2])
def test_experts(ggml, inputs, capfd):
    blocks, values = random_blocks("q4_k", (4, 20, 256))
    activations = gaussian(3, inputs, 256)
    w, x, ids = ggml.tensor("q4_k", 4, 20, 256), ggml.tensor("f32", 3, inputs, 256), ggml.tensor("i32", 3, 4)
    node = ggml.mul_mat_id(ggml.context, w, x, ggml.view_2d(ggml.context, ids, 2, 3, 16, 0))
    ggml.allocate()
    ranking = np.array([[3, 0, 9, 9], [-1, 2, 9, 9], [1, 3, 9, 9]], np.int32)
    for tensor, array in ((w, blocks), (x, activations), (ids, ranking)):
        ggml.write(tensor, array)
    expected = (values[ranking[:, :2]] @ activations[..., None])[..., 0]
    expected[1, 0] = 0
    result = ggml.compute(node).reshape(expected.shape)
    assert relative_error(result, expected) < FAST_BOUND
    assert not result[1, 0].any()

    ggml.write(ids, np.array([4], np.int32))
    with pytest.raises(RuntimeError):
        ggml.compute(node)
    assert "an expert's id is 4; it must be from -1 to 3" in capfd.readouterr().err


@pytest.mark.parametrize("shape", [(40, 512), (3, 20, 512)])
def test_gives_back_the_bytes_that_it_was_given(ggml, shape):
    product = Product(ggml, shape, (*shape[:-2], 2, 512))
    flat = product.blocks.ravel()
    view = ggml.view_2d(ggml.context, product.w, 512, 2, 288, 17 * 288)
    ggml.tensor("f32", 1)
    ggml.allocate()
    assert np.array_equal(ggml.read(product.w), flat)
    assert np.array_equal(ggml.read(product.w, offset=1001, size=5000), flat[1001:6001])
    assert np.array_equal(ggml.read(view), flat[17 * 288 : 19 * 288])
    assert np.array_equal(ggml.read(product.x, np.float32), product.activations.ravel())


def test_a_weight_can_be_rewritten_in_parts(ggml):
    product = Product(ggml)
    blocks, values = random_blocks("q4_k", (25, 512), seed=5)
    product.blocks[15:], product.values[15:] = blocks, values
    flat = blocks.ravel()
    for first in range(0, flat.size, 1000):
        ggml.write(product.w, flat[first : first + 1000], 15 * 288 + first)
    assert np.array_equal(ggml.read(product.w), product.blocks.ravel())
    assert relative_error(ggml.compute(product.node), product.expected()) < FAST_BOUND
    assert np.array_equal(ggml.read(product.w), product.blocks.ravel())


def test_clearing_a_buffer_clears_its_weights(ggml):
    product = Product(ggml)
    ggml.backend_buffer_clear(product.buffer, 0)
    ggml.write(product.x, product.activations)
    assert not ggml.compute(product.node).any()


def resident_kib(path):
    return int(
        re.search(rf"{re.escape(str(path))}.*?\nRss: +(\d+)", Path("/proc/self/smaps").read_text(), re.DOTALL)[1]
    )


@pytest.mark.parametrize("access", [mmap.ACCESS_READ, mmap.ACCESS_COPY])
def test_releases_the_pages_of_a_shared_mapping_and_of_no_other(ggml, tmp_path, access):
    product = Product(ggml, (8192, 512))
    path = tmp_path / "blocks"
    path.write_bytes(product.blocks if access == mmap.ACCESS_READ else bytes(product.blocks.nbytes))
    with path.open("rb") as file:
        mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=access), np.uint8)
    if access == mmap.ACCESS_COPY:
        mapped[:] = product.blocks.ravel()
    ggml.write(product.w, mapped)
    assert resident_kib(path) == (0 if access == mmap.ACCESS_READ else mapped.nbytes // 1024)
    assert np.array_equal(mapped, product.blocks.ravel())
    assert np.array_equal(ggml.read(product.w), mapped)


def test_releases_the_pages_of_many_small_weights(ggml, tmp_path):
    blocks, _ = random_blocks("q4_k", (64, 1024, 512))
    path = tmp_path / "blocks"
    path.write_bytes(blocks)
    mapped = np.memmap(path, np.uint8, "r", shape=blocks.shape)
    weights = [ggml.tensor("q4_k", 1024, 512) for _ in blocks]
    ggml.allocate()
    for w, part in zip(weights, mapped, strict=True):
        ggml.write(w, part)
    assert resident_kib(path) < mapped.nbytes // 1024 // 3


def test_follows_the_thread_count(ggml):
    threads = rj.cpu_threads()
    ggml.set_threads(threads + 1)
    ggml.compute(Product(ggml).node)
    assert rj.cpu_threads() == threads + 1


def test_a_kernel_that_cannot_be_had_fails_the_graph_and_loses_nothing(tmp_path):
    program = """if True:
        import os
        from test_ggml_backend import *
        os.dup2(1, 2)
        ggml = Ggml()
        product = Product(ggml)
        assert ggml.backend_graph_compute(ggml.backend, ggml.graph(product.node)) != 0
        assert np.array_equal(ggml.read(product.w), product.blocks.ravel())"""
    printed = run_python(program, RUDAJIT_COMPILE="never", RUDAJIT_CACHE_DIR=str(tmp_path), RUDAJIT_CACHE_PATH="")
    assert "rudajit warm" in printed


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('const char* ggml_version(void) { return "0.12.0"; }', "this program has ggml 0.12.0"),
        ('const char* ggml_op_name(int op) { return "OTHER"; }', "another interface"),
    ],
)
def test_refuses_another_ggml(tmp_path, source, message):
    other = tmp_path / "other.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", other], input=source, text=True, check=True)
    program = f"""if True:
        import ctypes, os, ggml_support
        os.dup2(1, 2)
        ctypes.CDLL({str(other)!r}, ctypes.RTLD_GLOBAL)
        assert ggml_support.libraries()[1].ggml_backend_init() is None"""
    printed = run_python(program)
    assert "needs ggml 1.0.0" in printed
    assert message in printed
