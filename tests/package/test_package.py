"""The CMake package and the wheel, installed away from the checkout and used as the docs say."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import gguf
import pytest
from support import BUILD, DATA, FULL

ROOT = Path(__file__).resolve().parents[2]
MODEL = DATA / "formats-le.gguf"
SYSTEM_LIBRARIES = r"lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so\.\d|ld-linux.*"


def run(*command, cwd=None, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RUDAJIT_", "PYTHON"))}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_example(folder, *command, **variables):
    """With an empty cache, so that the installed compiler is used."""
    values = next(tensor for tensor in gguf.GGUFReader(DATA / "formats-values.gguf").tensors if tensor.name == "q4_k")
    printed = run(*command, MODEL, "q4_k", cwd=folder, RUDAJIT_CACHE_DIR=folder / "cache", **variables)
    assert float(printed.removeprefix("the first row sums to ")) == pytest.approx(values.data[0].sum(dtype=float), 1e-4)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


def test_the_cpp_example(prefix, tmp_path):
    run("cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    check_example(tmp_path, tmp_path / "example")


def test_the_c_example(prefix, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", "rudajit", PKG_CONFIG_PATH=prefix / "lib/pkgconfig").split()
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    run("cc", *strict, ROOT / "examples/c/example.c", *flags, "-o", tmp_path / "example")
    check_example(tmp_path, tmp_path / "example")


def test_the_installed_command(prefix, tmp_path):
    report = run(
        prefix / "bin/rudajit", "run", MODEL, "--tensor=q8_0", "--rows=1", "--json", RUDAJIT_CACHE_DIR=tmp_path
    )
    assert json.loads(report)["compiled"] > 0


def test_headers_need_only_the_standard_library_and_the_umbrellas_hold_all(prefix):
    folder = prefix / "include"
    for umbrella, pattern in [("rudajit/rudajit.hpp", "*.hpp"), ("rudajit/rudajit.h", "*.h")]:
        reached = run("c++", "-std=c++20", "-MM", "-I.", umbrella, cwd=folder).split()
        assert {str(header.relative_to(folder)) for header in folder.rglob(pattern)} <= set(reached)
    for header in folder.rglob("*.h*"):
        for included in re.findall(r"#include (.+)", header.read_text()):
            assert re.fullmatch(r'"rudajit/.+"|<\w+>|<std\w+\.h>', included), header


@pytest.mark.parametrize("library", ["librudajit.so", "librudajit-clang.so", "librudajit-linker.so"])
def test_only_our_own_symbols_are_exported(prefix, library):
    names = run("nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", prefix / "lib" / library)
    assert names
    for name in names.splitlines():
        assert re.match(r"((typeinfo|typeinfo name|vtable) for )?rudajit(_|::)", name)


def test_every_function_of_the_c_headers_is_exported(prefix):
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", prefix / "lib/librudajit.so").split()
    text = "".join(header.read_text() for header in (prefix / "include/rudajit/c").iterdir())
    assert set(re.findall(r"^RUDAJIT_C [^(]*\b(\w+)\(", text, re.M)) == {n for n in exported if n[0] != "_"}


def new_environment(folder, requirement, **variables):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / "bin/python",
        "install",
        "--no-compile",
        requirement,
        **variables,
    )
    return folder


def check_environment(environment, folder):
    check_example(folder, environment / "bin/python", ROOT / "examples/python/example.py")
    report = run(environment / "bin/rudajit", "run", MODEL, "--tensor=q8_0", "--json", RUDAJIT_CACHE_DIR=folder)
    assert json.loads(report)["compiled"] > 0


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run("make", "wheel", f"BUILD={BUILD}", f"WHEELS={folder}", cwd=ROOT)
    yield next(folder.glob("rudajit-*-cp310-abi3-*.whl"))
    shutil.rmtree(folder)


def test_the_wheel_in_a_clean_environment(wheel, tmp_path):
    assert {"rudajit/py.typed", "rudajit/_core.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    environment = new_environment(tmp_path / "venv", wheel)
    check_environment(environment, tmp_path)
    package = next(environment.glob("lib/*/site-packages/rudajit"))
    for binary in [package / "bin/rudajit", *package.rglob("*.so")]:
        for needed, path in re.findall(r"(\S+) => (\S+)", run("ldd", binary)):
            assert path.startswith(str(package)) or re.fullmatch(SYSTEM_LIBRARIES, needed), binary
    shutil.rmtree(environment)


@pytest.mark.skipif(not FULL, reason="installing from git, and with NVRTC, is for make test-full")
def test_pip_install_from_git_with_the_cuda_extra(tmp_path):
    environment = new_environment(tmp_path / "venv", f"rudajit[cuda] @ git+file://localhost{ROOT}")
    check_environment(environment, tmp_path)
    assert re.search(r"venv/.*/nvidia/cu13/lib/libnvrtc", run(environment / "bin/rudajit", "doctor", CUDA_HOME=""))
    assert ".entry" in run(
        environment / "bin/rudajit", "emit", "dequantize", "--target=sm_90", "--stage=ptx", CUDA_HOME=""
    )
    shutil.rmtree(environment)
