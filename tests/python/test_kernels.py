"""Users' own kernels."""

import json
import math
import os
import re
import struct
import subprocess

import ml_dtypes
import numpy as np
import pytest
from support import BUILD, DEVICES, FULL, gguf_formats, open_device, random_weight, relative_error, run_python

import rudajit as rj


def run_cli(*arguments, cwd=None):
    done = subprocess.run([BUILD / "bin/rudajit", *arguments], cwd=cwd, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture(params=[name for name in DEVICES if not name.startswith("cpu")])
def device(request, tmp_path, monkeypatch):
    """What has run in the simulator must compile for a GPU too."""
    monkeypatch.setenv("RUDAJIT_RECORD", str(tmp_path / "used.toml"))
    yield from open_device(request)
    status, output = run_cli("warm", "--manifest", tmp_path / "used.toml", "--target", "sm_90")
    assert status == 0 or request.param != "sim", output


@pytest.mark.parametrize("name", gguf_formats() if FULL else ["iq3_s"])
def test_a_kernel_reads_any_format(device, name):
    source = """
        #include "rudajit/formats.cuh"
        extern "C" __global__ void __launch_bounds__(256) values(const unsigned char* __restrict__ blocks, float* out) {
          const int index = blockIdx.x * 256 + threadIdx.x;
          out[index] = rudajit::Blocks<comptime::W>{blocks}[index];
        }"""
    w, values = random_weight(name, (3, 256), device)
    out = device.array(np.zeros((3, 256), np.float32))
    rj.Kernel(source).specialize(W=w.format).launch(3, 256, w.blocks(), out)
    assert relative_error(out, values) < 1e-6


def test_comptime_values_arrive_to_the_bit(device):
    source = """
        #include <cstdint>
        template <class T> __global__ void fill(T* halves, double* doubles, float* floats, std::int64_t* integers) {
          using namespace comptime;
          static_assert(flag && Types::size == 2 && sizeof(Types::at<1>) == 8 && sizeof(small) == 4);
          const int i = threadIdx.x;
          halves[i] = 1.5f * i;
          doubles[i] = many_doubles[i];
          floats[i] = many_floats[i];
          integers[i] = i == 0 ? small : i == 1 ? (std::int64_t)huge : many_integers[i];
        }"""
    doubles = [0.1, -0.0, 5e-324, float("inf"), struct.unpack("d", struct.pack("Q", 0xFFF8_0000_0000_0123))[0]]
    floats = np.array([0x3DCCCCCD, 0x80000000, 1, 0xFF800000, 0x7FC00123], np.uint32).view(np.float32)
    integers = [-7, -1, -(2**63), 2**40, 3]
    kernel = rj.Kernel(source, "fill<comptime::F>").specialize(
        F=rj.float16, flag=False, small=np.int8(-7), huge=2**64 - 1
    )
    kernel = kernel.specialize(
        flag=True, Types=[rj.bfloat16, np.int64], many_doubles=doubles, many_floats=floats, many_integers=integers
    )
    outs = [device.array(np.zeros(5, dtype)) for dtype in (np.float16, np.float64, np.float32, np.int64)]
    kernel.launch(1, 5, *outs)
    for out, expected in zip(
        outs, [np.arange(5, dtype=np.float16) * 1.5, np.array(doubles), floats, np.array(integers)], strict=True
    ):
        assert device.numpy(out).tobytes() == expected.tobytes()


SCALARS = """
    enum class Mode : short { a = -3 };
    __global__ void show(double* out, const rudajit::bfloat16* in, signed char a, unsigned long long b, bool c, float d,
                         rudajit::float16 e, Mode f, const float4* g) {
      const double all[] = {in[1], (double)a, (double)b, (double)c, d, e, (double)f, (double)(g == nullptr)};
      out[threadIdx.x] = all[threadIdx.x];
    }"""


def test_arguments_take_the_declared_types(device):
    out, given = device.array(np.zeros(8)), device.array(np.array([1, 2.5], ml_dtypes.bfloat16))
    rj.Kernel(SCALARS).launch(1, 8, out, given, np.int64(-128), 2**63, True, 3, 0.1, -3, None)
    assert device.numpy(out).tolist() == [2.5, -128, 2.0**63, 1, 3, float(np.float16(0.1)), -3, 1]


def test_arguments_that_do_not_fit_are_named():
    kernel, out, given = rj.Kernel(SCALARS), np.zeros(8), np.zeros(2, ml_dtypes.bfloat16)
    good = [out, given, 0, 0, False, 0, 0, 0, None]
    with pytest.raises(ValueError, match="its device is cpu; it runs on a GPU, or in the simulator"):
        kernel.launch(1, 8, *good)
    with rj.simulate():
        for index, value, error, text in [
            (
                0,
                out.astype(np.float32),
                TypeError,
                r"arguments\[0\] is an array of float32; source.cu:show takes an array of float64",
            ),
            (0, np.zeros(16)[::2], ValueError, "it must be contiguous"),
            (0, np.frombuffer(bytes(64)), ValueError, r"arguments\[0\] is read-only"),
            (0, 5, TypeError, "is a number"),
            (2, 128, ValueError, r"arguments\[2\] is 128; source.cu:show takes int8 there"),
            (2, 1.0, TypeError, "is the float 1"),
            (3, -1, ValueError, "takes uint64"),
            (3, 2**64, ValueError, "must fit 64 bits"),
            (4, 2, ValueError, "takes bool"),
            (5, out, TypeError, "is an array of float64"),
            (8, np.zeros(9, np.float32)[1:], ValueError, "aligned to 16 bytes"),
        ]:
            with pytest.raises(error, match=text):
                kernel.launch(1, 8, *good[:index], value, *good[index + 1 :])
        with pytest.raises(TypeError, match="takes 9 arguments, but 1 came"):
            kernel.launch(1, 8, out)
        with pytest.raises(ValueError, match="a block's size is 2048"):
            kernel.launch(1, (64, 32), *good)
        with pytest.raises(rj.Error, match=r"source\.cu:6"):
            kernel.launch(1, 8, out[:7], *good[1:])


def test_blocks_of_three_sizes_warps_and_large_shared_memory(device):
    source = """
        #include "rudajit/warp.cuh"
        __global__ void shapes(int* out) {
          extern __shared__ int shared[];
          const int place = threadIdx.x + 4 * threadIdx.y + 32 * threadIdx.z;
          using namespace rudajit;
          shared[15000 + place] = warp_prefix_sum(place) + 1000 * warp_max(place) - warp_min(place);
          __syncthreads();
          out[blockIdx.y * 64 + place] = shared[15000 + 63 - place] + blockDim.z;
        }"""
    out = device.array(np.zeros((3, 64), np.int32))
    rj.Kernel(source).launch((1, 3), (4, 8, 2), out, shared_bytes=64_000)
    warps = np.arange(64).reshape(2, 32)
    expected = (warps.cumsum(1) + 1000 * warps[:, -1:] - warps[:, :1]).ravel()[::-1] + 2
    assert np.array_equal(device.numpy(out), [expected] * 3)


def test_the_math_library(device):
    """The kernel itself is named as one of its functions."""
    x, y = 0.625, 1.75
    of_one = ["acos", "asin", "asinh", "atan", "atanh", "cos", "cosh", "sin", "sinh", "tan"]
    of_one += ["erf", "erfc", "expm1", "lgamma", "log10", "log1p"]
    cases = {f"{name}@(x)": getattr(math, name)(x) for name in of_one} | {"cbrt@(x)": x ** (1 / 3)}
    cases |= {f"{name}@(x, y)": getattr(math, name)(x, y) for name in ("atan2", "fmod", "hypot", "pow", "remainder")}
    cases |= {"acosh@(y)": math.acosh(y), "tgamma@(x)": math.gamma(x), "exp10@(x)": 10**x, "rsqrt@(x)": x**-0.5}
    cases |= {"ldexp@(x, 3)": 5, "fmax@(x, y)": y, "copysign@(x, -y)": -x, "abs(-y)": y, "pow(x, 2)": x * x}
    cases |= {"__sinf(x)": math.sin(x), "__powf(x, y)": x**y, "__saturatef(y)": 1, "__float2int_rd(-x)": -1}
    cases |= {"abs(-(1LL << 40))": 2**40, "__ffsll(1LL << 40)": 41, "__mulhi(-1, 2)": -1, "halves(y)": y * y - 1}
    cases |= {"[=] { auto s = x, c = x; sincos@(x, &s, &c); return s / c; }()": math.tan(x)}

    def stores(suffix):
        return "".join(f"*out++ = {call.replace('@', suffix)};\n" for call in cases)

    source = f"""
        __device__ __noinline__ float halves(rudajit::float16 h) {{ h *= h; h -= 1; return h; }}
        __device__ void doubles(double* out, double x, double y) {{ {stores("")} }}
        __global__ void tanh(double* out, float x, float y) {{ {stores("f")} doubles(out, x, y); }}"""
    out = device.array(np.zeros((2, len(cases))))
    rj.Kernel(source).launch(1, 1, out, x, y)
    np.testing.assert_allclose(device.numpy(out), [list(cases.values())] * 2, rtol=1e-5)


def test_the_simulator_survives_what_would_stop_a_cpu():
    source = """
        namespace mine {
        extern "C" __global__ void faults(int* out, int a, int b) {
          __shared__ int tile[8];
          for (int i = 0; i < 8; ++i) tile[i] = a / b;
          volatile int own[comptime::size] = {};
          *out = ((int4*)&tile[*out])->x + own[b > 0];
        }
        }"""
    kernel, out = rj.Kernel(source, "mine::faults").specialize(size=2), np.zeros(1, np.int32)
    with rj.simulate():
        kernel.launch(1, 1, out, -(2**31), -1)
        assert out[0] == -(2**31)
        with pytest.raises(rj.Error, match="divides an integer by zero"):
            kernel.launch(1, 1, out, 1, 0)
        with pytest.raises(rj.Error, match="align"):
            kernel.launch(1, 1, np.ones(1, np.int32), 1, 1)
        with pytest.raises(rj.CompileError, match="stack frame size"):
            kernel.specialize(size=100_000).launch(1, 1, out, 1, 1)


def write_kernel(folder, value, encode=str.encode):
    (folder / "parts").mkdir(parents=True, exist_ok=True)
    files = {
        "my kernel.cu": '/* #include "absent.h"\n*/ #include "parts/a.h" // first\n#include "parts/b.h"\n'
        "__global__ void put(int* out) { *out = value + comptime::n; }",
        "parts/a.h": '#pragma once\n#if 0\n#include <windows.h>\n#endif\n  #  include "b.h"\n',
        "parts/b.h": f'#pragma once\n#include "../parts/a.h"\nconstexpr int value = {value};\n',
    }
    for name, text in files.items():
        (folder / name).write_bytes(encode(text))
    return folder / "my kernel.cu"


def result_and_compiles(path):
    out, before = np.zeros(1, np.int32), rj.stats()["compiled"]
    with rj.simulate():
        rj.Kernel.from_file(path).specialize(n=1).launch(1, 1, out)
    return out[0], rj.stats()["compiled"] - before


def test_includes_are_in_the_key_and_their_place_and_line_ends_are_not(tmp_path):
    value = os.getpid() * 10 + int.from_bytes(os.urandom(2), "big") * 10_000
    assert result_and_compiles(write_kernel(tmp_path / "a", value)) == (value + 1, 1)
    from_windows = write_kernel(tmp_path / "b", value, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert result_and_compiles(from_windows) == (value + 1, 0)
    assert result_and_compiles(write_kernel(tmp_path / "a", value + 1)) == (value + 2, 1)
    with pytest.raises(rj.Error, match="UTF-16"):
        rj.Kernel.from_file(write_kernel(tmp_path / "c", 1, lambda text: text.encode("utf-16")))


@pytest.mark.parametrize("target", ["sm_90", "sim:sm_90"])
def test_a_compile_error_points_at_the_line(tmp_path, target):
    status, text = run_cli("emit", write_kernel(tmp_path, "oops"), "n=1", "--target", target, "--stage", "binary")
    assert status == 1
    assert re.search(r"b\.h[:(]3\b.*oops", text)
    (tmp_path / "parts/b.h").unlink()
    (tmp_path / "b.h").write_text("constexpr int value = 1;")
    status, text = run_cli("emit", "my kernel.cu", "n=1", "--target", target, "--stage", "binary", cwd=tmp_path)
    assert re.search(r"a\.h[:(]5\b.*cannot find b\.h", text)


def test_text_stays_text():
    kernel = rj.Kernel("__global__ void f() {}")
    for values, text in [
        ({"n": "1; }"}, 'comptime value n is "1; }"'),
        ({"n": "../base"}, "comptime value n is"),
        ({"n": 2**64}, "an integer of up to 64 bits"),
        ({"n": [1, 0.5]}, "mixes int with double"),
        ({"n": []}, "comptime value n is"),
        ({"a b": 1}, "must be a C.. identifier"),
    ]:
        with pytest.raises(ValueError, match=text):
            kernel.specialize(**values)
    for value in (None, 1j, [(1, 2)], np.zeros((2, 2)), np.array(1), {}):
        with pytest.raises(TypeError, match="comptime value n holds an object of type"):
            kernel.specialize(n=value)
    with pytest.raises(ValueError, match="it must name a function"):
        rj.Kernel("", "f); }")
    with pytest.raises(ValueError, match="has 2 __global__ functions: f, g; name the entry"):
        rj.Kernel("__global__ void f() {}\n// __global__ void h()\n__global__ void g() {}")


def test_a_recording_warms_a_cache_that_then_serves(tmp_path):
    path, manifest = write_kernel(tmp_path, 4), tmp_path / "recorded.toml"
    program = f"""
import numpy as np, rudajit as rj
out = np.zeros(1, np.int32)
with rj.simulate():
    rj.Kernel.from_file({str(path)!r}).specialize(n=-2, unused=[0.5]).launch(1, 1, out)
    source = '#include "parts/b.h"\\n__global__ void f(int* out) {{ *out *= value; }}'
    rj.Kernel(source, folder={str(tmp_path)!r}).launch(1, 1, out)
print(out[0])
"""
    assert run_python(program, RUDAJIT_RECORD=str(manifest)) == "8\n"
    status, report = run_cli("warm", "--manifest", manifest, "--cache-dir", tmp_path / "warmed", "--json")
    assert (status, json.loads(report)["compiled"]) == (0, 2)
    assert run_python(program, RUDAJIT_CACHE_DIR=str(tmp_path / "warmed"), RUDAJIT_COMPILE="never") == "8\n"
