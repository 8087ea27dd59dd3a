#!/usr/bin/env python3
"""Checks and times rudajit on a GPU, from the kit that `make gpu-kit` packs, and writes one JSON file."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from run_tests import Outcome, report, run_tests, run_together, run_until, summarize

KIT = Path(__file__).resolve().parent
RUDAJIT = str(KIT / "bin" / "rudajit")
PRECISIONS = ("exact", "fast")
# One count for each kind of kernel, none of them a whole number of tiles.
ROWS = ("--rows", "1", "--rows", "5", "--rows", "33", "--rows", "200")
# One format of each family.
SANITIZED_FORMATS = ("bf16", "q4_k", "q6_k", "iq4_xs", "iq2_xs", "tq1_0")


@dataclass
class Step:
    outcomes: list[Outcome] = field(default_factory=list)
    skipped: str | None = None
    figures: object = None


def show(outcome: Outcome) -> Outcome:
    """As report(), with the output of a success too."""
    if outcome.passed:
        print(outcome.output)
    return report(outcome)


def doctor(_: argparse.Namespace, deadline: float) -> Step:
    return Step([show(run_until(deadline, "doctor", [RUDAJIT, "doctor"]))])


def warm(options: argparse.Namespace, deadline: float) -> Step:
    """The later steps would compile these kernels one after another."""
    smallest_run = [RUDAJIT, "run", "--device", options.device, "--tensor", "matrix.f32", "--rows", "1", "--json"]
    probe = subprocess.run(smallest_run, capture_output=True, text=True, check=False)
    target = json.loads(probe.stdout or "{}").get("target")
    if target is None:
        return Step([report(Outcome("warm", False, 0, probe.stderr))])
    return Step([show(run_until(deadline, "warm", [RUDAJIT, "warm", "--target", target]))])


def tests(options: argparse.Namespace, deadline: float) -> Step:
    program = [str(KIT / "bin" / "rudajit-tests"), "--test-suite-exclude=host compiler"]
    return Step(run_tests([*program, *shlex.split(options.test_args)], deadline))


def run_sample(options: argparse.Namespace, precision: str, dtype: str) -> list[str]:
    return [RUDAJIT, "run", "--device", options.device, "--precision", precision, "--dtype", dtype, *ROWS]


def sample(options: argparse.Namespace, deadline: float) -> Step:
    commands = [
        (f"sample model, {precision}, {dtype}", run_sample(options, precision, dtype))
        for precision in PRECISIONS
        for dtype in ("f32", "f16", "bf16")
    ]
    return Step(run_together(commands, deadline))


def sanitizer(options: argparse.Namespace, deadline: float) -> Step:
    program = shutil.which("compute-sanitizer")
    if program is None or not options.device.startswith("cuda"):
        return Step(skipped="it needs compute-sanitizer on the PATH, and a GPU")
    tensors = [f"--tensor=matrix.{name}" for name in SANITIZED_FORMATS]
    commands = [
        (
            f"{tool}, {precision}",
            [program, "--tool", tool, "--error-exitcode", "1", *run_sample(options, precision, "bf16"), *tensors],
        )
        for tool in ("memcheck", "racecheck", "synccheck")
        for precision in PRECISIONS
    ]
    outcomes = run_together(commands, deadline)
    if all("Device not supported" in outcome.output for outcome in outcomes):
        return Step(skipped="compute-sanitizer does not support this device")
    return Step(outcomes)


def python(_: argparse.Namespace, deadline: float) -> Step:
    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-rs",
        "--tb=short",
        "--show-capture=no",
        str(KIT / "tests" / "python"),
    ]
    return Step([show(run_until(deadline, "Python tests", pytest))])


def benchmark(*command: str | Path, takes_arguments: bool = False) -> Callable[[argparse.Namespace, float], Step]:
    def step(options: argparse.Namespace, deadline: float) -> Step:
        if command[0] == sys.executable and not options.device.startswith("cuda"):
            return Step(skipped="its peer needs a GPU")
        with tempfile.TemporaryDirectory() as folder:
            figures = Path(folder) / "bench.json"
            given = shlex.split(options.bench_args) if takes_arguments or len(options.steps) == 1 else []
            program = [*map(str, command), "--device", options.device, "--json", str(figures), *given]
            outcome = run_until(deadline, "benchmark", program)
            return Step([show(outcome)], figures=json.loads(figures.read_text()) if figures.exists() else None)

    return step


OTHER_OPERATIONS = "--op=selected,selected-skewed,gather,dequantize,add,multiply"

# Each step with its share of the time. What one leaves unused goes to those after it.
STEPS: dict[str, tuple[Callable[[argparse.Namespace, float], Step], int]] = {
    "doctor": (doctor, 1),
    "warm": (warm, 3),
    "tests": (tests, 6),
    "python": (python, 3),
    "sample": (sample, 2),
    "sanitizer": (sanitizer, 2),
    "bench": (benchmark(KIT / "bin" / "rudajit-bench", takes_arguments=True), 8),
    "bench-gguf": (benchmark(KIT / "bin" / "rudajit-bench", OTHER_OPERATIONS), 3),
    **{
        f"bench-{name}": (benchmark(sys.executable, KIT / "bench" / f"{name}_bench.py"), 2)
        for name in ("delta_rule", "matrix_exp", "arrays", "overhead")
    },
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"only these of: {', '.join(STEPS)}")
    parser.add_argument("--device", default="cuda", help="cuda (default), cuda:N, or sim to try the kit with no GPU")
    parser.add_argument("--out", type=Path, default=Path("gpu-kit.json"), help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=520, help="for all steps together (default: %(default)s)")
    parser.add_argument("--test-args", default="", help="doctest filters, as in --test-args='-tc=*matmul*'")
    parser.add_argument("--bench-args", default="", help="for bench, or for the only step: --bench-args='--rows 1,512'")
    options = parser.parse_args()
    if unknown := set(options.steps) - set(STEPS):
        parser.error(f"no step is named {min(unknown)}; the steps are {', '.join(STEPS)}")
    return options


def main() -> int:
    options = parse_options()
    os.environ["RUDAJIT_TEST_DEVICES"] = options.device
    os.environ["RUDAJIT_TEST_BUILD"] = str(KIT)
    os.environ.setdefault("RUDAJIT_CACHE_DIR", str(KIT / "cache"))
    # ggml-cuda and the benchmark need the toolkit's runtime and cuBLAS.
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    folders = [str(KIT / "lib"), os.environ.get("LD_LIBRARY_PATH"), str(toolkit / "lib64")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    packages = [str(KIT / "python"), str(KIT / "bench"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, packages))

    end = time.monotonic() + options.seconds
    pending = {name: entry for name, entry in STEPS.items() if name in options.steps or not options.steps}
    done: dict[str, Step] = {}
    for name, (run_step, share) in list(pending.items()):
        print(f"== {name}", flush=True)
        now = time.monotonic()
        done[name] = run_step(options, now + (end - now) * share / sum(left for _, left in pending.values()))
        del pending[name]
        if done[name].skipped:
            print(f"skipped: {done[name].skipped}")
        steps = {name: asdict(step) for name, step in done.items()}
        options.out.write_text(json.dumps({"device": options.device, "steps": steps}))
    return summarize([outcome for step in done.values() for outcome in step.outcomes])


if __name__ == "__main__":
    sys.exit(main())
