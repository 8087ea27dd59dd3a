"""Times matrix_exp beside PyTorch and SciPy, through the calls that users make, each of which allocates its result."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

# By default, SciPy's idle threads spin for 2^28 cycles, on cores that the next side needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")

import numpy as np
import scipy.linalg
import torch
from contest import contest

import rudajit as rj

ORDERS = [2, 3, 4, 5, 8, 11, 16, 17, 23, 32, 33, 47, 64, 100, 256, 512]
DTYPES = ["float32", "float64", "complex64"]
# The largest order of each band, and its target on a CPU and on a GPU.
TARGETS = [(16, 20, 40), (32, 8, 5), (64, 4, 3), (sys.maxsize, 1.2, 1)]
LONE_TARGET = 10
CHECKED_MATRICES = 4
SCIPY_MATRICES = 512  # it loops over them in Python, so more would only take longer
PEER_TOLERANCE = 100  # times rudajit's bound


@dataclass
class Result:
    dtype: str
    order: int
    batch: int
    seconds: dict[str, float]  # for one matrix
    errors: dict[str, float]  # as shares of rudajit's bound
    ratio: float
    target: float


def draw(dtype: str, order: int, batch: int, radius: float) -> np.ndarray:
    """Gaussian matrices whose eigenvalues fill a disc of about that radius."""
    random = np.random.default_rng(order)
    parts = 2 if dtype.startswith("complex") else 1
    values = random.standard_normal((batch, order, order * parts), dtype=np.finfo(dtype).dtype)
    values *= radius / (order * parts) ** 0.5
    return values.view(dtype)


def first_column(a: np.ndarray, radius: float) -> np.ndarray:
    """That of each exponential, by steps of Taylor's series in extended precision."""
    a = a.astype(np.promote_types(a.dtype, np.longdouble))
    column = np.zeros_like(a[..., :1])
    column[:, 0] = 1
    steps = int(radius) + 1
    for _ in range(steps):
        term = column
        for k in range(1, 36):
            term = a @ term / (k * steps)
            column = column + term
    return column


def share_of_bound(a: np.ndarray, result: np.ndarray | torch.Tensor, column: np.ndarray) -> float:
    """The worst relative error of the first matrices' first columns, over 32 u max(1, |A|)."""
    got = torch.as_tensor(result)[: len(column)].cpu().numpy()
    parts = (got[..., :1] - column, got, a[: len(column)])
    error, size, norm = (np.linalg.norm(m, 1, axis=(1, 2)) for m in parts)
    return float(np.max(error / size / (16 * np.finfo(a.dtype).eps * np.maximum(1, norm))))


def measure(dtype: str, order: int, batch: int, options: argparse.Namespace) -> Result:
    on_gpu = options.device != "cpu"
    a = draw(dtype, order, batch, options.radius)
    tensor = torch.from_numpy(a).to(options.device)
    sides: dict[str, Callable[[], np.ndarray | torch.Tensor]] = {"rudajit": lambda: rj.matrix_exp(tensor)}
    if options.peers:
        sides["torch"] = lambda: torch.linalg.matrix_exp(tensor)
    if options.peers and not on_gpu:
        sides["scipy"] = lambda: scipy.linalg.expm(a[:SCIPY_MATRICES])
    column = first_column(a[: CHECKED_MATRICES if order <= 64 else 1], options.radius)
    errors = {name: share_of_bound(a, side(), column) for name, side in sides.items()}
    # PyTorch reads the norms back, so no graph can hold it. A lone matrix is timed as an eager call on both sides.
    graphs = frozenset({"rudajit"} if on_gpu and batch > 1 else ())
    calls = contest(sides, options.seconds, options.rounds, graphs)
    seconds = {name: time / (min(batch, SCIPY_MATRICES) if name == "scipy" else batch) for name, time in calls.items()}
    peers = [time for name, time in seconds.items() if name != "rudajit" and errors[name] <= PEER_TOLERANCE]
    target = next(on_gpu_target if on_gpu else cpu_target for top, cpu_target, on_gpu_target in TARGETS if order <= top)
    if (order, batch) == (4, 1):
        peers, target = [seconds.get("torch", 0)], LONE_TARGET
    return Result(dtype, order, batch, seconds, errors, min(peers, default=0) / seconds["rudajit"], target)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--order", type=int, nargs="+", default=ORDERS)
    parser.add_argument("--dtype", nargs="+", default=DTYPES, choices=[*DTYPES, "complex128"])
    parser.add_argument("--batch", type=int, help="by default, 2^18 entries on a CPU and 2^23 on a GPU, and 4 or more")
    parser.add_argument("--radius", type=float, default=2, help="of the eigenvalues")
    parser.add_argument("--seconds", type=float, default=0.05, help="for each side of each case")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    return parser.parse_args()


def main() -> int:
    options = parse()
    entries = 2**18 if options.device == "cpu" else 2**23
    cases = [(dtype, n, options.batch or max(4, entries // n**2)) for dtype in options.dtype for n in options.order]
    if options.order == ORDERS and options.batch is None:
        cases.insert(0, ("float32", 4, 1))
    print(f"{'type':10} {'n':>4} {'batch':>8} {'rudajit us':>11} {'torch us':>11} {'scipy us':>11}  ratio target error")
    results = []
    for case in cases:
        result = measure(*case, options)
        results.append(result)
        times = " ".join(f"{result.seconds.get(name, np.nan) * 1e6:11.4f}" for name in ("rudajit", "torch", "scipy"))
        verdict = " MISSED" if options.peers and result.ratio < result.target else ""
        print(
            f"{result.dtype:10} {result.order:4} {result.batch:8} {times} "
            f"{result.ratio:6.1f} {result.target:6} {result.errors['rudajit']:5.2f}{verdict}",
            flush=True,
        )
        if options.json:
            options.json.write_text(json.dumps([asdict(each) for each in results], indent=1))
    wrong = [result for result in results if not result.errors["rudajit"] <= 1]
    for result in wrong:
        print(f"rudajit is outside its bound for {result.dtype}, n = {result.order}", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
