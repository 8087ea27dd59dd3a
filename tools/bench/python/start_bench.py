"""From nothing to a first result, on models of many tensors with a vocabulary of 150,000 tokens.

Each figure is of a new process, with the file in the system's cache.
"""

import argparse
import ctypes
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

PEERS = Path(os.environ.get("RUDAJIT_PEERS", Path.home() / ".cache/rudajit-peers"))
TENSOR = "blk.0.ffn_up.weight"
Job = Callable[[], object]


class GgufOptions(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


# Each of these imports what is not to be timed, and returns the job.
def open_in_c(model: Path, build: Path) -> Job:
    call = ctypes.CDLL(f"{build}/lib/librudajit.so").rudajit_open_gguf
    return lambda: call(bytes(model), None, ctypes.byref(ctypes.c_void_p())) == 0


def open_in_ggml(model: Path, _build: Path) -> Job:
    call = ctypes.CDLL(f"{PEERS}/cpu/bin/libggml-base.so").gguf_init_from_file
    call.restype = ctypes.c_void_p
    return lambda: call(bytes(model), GgufOptions(True, None))


def open_in_python(model: Path, _build: Path) -> Job:
    import rudajit

    return partial(rudajit.open_gguf, model)


def open_in_gguf(model: Path, _build: Path) -> Job:
    import gguf

    return partial(gguf.GGUFReader, model)


def call_in_python(model: Path, _build: Path) -> Job:
    import numpy as np

    def job() -> object:
        import rudajit

        w = rudajit.open_gguf(model)[TENSOR]
        return np.isfinite(rudajit.matmul(np.ones(w.shape[1], np.float32), w, "fast")).all()

    return job


def first_token(load: Callable[[], Any]) -> Job:
    import torch
    from transformers import LlamaForCausalLM  # noqa: F401

    torch.set_grad_enabled(False)
    return lambda: load()(torch.tensor([[1, 2]]), logits_to_keep=1).logits.isfinite().all()


def token_in_torch(model: Path, _build: Path) -> Job:
    def load() -> object:
        import rudajit.torch

        return rudajit.torch.from_gguf(model, precision="fast")

    return first_token(load)


def token_in_transformers(model: Path, _build: Path) -> Job:
    from transformers import AutoModelForCausalLM

    return first_token(partial(AutoModelForCausalLM.from_pretrained, model.parent, gguf_file=model.name))


JOBS = {
    "open: C": open_in_c,
    "open: ggml": open_in_ggml,
    "open: Python": open_in_python,
    "open: gguf package": open_in_gguf,
    "call: Python": call_in_python,
    "token: rudajit.torch": token_in_torch,
    "token: transformers": token_in_transformers,
}
PROGRAMS = ("call: rudajit run", "token: llama.cpp with rudajit", "token: llama.cpp")
COMPILING = ("call: Python", "token: rudajit.torch", *PROGRAMS[:2])
# Past this, llama.cpp refuses a model, and transformers is too slow to wait for.
MOST_PEER_LAYERS = 512


def resident(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def do_job(side: str, model: Path, build: Path) -> None:
    job = JOBS[side](model, build)
    before, start = resident("VmRSS"), time.perf_counter()
    if not job():
        sys.exit(f"{side} failed")
    print(time.perf_counter() - start, resident("VmHWM") - before)


def measure(side: str, model: Path, build: Path, cache: str) -> tuple[float, ...]:
    """Seconds, and the peak of resident bytes: what a job adds, or all of a program's."""
    settings = {"RUDAJIT_CACHE_DIR": cache, "RUDAJIT_CACHE_PATH": ""}
    command: list[object] = ["time", "--format=%M"]
    if side in JOBS:
        command += [sys.executable, __file__, "--job", side, "--model", model, "--build", build]
    elif side == "call: rudajit run":
        command += [build / "bin/rudajit", "run", model, f"--tensor={TENSOR}", "--rows=1", "--precision=fast"]
    else:
        command += [PEERS / "tools/bin/llama-bench", "-m", model, "-p", 2, "-n", 0, "-r", 1, "--no-warmup"]
        command += ["-t", len(os.sched_getaffinity(0))]
        settings |= {"GGML_BACKEND_PATH": str(build / "libggml-rudajit.so")} if side in COMPILING else {}
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), env=os.environ | settings, capture_output=True, text=True, check=False
    )
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(done.stderr)
    return tuple(map(float, done.stdout.split())) if side in JOBS else (seconds, int(done.stderr.split()[-1]) * 1024)


def report(sides: list[str], model: Path, build: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as caches:
        runs = {side: partial(measure, side, model, build, f"{caches}/{n}") for n, side in enumerate(sides)}
        cold = {side: f"{1e3 * run()[0]:,.0f}" for side, run in runs.items() if side in COMPILING}
        warm = [{side: run() for side, run in runs.items()} for _ in range(rounds)]
    print(f"\n| {model.stem}, {model.stat().st_size / 1e6:.0f} MB | ms | ms, with no kernel cached | peak, MB |")
    print("|---|---|---|---|")
    for side in sides:
        seconds, peak = map(statistics.median, zip(*(each[side] for each in warm), strict=True))
        print(f"| {side} | {1e3 * seconds:,.1f} | {cold.get(side, '')} | {peak / 1e6:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensors", default="1000,10000", help="of the random models (default: %(default)s)")
    parser.add_argument("--model", type=Path, help="a Llama model in their place")
    parser.add_argument("--only", default="", help="a regular expression for the rows, such as ^open")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    build = options.build.resolve()
    if options.job:
        do_job(options.job, options.model, build)
        return

    sides = sorted(side for side in (*JOBS, *PROGRAMS) if re.search(options.only, side))
    if options.model:
        report(sides, options.model.resolve(), build, options.rounds)
        return
    from random_model import Shape, write_random_model

    for tensors in map(int, options.tensors.split(",")):
        shape = Shape(width=256, feed_forward=512, layers=tensors // 9, heads=4, key_heads=2, vocabulary=150_000)
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / f"{tensors}-tensors.gguf"
            write_random_model(model, "Q4_K_M", shape, tokenizer=True)
            fits_peers = shape.layers <= MOST_PEER_LAYERS
            able = [side for side in sides if fits_peers or not re.search("llama|transformers", side)]
            report(able, model, build, options.rounds)


if __name__ == "__main__":
    main()
